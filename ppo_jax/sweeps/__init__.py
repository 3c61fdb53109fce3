"""Many runs: planning them, training them on every core or GPU, and resuming them."""
