"""From what a user gave to the PPO of one run: defaults, presets and the resolver."""
