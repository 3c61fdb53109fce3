"""XLA options that were measured to pay."""

from typing import Any


def compiler_options(platform: str) -> dict[str, Any]:
    return {"xla_cpu_prefer_vector_width": 512} if platform == "cpu" else {}
