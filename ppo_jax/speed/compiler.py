"""XLA options that were measured to pay."""

from typing import Any


def compiler_options(platform: str, width: int, cores: int) -> dict[str, Any]:
    """For a block of `width` runs."""
    if platform != "cpu":
        return {}
    return {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_copy_insertion_use_region_analysis": True,
        "xla_cpu_parallel_codegen_split_count": min(cores, 32),  # each part has a fixed cost
        # Blocks are wider than one run only where every core already has its own.
        "xla_cpu_multi_thread_eigen": width == 1,
    }
