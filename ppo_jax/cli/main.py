"""The entry point. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc
import sys
import warnings
from typing import Any

import typer

from ppo_jax.cli import cluster, listing, reading, training
from ppo_jax.cli.options import with_groups_expanded
from ppo_jax.errors import InputError, RunError
from ppo_jax.reporting.terminal import say

app = typer.Typer(
    help="Fast multi-seed PPO sweeps. Try: ppo-jax run MarsRover-v0 c_entropy=0,0.1 --seeds 8",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.run,
    training.resume,
    cluster.submit,
    cluster.status,
    reading.report,
    training.confirm,
    training.evaluate,
    reading.export,
    reading.watch,
    training.tune,
    listing.envs,
    listing.settings,
):
    app.command()(with_groups_expanded(command))


def main() -> None:
    # Importing and tracing make millions of lasting objects; searching them for cycles takes 2 s.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.showwarning = _show_warning
    try:
        app(prog_name="ppo-jax")
    except (InputError, RunError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Warning: {message}")
