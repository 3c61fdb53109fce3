"""PPO's equations. Read train.py first, then rollout, advantages, objective and update.

`ppo` holds the settings and the parts, and `Agent` runs the networks. records.py has every shape.
"""
