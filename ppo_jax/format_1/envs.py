"""How results folders of format 1 read a user's environment. Their runs keep that meaning."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
from gymnax.environments import spaces

from ppo_jax.envs.actions import Actions, Choices, actions_for
from ppo_jax.envs.adapter import Adapter
from ppo_jax.envs.catalog import facts_of
from ppo_jax.envs.factory import TaskFactory, play_one_step
from ppo_jax.envs.facts import Facts
from ppo_jax.envs.gymnax_adapters import Plain, SelfResetting, is_plain, layers_of
from ppo_jax.envs.masks import MASK_KEY
from ppo_jax.envs.observations import Observations
from ppo_jax.usercode.sources import UNRECORDED


class Format1TaskFactory(TaskFactory):
    """Blind to gymnax 0.x, to what a wrapper holds, to a space's start, and to most masks."""

    def read_adapter(self, env: Any) -> Adapter:
        return Plain(env) if is_plain(env) else SelfResetting(env)

    def read_facts(self, env: Any) -> Facts:
        return facts_of(env) if len([*layers_of(env)]) == 1 else Facts()

    def read_actions(self, space: Any, rescaled: bool) -> Actions:
        actions = actions_for(
            spaces.Discrete(int(space.n)) if hasattr(space, "n") else space, rescaled
        )
        has_start = isinstance(actions, Choices) and not hasattr(space, "low")
        return dataclasses.replace(actions, first=()) if has_start else actions  # type: ignore[call-arg]

    def read_observations(self, example: Any, space: Any) -> Observations:
        read = super().read_observations(example, space)
        channels = tuple(dataclasses.replace(channel, first=0) for channel in read.channels)
        has_mask = isinstance(example, Mapping) and MASK_KEY in example
        return dataclasses.replace(read, channels=channels, masks=read.masks if has_mask else ())


def factory_for(digest: str) -> type[TaskFactory]:
    """For the version of a user's environment that has this digest."""
    return Format1TaskFactory if digest == UNRECORDED else TaskFactory


def is_read_as_today(reference: str, cls: type) -> bool:
    """Whether format 1 made the same task of the environment as we do."""

    def reading(factory: TaskFactory) -> str:
        task = factory.task({})
        step = jax.make_jaxpr(play_one_step)(task)
        return repr((task.observations, task.actions, factory.facts, step))

    then, today = Format1TaskFactory.of(reference, cls, {}), TaskFactory.of(reference, cls, {})
    return reading(then) == reading(today)
