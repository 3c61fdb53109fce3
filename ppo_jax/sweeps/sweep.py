"""What a user asks for."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from ppo_jax.errors import InputError, did_you_mean
from ppo_jax.results.questions import Baseline, Question
from ppo_jax.settings.names import canonical_setting

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 16
KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
LONG_KEY = re.compile(rf"(?m)^[ \t\[]*+(?:{KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}")
SEARCH_OPTIONS = ("for_each", "trials", "searches", "fresh_seeds")
SEED_OPTIONS = ("seeds", "first_seed", "max_seeds")
OPTIONS = ("env", "samples", "preset", *SEED_OPTIONS, *vars(Question()), *SEARCH_OPTIONS)
TABLES = ("settings", "grid", "variants", "per_env")


@dataclass(frozen=True)
class Sweep:
    """Every environment, times every variant, times every point of the grid, times every seed.

    Attributes:
        env: A name, a class or `file.py:Class`, or a list of these.
        grid: A list of values for each axis, or a range such as `"log(1e-4, 1e-2)"`.
        seeds: How many seeds, counting from `first_seed`, or `"auto"` for as many as each verdict
            needs.
        max_seeds: The most that `"auto"` gives a setting; by default 60.
        settings: Values for every run.
        variants: Named sets of settings, which outrank `settings`.
        per_env: Settings, and perhaps `seeds`, for single environments. They outrank `settings`.
        points: Sets of settings without names, for a design that is no grid.
        samples: How many quasi-random points to draw from the ranges in `grid`.
        preset: `"auto"` for each environment's preset, or `"none"`.
        baseline: With `column`, `margin` and `lower_is_better`, the question that the folder
            keeps, and whose verdicts `"auto"` waits for. They are as for `verdicts`.
        for_each: An axis whose values are each tuned before they are compared. It goes with
            `trials`, `searches` and `fresh_seeds`, which are as for `tune`.
    """

    env: Any
    grid: Mapping[str, Any] = field(default_factory=dict)
    seeds: int | str = 1
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict)
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    per_env: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    points: Sequence[Mapping[str, Any]] = ()
    first_seed: int = 0
    samples: int = 16
    preset: str | None = "auto"
    max_seeds: int | None = None
    baseline: Baseline = None
    column: str | None = None
    margin: float | None = None
    lower_is_better: bool | None = None
    for_each: str | None = None
    trials: int | None = None
    searches: int | None = None
    fresh_seeds: int | None = None
    file: Path | None = None  # that it was read from
    command: str = ""  # that it was typed as

    @property
    def envs(self) -> list[Any]:
        if isinstance(self.env, str):
            return [name for name in self.env.split(",") if name.strip()]
        return list(self.env) if isinstance(self.env, list | tuple) else [self.env]

    @property
    def has_auto_seeds(self) -> bool:
        return str(self.seeds).strip().lower() == "auto"

    @property
    def question(self) -> Question:
        return Question.read(self.baseline, self.column, self.margin, self.lower_is_better)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], seeds: int = 1) -> Sweep:
        """Read an experiment file (see docs/sweeps.md). `seeds` holds if it names none."""
        path = Path(path)
        try:
            return cls(**{"seeds": seeds, **_fields_of(read_toml(path))}, file=path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def without(self, names: Collection[str]) -> Sweep:
        # Leaves out whatever it says about these settings, so that they can be given anew.

        def others(table: Mapping[str, Any]) -> dict[str, Any]:
            return {k: v for k, v in table.items() if canonical_setting(k) not in names}

        return replace(
            self,
            grid=others(self.grid),
            settings=others(self.settings),
            variants={name: others(table) for name, table in self.variants.items()},
            per_env={name: others(table) for name, table in self.per_env.items()},
        )


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("an experiment file can be at most 1 MiB.")
        text = path.read_text("utf-8-sig")
        if LONG_KEY.search(text):  # the parser's time grows with the square of its length
            raise InputError(f"a key can have at most {MAX_DEPTH} parts.")
        return _checked_depth(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    except UnicodeError:
        raise InputError("this is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        # Escaped, so that a curly quote or a non-breaking space can be seen.
        line = text.split("\n")[error.lineno - 1][:200]
        where = f" in {line!a}" if line else ""
        raise InputError(
            f'{error}{where}. In TOML, text needs straight quotes ("100k"), a decimal needs a '
            "digit (0.01), and each key comes once. Beside `network`, put "
            '"network.hidden" in quotes.'
        ) from None
    except InputError:
        raise
    except ValueError:  # Python's own limit on the digits of an integer
        raise InputError("it holds a number with thousands of digits.") from None


def _checked_depth(document: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inner = (
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)
        )
        level = [item for items in inner for item in items]
        if any(isinstance(item, int) and abs(item) > 10**40 for item in level):
            raise InputError("it holds a number with over 40 digits.")
    if level:
        raise InputError("its lists or tables are nested too deeply.")
    return document


def _fields_of(document: dict[str, Any]) -> dict[str, Any]:
    fields = {canonical_setting(key): value for key, value in document.items()}
    for key, value in fields.items():
        if key not in OPTIONS + TABLES:
            hint = did_you_mean(key, OPTIONS + TABLES)
            raise InputError(f"unknown key {key}.{hint} Settings go under [settings] or [grid].")
        if isinstance(value, dict) != (key in TABLES):
            raise InputError(f"{key} must {'' if key in TABLES else 'not '}be a table.")
    if "env" not in fields:
        raise InputError('it names no environment. Begin it with a line like env = "CartPole-v1".')
    for key in fields.keys() & {"settings", "grid"}:
        fields[key] = dict(dotted(fields[key]))
    for key in fields.keys() & {"variants", "per_env"}:
        for name, table in fields[key].items():
            if not isinstance(table, dict):
                raise InputError(f"{key}.{name} must be a table of settings.")
            fields[key][name] = dict(dotted(table))
    return fields


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `network.hidden = ...` as a table inside a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
