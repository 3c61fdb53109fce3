"""What runs are judged by: a baseline, a column, a margin and a direction. A folder keeps it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ppo_jax.errors import InputError

USUAL_COLUMN = "eval_return"

Question = Mapping[str, Any]  # None for what is left open


def completed(given: Question, *stored: Question) -> dict[str, Any]:
    """What `given` leaves open, the folders' own questions say."""
    chosen = [x for x in stored if x.get("column") != USUAL_COLUMN]
    column = _value("column", given, chosen) or USUAL_COLUMN
    of_that_column = [x for x in stored if x.get("column") == column]
    return {
        "baseline": _value("baseline", given, stored),
        "column": column,
        "margin": _value("margin", given, of_that_column),
        "lower_is_better": _value("lower_is_better", given, of_that_column),
    }


def _value(name: str, given: Question, stored: Sequence[Question]) -> Any:
    if given.get(name) is not None:
        return given[name]
    values = {str(x[name]): x[name] for x in stored if x.get(name) is not None}
    if len(values) > 1:
        raise InputError(
            f"The folders were swept with {name} {' and '.join(sorted(values))}. "
            f"Choose one with --{name.replace('_', '-')}."
        )
    return next(iter(values.values()), None)
