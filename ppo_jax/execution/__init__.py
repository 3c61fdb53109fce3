"""How runs train: in blocks, on every core or GPU, with checkpoints."""
