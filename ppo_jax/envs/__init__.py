"""Environments: the one gymnax adapter, what is known of each, and the Mars rover."""
