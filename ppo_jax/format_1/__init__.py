"""Opens results folders of format 1, so that the rest of the package sees only today's format.

`data` converts what is stored, and needs no JAX. `envs` and `runs` let its runs go on training.
"""
