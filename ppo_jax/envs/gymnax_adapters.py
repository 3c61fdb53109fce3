"""Plays gymnax classes: those of today's gymnax, those written for 0.x, and wrappers of either."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment, EnvParams
from jax import Array
from jax.extend.core import Literal

from ppo_jax.envs.actions import actions_for
from ppo_jax.envs.adapter import PROTOCOL, Adapter, Step, make_step
from ppo_jax.errors import InputError
from ppo_jax.settings.contract import as_threefry
from ppo_jax.speed.keys import any_key

PROBED_STEPS = 128
UNSET_TIME_LIMIT = EnvParams().max_steps_in_episode

Keys = Callable[[Array], Array]
# The kinds of key that an environment may need, fastest first: ours, JAX's own, and raw words.
KEYS: list[Keys] = [lambda key: key, as_threefry, jax.random.key_data]


class Plain(Adapter):
    """A class that leaves `step` and `reset` to gymnax, so that we can step without resetting."""

    def __init__(self, env: Any, keys: Keys = KEYS[0]) -> None:
        self.env, self._keys = env, keys
        self.tells_time_limits = getattr(env, "tells_time_limits", True)

    def reset(self, key: Array, params: Any) -> tuple[Any, Any]:
        observation, state = self.env.reset(self._keys(key), params)
        return state, observation

    @partial(jax.jit, static_argnums=0)
    def step(self, key: Array, state: Any, action: Any, params: Any) -> Step:
        key = self._keys(key)
        observation, state, reward, terminated, info = self.env.step_env(key, state, action, params)
        truncated = self.env.is_truncated(state, params)
        return make_step(state, observation, reward, terminated, truncated, info)


class SelfResetting(Plain):
    """Anything with a `step` of five or six values that resets by itself."""

    def __init__(self, env: Any, keys: Keys = KEYS[0]) -> None:
        self.env, self._keys = env, keys
        *values, info = jax.eval_shape(partial(first_step, env), keys(any_key()))
        if len(values) not in (4, 5):
            raise InputError(f"{type(env).__name__}.step must return five or six values.")
        self.tells_time_limits = (
            "final_observation" in info
            and (len(values) == 5 or "terminated" in info)
            and getattr(env, "tells_time_limits", True)
        )

    def step(self, key: Array, state: Any, action: Any, params: Any) -> Step:  # type: ignore[override]
        after_reset, state, reward, *flags, info = self.env.step(
            self._keys(key), state, action, params
        )
        ended = terminated = jnp.any(jnp.array([jnp.reshape(flag, ()) for flag in flags], bool))
        observation = after_reset
        if self.tells_time_limits:
            terminated = flags[0] if len(flags) == 2 else info["terminated"]
            observation = jax.tree.map(
                partial(jnp.where, ended), info["final_observation"], after_reset
            )
        step = make_step(state, observation, reward, terminated, ended, info)
        return step._replace(observation_after_reset=after_reset)

    def distrust_stale_final_observation(self) -> None:
        """A wrapper that changes observations may forget the one in `info`."""
        if not self.tells_time_limits:
            return

        def agrees(key: Array) -> Array:
            observation, _, _, *flags, info = first_step(self.env, self._keys(key))
            ours, theirs = (jax.tree.leaves(x) for x in (observation, info["final_observation"]))
            if [*map(jnp.shape, ours)] != [*map(jnp.shape, theirs)]:
                return jnp.bool(False)
            return (
                jnp.array(flags).any()
                | jnp.array([*map(jnp.array_equal, ours, theirs, strict=True)]).all()
            )

        with jax.ensure_compile_time_eval():
            is_stale = not jax.lax.map(agrees, jax.random.split(any_key(), PROBED_STEPS)).all()
        if is_stale:
            self.tells_time_limits = False
            warnings.warn(
                f"{type(self.env).__name__} changes observations but not "
                "info['final_observation'], so its time limits count as terminations.",
                stacklevel=2,
            )


def adapter_for(env: Any) -> Adapter:
    """With the fastest kind of key that the environment takes."""
    if isinstance(env, Adapter):
        return env
    errors = []
    for keys in KEYS:
        try:
            return _adapter_with(env, keys)
        except InputError:
            raise
        except Exception as error:
            errors.append(error)
    raise errors[KEYS.index(as_threefry)]  # what the user would see under gymnax


def _adapter_with(env: Any, keys: Keys) -> Adapter:
    *wrappers, inner = layers_of(env)
    inner = _with_its_own_ends(inner, keys(any_key()))
    if not wrappers and is_plain(inner):
        if not type(env).__module__.startswith("gymnax."):  # gymnax's own take any key
            jax.eval_shape(lambda key: first_step(inner, key, "step_env")[1], keys(any_key()))
        return Plain(inner, keys)
    try:
        adapter = SelfResetting(_rewrapped(wrappers, inner), keys)
    except ValueError:  # wrappers written for 0.x unpack five values
        with suppress(Exception):
            return SelfResetting(_rewrapped(wrappers, _FiveValues(inner)), keys)
        raise
    adapter.distrust_stale_final_observation()
    return adapter


def layers_of(env: Any) -> Iterator[Any]:
    """The wrappers, from the outside in, and then the environment."""
    yield env
    if name := _inner_attribute(env):
        yield from layers_of(vars(env)[name])


def is_plain(env: Any) -> bool:
    return isinstance(env, Environment) and not _overrides(env, "step", "reset")


def first_step(env: Any, key: Array, method: str = "step") -> tuple[Any, ...]:
    with jax.ensure_compile_time_eval():
        params = env.default_params
        actions = actions_for(env.action_space(params))
    action = actions.for_env(actions.blank_sample())
    if isinstance(env, Environment):  # as its own `step` would trace them
        params = jax.tree.map(jnp.asarray, params)
    state = env.reset(key, params)[1]
    return getattr(env, method)(key, state, action, params)


class _EndsAsIn0x:
    """Under gymnax 0.x, `step_env` alone ended an episode, time limit or not."""

    tells_time_limits = False

    def is_terminated(self, state: Any, params: Any) -> Any:
        return self.is_terminal(state, params) if _overrides(self, "is_terminal") else False  # type: ignore[attr-defined]

    def is_truncated(self, state: Any, params: Any) -> Any:
        return jnp.bool(False)


class _NoLimitUnlessSet:
    def is_truncated(self, state: Any, params: Any) -> Any:
        limit = params.max_steps_in_episode
        return (limit != UNSET_TIME_LIMIT) & (state.time >= limit)


class _FiveValues:
    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, *arguments: Any, **named: Any) -> tuple[Any, ...]:
        *values, terminated, truncated, info = self._env.step(*arguments, **named)
        info = {name: value for name, value in info.items() if name not in PROTOCOL[1:]}
        return *values, terminated | truncated, info


def _with_its_own_ends(env: Any, key: Array) -> Any:
    """Today's gymnax would add a time limit that a class written for 0.x never asked for."""
    if not isinstance(env, Environment) or _overrides(env, "is_terminated", "is_truncated"):
        return env
    params = env.default_params
    state = jax.eval_shape(env.reset, key, params)[1]
    has_clock = hasattr(state, "time") and hasattr(params, "max_steps_in_episode")
    if _overrides(env, "is_terminal") or not has_clock:
        return _copy(env, _EndsAsIn0x)
    if params.max_steps_in_episode == UNSET_TIME_LIMIT and _can_terminate(env, key):
        return _copy(env, _NoLimitUnlessSet)
    return env


def _can_terminate(env: Any, key: Array) -> bool:
    if not _overrides(env, "step_env"):
        return True
    program = jax.make_jaxpr(lambda key: first_step(env, key, "step_env")[3])(key)
    terminated = program.jaxpr.outvars[0]
    return not isinstance(terminated, Literal) or bool(terminated.val)


def _overrides(env: Any, *methods: str) -> bool:
    return any(getattr(type(env), name) is not getattr(Environment, name) for name in methods)


def _inner_attribute(env: Any) -> str | None:
    """A class with a `step_env` of its own is an environment, whatever it holds."""
    if isinstance(env, Adapter) or (isinstance(env, Environment) and _overrides(env, "step_env")):
        return None
    held = getattr(env, "__dict__", {})
    names = [
        name for name, x in held.items() if all(hasattr(x, y) for y in ("default_params", "step"))
    ]
    return names[0] if len(names) == 1 else None


def _rewrapped(wrappers: list[Any], inner: Any) -> Any:
    for wrapper in reversed(wrappers):
        name = str(_inner_attribute(wrapper))
        inner = wrapper if vars(wrapper)[name] is inner else _copy(wrapper, **{name: inner})
    return inner


def _copy(env: Any, *mixins: type, **changes: Any) -> Any:
    """copy.copy never returns from gymnax's wrappers."""
    cls = type(type(env).__name__, (*mixins, type(env)), {}) if mixins else type(env)
    copy: Any = object.__new__(cls)
    vars(copy).update(vars(env), **changes)
    return copy
