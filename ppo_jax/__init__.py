"""Fast multi-seed PPO sweeps in JAX. The names in __init__.pyi load on first use."""

import time

import lazy_loader

_IMPORTED_AT = time.time_ns()  # a file that changed since may not be the code that runs

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
