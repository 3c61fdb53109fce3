"""What every public function of the algorithm sets up before it computes."""

import functools
from collections.abc import Callable
from typing import Any

from ppo_jax.config.ppo import PPO
from ppo_jax.speed.forms import for_each_platform
from ppo_jax.speed.precision import using_precision


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Traces it, gradients included, at the run's precision and for the platform at hand."""

    @functools.wraps(function)
    def prepared(ppo: PPO, *arguments: Any, **named: Any) -> Any:
        def at_precision() -> Any:
            with using_precision(ppo.precision):
                return function(ppo, *arguments, **named)

        return for_each_platform(at_precision)

    return prepared  # type: ignore[return-value]
