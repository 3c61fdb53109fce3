"""The options that several commands share, alone or in groups."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

from typer import Argument, Option

from ppo_jax.cli.stand_ins import without_plotting_imports
from ppo_jax.results.questions import Question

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


class OptionGroup(NamedTuple):
    """Marks a parameter that stands for all the options of `read`, and gets what that returns."""

    read: Callable[..., Any]


def with_groups_expanded(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer needs it, with one parameter for each option."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        mark = [None, *get_args(parameter.annotation)][-1]
        if isinstance(mark, OptionGroup):
            groups[name] = with_groups_expanded(mark.read)
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def expanded(**given: Any) -> Any:
        for name, read in groups.items():
            given[name] = read(**{x: given.pop(x) for x in inspect.signature(read).parameters})
        return command(**given)

    functools.update_wrapper(expanded, command)
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {x.name: x.annotation for x in parameters}
    return expanded


def _count(help: str) -> object:
    return Option(metavar="N", help=help)


Preset = Annotated[str | None, Option(metavar="auto|none", help="Whether to use presets.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The results folder.  [default: a new one in runs/]")
]
Device = Annotated[str, Option(metavar="auto|cpu|gpu", help="Where to train.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Train only share I of N; I is from 0.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would be done, and write nothing.")]
Report = Annotated[bool, Option(help="Write report.html at the end.")]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Log live to DIR/tensorboard.")]
WandB = Annotated[str | None, Option(metavar="PROJECT", help="Log live to Weights & Biases.")]
Column = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The score: a column of runs.csv or of the curves, area, steps_to_N or return_at_N.  "
        "[default: the folder's, or eval_return]",
    ),
]
Outside = Annotated[
    list[Path] | None,
    Option("--with", metavar="FILE.csv", help="Another codebase's environment, method and score."),
]
Labels = Annotated[
    Path | None,
    Option(metavar="FILE.toml", help="Other words for names, as in 'c_entropy' = '$\\beta$'."),
]
LowerIsBetter = Annotated[
    bool | None,
    Option(
        "--lower-is-better/--higher-is-better",
        help="Which way the column is better.  [default: higher for returns]",
        show_default=False,
    ),
]


def _question(
    baseline: Annotated[
        str | None,
        Option(metavar="name=value", help="What to compare with.  [default: c_entropy=0 if swept]"),
    ] = None,
    column: Column = None,
    margin: Annotated[
        float | None, Option(help="A difference too small to matter.  [default: 5% of the range]")
    ] = None,
    lower_is_better: LowerIsBetter = None,
) -> Question:
    return Question.read(baseline, column, margin, lower_is_better)


OfTheQuestion = Annotated[Question, OptionGroup(_question)]


def _sweep_fields(
    *,
    seeds: Annotated[
        str | None,
        Option(metavar="N|auto", help="For each setting. auto adds seeds as needed.  [default: 1]"),
    ] = None,
    max_seeds: Annotated[
        str | None, _count("The most that --seeds auto gives.  [default: 60]")
    ] = None,
    first_seed: Annotated[str | None, _count("The first seed.  [default: 0]")] = None,
    preset: Preset = None,
    samples: Annotated[
        str | None, _count("Points to draw from ranges like log(1e-4,1e-2).")
    ] = None,
    question: OfTheQuestion,
) -> dict[str, Any]:
    """Those fields of Sweep that were given."""
    fields = {"seeds": seeds, "max_seeds": max_seeds, "first_seed": first_seed}
    fields |= {"preset": preset, "samples": samples}
    return {name: value for name, value in fields.items() if value is not None} | question.given


OfTheSweep = Annotated[dict[str, Any], OptionGroup(_sweep_fields)]


def _search_fields(
    for_each: Annotated[
        str | None,
        Option(metavar="AXIS", help="Tune each value of this axis alike, and then compare them."),
    ] = None,
    trials: Annotated[
        int | None, _count("Settings that a search tries.  [default: 64, or 16 with --for-each]")
    ] = None,
    searches: Annotated[int | None, _count("For each value of --for-each.  [default: 8]")] = None,
    fresh_seeds: Annotated[
        int | None, _count("To score the winner, or each value.  [default: 16, or 4 a search]")
    ] = None,
) -> dict[str, Any]:
    """Those fields of Sweep that were given."""
    fields = {"for_each": for_each, "trials": trials, "searches": searches}
    fields |= {"fresh_seeds": fresh_seeds}
    return {name: value for name, value in fields.items() if value is not None}


OfTheSearch = Annotated[dict[str, Any], OptionGroup(_search_fields)]


def load_jax(device: str = "cpu") -> None:
    """Keeps it off the GPUs unless `device` may be one: importing gymnax claims most of a card."""
    import jax

    if device == "cpu":  # not through the environment, which Slurm's tasks would inherit
        jax.config.update("jax_platforms", "cpu")
    with without_plotting_imports():
        import gymnax  # noqa: F401
