"""What every pure function sets up before it computes."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from ppo_jax.config.ppo import PPO
from ppo_jax.parts import checked
from ppo_jax.speed.platforms import for_each_platform
from ppo_jax.speed.precision import using_precision


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Traces it with checked parts, at the run's precision and for the platform at hand."""

    @functools.wraps(function)
    def prepared(ppo: PPO, *arguments: Any, **named: Any) -> Any:
        def at_precision() -> Any:
            with using_precision(ppo.precision):
                return function(with_checked_parts(ppo), *arguments, **named)

        return for_each_platform(at_precision)

    return prepared  # type: ignore[return-value]


def with_checked_parts(ppo: PPO) -> PPO:
    """The network, the distribution and the extensions are checked by `agent`, which calls them."""
    return copy.replace(
        ppo,
        loss=checked.CheckedLoss(part=ppo.loss),
        bonus=checked.CheckedBonus(part=ppo.bonus),
        advantage=checked.CheckedAdvantage(part=ppo.advantage),
        entropy=checked.CheckedEntropyRule(part=ppo.entropy),
        anneal_lr=checked.CheckedSchedule(part=ppo.anneal_lr),
        optimizer=checked.CheckedOptimizer(part=ppo.optimizer),
    )
