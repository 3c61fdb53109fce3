"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ppo_jax.deferred import without_plotting_imports

Words = Annotated[
    list[str],
    Argument(
        metavar="ENVS|FILE.toml [name=value[,value]]...",
        help="Environments with commas between, or an experiment file; then settings. "
        "Several values make an axis.",
    ),
]
Directory = Annotated[Path, Argument(metavar="DIR", help="A results folder.")]
Choice = Annotated[
    list[str] | None,
    Argument(
        metavar="[name=value]...",
        help="Which run, by columns of runs.csv. Of those that match, the best is taken.",
    ),
]


def _count(help: str) -> object:
    return Option(metavar="N", help=help)


Seeds = Annotated[
    str | None,
    Option(metavar="N|auto", help="For each setting; auto stops at its verdict.  [default: 1]"),
]
MaxSeeds = Annotated[str | None, _count("The most that --seeds auto gives.  [default: 60]")]
FirstSeed = Annotated[str | None, _count("The first seed.  [default: 0]")]
Samples = Annotated[str | None, _count("Points to draw from ranges like log(1e-4,1e-2).")]
Preset = Annotated[str | None, Option(metavar="auto|none", help="Whether to use presets.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The results folder.  [default: a new one in runs/]")
]
Device = Annotated[str, Option(metavar="auto|cpu|gpu", help="Where to train.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Train this share alone; I is from 0.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would be done, and write nothing.")]
Report = Annotated[bool, Option(help="Write report.html at the end.")]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Log live to DIR/tensorboard.")]
WandB = Annotated[str | None, Option(metavar="PROJECT", help="Log live to Weights & Biases.")]
Baseline = Annotated[
    str | None,
    Option(metavar="name=value", help="What to compare with.  [default: c_entropy=0 if swept]"),
]
Column = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The score: a column of runs.csv or of the curves, area, or steps_to_N.  "
        "[default: the folder's, or eval_return]",
    ),
]
Outside = Annotated[
    list[Path] | None,
    Option("--with", metavar="FILE.csv", help="Another codebase's environment, method and score."),
]
Margin = Annotated[
    float | None, Option(help="A difference too small to matter.  [default: 5% of the range]")
]
LowerIsBetter = Annotated[
    bool | None,
    Option(
        "--lower-is-better/--higher-is-better",
        help="Which way the column is better.  [default: higher for returns]",
        show_default=False,
    ),
]


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def load_jax(device: str = "cpu") -> None:
    """Keeps it off the GPUs unless `device` may be one: importing gymnax claims most of a card."""
    import jax

    if device == "cpu":  # not through the environment, which Slurm's tasks would inherit
        jax.config.update("jax_platforms", "cpu")
    with without_plotting_imports():
        import gymnax  # noqa: F401
