"""Runs every part on shapes alone, so that a fault shows before anything is trained or written."""

import jax

from ppo_jax.algorithm.evaluate import play_episodes
from ppo_jax.algorithm.train import init, step
from ppo_jax.config.ppo import PPO
from ppo_jax.errors import blaming
from ppo_jax.parts.bonuses import Shannon
from ppo_jax.speed.forms import current_form, using_form


def needs_checking(ppo: PPO, has_users_code: bool) -> bool:
    """Built-in parts all fit together, but for a bonus that needs a closed form."""
    return has_users_code or type(ppo.bonus) is not Shannon


def check_contracts(ppo: PPO) -> None:
    """Training then finds the trace in JAX's cache, so this costs next to nothing."""
    with blaming("A part fails in training."), using_form(current_form()):
        state = init.eval_shape(ppo, jax.eval_shape(jax.random.PRNGKey, 0))
        step.eval_shape(ppo, state)
        play_episodes.eval_shape(ppo, state.learner.weights, state.key)
