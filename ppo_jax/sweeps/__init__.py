"""What to run: a sweep, its plan, its shards, tuning and confirmation."""
