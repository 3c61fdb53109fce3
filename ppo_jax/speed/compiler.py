"""XLA options that were measured to pay."""

from typing import Any


def compiler_options(platform: str, width: int) -> dict[str, Any]:
    """For a block of `width` runs."""
    if platform != "cpu":
        return {}
    return {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_copy_insertion_use_region_analysis": True,
        # Blocks are wider than one run only where every core already has its own.
        "xla_cpu_multi_thread_eigen": width == 1,
    }
