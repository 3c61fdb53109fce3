"""PPO's equations. Read train.py first, then rollout, advantages, objective and update."""
