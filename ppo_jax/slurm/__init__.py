"""Submitting a sweep to Slurm, and asking how its tasks fare."""
