"""Compiles with XLA's real CUDA compiler, for a card that is only described. Nothing can run.

`make test-cuda` shows how to install the compiler. Set JAX_PLATFORMS=cpu.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies


class Card(NamedTuple):
    name: str
    capability: int
    cores: int
    lanes_a_core: int
    gigahertz: float
    shared_kib: int
    cache_mib: int
    gigabytes_a_second: int

    def description(self) -> str:
        """XLA's GpuTargetConfigProto, as text."""
        features = "feature_extension: ACCELERATED_FEATURES" if self.capability >= 9 else ""
        sizes = {
            "core_count": self.cores,
            "fpus_per_core": self.lanes_a_core,
            "clock_rate_ghz": self.gigahertz,
            "shared_memory_per_core": self.shared_kib * 2**10,
            "shared_memory_per_block_optin": (self.shared_kib - 1) * 2**10,
            "l2_cache_size": self.cache_mib * 2**20,
            "memory_bandwidth": self.gigabytes_a_second * 10**9,
            **_OF_BOTH_CARDS,
        }
        fields = " ".join(f"{name}: {value}" for name, value in sizes.items())
        return (
            f'platform_name: "CUDA" device_description_str: "{self.name}" '
            "dnn_version_info { major: 9 minor: 10 } "
            f'gpu_device_info {{ {fields} name: "{self.name}" '
            f"cuda_compute_capability {{ major: {self.capability} {features} }} }}"
        )


_OF_BOTH_CARDS = {
    "device_memory_size": 79 * 2**30,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    **{f"block_dim_limit_{x}": n for x, n in [("x", 2**31 - 1), ("y", 65535), ("z", 65535)]},
    **{f"thread_dim_limit_{x}": n for x, n in [("x", 1024), ("y", 1024), ("z", 64)]},
    "driver_version": '"13.0.0"',
    "runtime_version": '"13.0.0"',
    "compile_time_toolkit_version": '"13.0.0"',
    "dnn_version": '"9.10.0"',
}
H100 = Card("NVIDIA H100 80GB HBM3", 9, 132, 128, 1.98, 228, 50, 3352)
A100 = Card("NVIDIA A100-SXM4-80GB", 8, 108, 64, 1.41, 164, 40, 2039)


def device_of(card: Card) -> Any:
    jax.devices()  # JAX finds its plugins on first use
    described = {"target_config": card.description(), "topology": "1x1x1"}
    return topologies.get_topology_desc(platform="cuda", **described).devices[0]


def lowered_for(card: Card, function: Callable[..., Any], *arguments: Any) -> jax.stages.Lowered:
    """`arguments` are arrays or their shapes."""
    there = jax.sharding.make_single_device_sharding(device_of(card))
    shapes = jax.tree.map(
        lambda x: x.update(sharding=there), jax.eval_shape(lambda *x: x, *arguments)
    )
    return jax.jit(function).lower(*shapes)
