"""One run of PPO as pure functions. Start reading at train.py."""
