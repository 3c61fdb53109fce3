"""How many examples each property gets. `make test-properties` multiplies them by a hundred."""

import os

from hypothesis import HealthCheck, settings

SCALE = int(os.environ.get("PPO_JAX_TEST_SCALE", "1"))


def examples(count):
    return settings(
        max_examples=count * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
