"""Another codebase's scores, from a CSV file with one row a run."""

import math
import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.questions import FINAL_RETURNS
from ppo_jax.results.spreadsheets import plain, read_sheet
from ppo_jax.statistics.run_rows import check_one_row_a_run

METHOD, OURS = "method", "ppo_jax"  # the axis that such scores add, and our own runs' place on it
ENVIRONMENT_NAMES = ("environment", "env", "env_id", "env_name", "task", "game")
METHOD_NAMES = ("method", "algorithm", "algo", "agent")
RETURN_NAMES = ("return", "reward")

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


def read_outside(files: Files, column: str, envs: Collection[str]) -> pd.DataFrame:
    """The columns `env`, `method` and `score`, for the environments in `envs`."""
    paths = [files] if isinstance(files, str | os.PathLike) else list(files or ())
    unique = dict.fromkeys(Path(path).expanduser().resolve() for path in paths)
    rows = [row for path in unique for row in _rows(path, column, envs)]
    table = pd.DataFrame(rows, columns=["env", METHOD, "score"])
    spelling = table[METHOD].groupby(table[METHOD].map(plain)).transform("min")
    return table.assign(method=spelling)


def _rows(path: Path, column: str, envs: Collection[str]) -> list[tuple[str, str, float]]:
    needed = {"environment": ENVIRONMENT_NAMES, "method": METHOD_NAMES}
    score_names = ("score", *(RETURN_NAMES if column in FINAL_RETURNS else ()))
    sheet = read_sheet(path, needed | {"score": (plain(column), *score_names)})
    score = sheet.place([plain(column)])
    places = [*map(sheet.place, needed.values())]
    places.append(sheet.place(score_names) if score is None else score)
    env_place, method_place, score_place = (place or 0 for place in places)
    for number, row in sheet.rows.items():
        if empty := [x for x in (env_place, method_place, score_place) if not row[x]]:
            raise InputError(
                f"{path}, row {number} has no {sheet.columns[empty[0]]}. Each row is one run, and "
                "needs its environment, method and score."
            )
        if plain(row[method_place]) == OURS:
            raise InputError(f"{path}, row {number}: {OURS} is the name of the folder's own runs.")
    check_one_row_a_run(sheet, env_place, method_place, score_place)

    ours = _by_spelling(envs)
    rows = list(zip(sheet.texts(env_place), sheet.texts(method_place), strict=True))
    unknown = list(dict.fromkeys(env for env, _ in rows if plain(env) not in ours))
    found = [
        (ours[plain(env)], method, score)
        for (env, method), score in zip(rows, sheet.numbers(score_place), strict=True)
        if plain(env) in ours and not math.isnan(score)
    ]
    hint = next(filter(None, (did_you_mean(env, envs) for env in unknown[:20])), "")
    others = f" No run has {', '.join(unknown[:20])}.{hint}" if unknown else ""
    if not found:
        raise InputError(f"{path} has no score for {', '.join(envs)}.{others}")
    if unknown:
        warnings.warn(f"Some scores of {path} are left out.{others}", stacklevel=2)
    return found


def _by_spelling(envs: Collection[str]) -> dict[str, str]:
    """`hopper` stands for `brax/hopper`, unless two suites have it."""
    short = [plain(env.rpartition("/")[2].rpartition(":")[2]) for env in envs]
    unique = {name: env for name, env in zip(short, envs, strict=True) if short.count(name) == 1}
    return unique | {plain(env): env for env in envs}
