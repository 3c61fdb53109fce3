"""An Analysis in words and in cells of text, for the terminal, the report and LaTeX alike."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ppo_jax.settings.values import show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.finalists import fresh_verdicts
from ppo_jax.statistics.groups import Group, describe
from ppo_jax.statistics.scores import Score

NAMED_AT_MOST = 4
COLUMN_NAMES = {
    "eval_return": "Return",
    "greedy_return": "Greedy return",
    "train_return": "Training return",
    "eval_length": "Episode length",
    "entropy_nats": "Entropy (nats)",
    "entropy_bits": "Entropy (bits)",
    "area": "Area under the curve",
    "eval_area": "Area under the evaluation curve",
    "episode_return": "Episode return",
    "approx_kl": "Approximate KL",
    "clip_fraction": "Clip fraction",
}


def column_name(column: str) -> str:
    threshold = Score(column).threshold
    return COLUMN_NAMES.get(column, column) if threshold is None else f"Steps to {show(threshold)}"


def number(value: float, scale: float | None = None, sign: str = "") -> str:
    """With the decimals that give `scale`, by default the value itself, three or four digits."""
    if math.isnan(value):
        return ""
    size = abs(value if scale is None else scale)
    decimals = 1 if not 0 < size < 10 else min(2 - math.floor(math.log10(size)), 8)
    return f"{round(value, decimals) + 0.0:{sign}.{0 if size >= 1000 else decimals}f}"


def interval(
    value: float, low: float, high: float, *, scale: float | None = None, sign: str = ""
) -> str:
    scale = abs(value) if scale is None else scale
    text = number(value, scale, sign)
    if not math.isfinite(low):
        return text
    return f"{text} [{number(low, scale, sign)}, {number(high, scale, sign)}]"


def listing(names: Iterable[str]) -> str:
    names = list(names)
    if len(names) > NAMED_AT_MOST:
        names = [*names[: NAMED_AT_MOST - 1], f"{len(names) - NAMED_AT_MOST + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def settings_table(analysis: Analysis) -> pd.DataFrame:
    """Text, one row a setting. Columns with nothing to say are left out."""
    rows = []
    for group, row in zip(analysis.groups, analysis.table.to_dict("records"), strict=True):
        scale = _scale(analysis, row["env"])
        others = [f"{row[status]} {status}" for status in ("diverged", "unfinished") if row[status]]
        cut_off = f" ({row['cut_off']} with episodes cut off)" if row["cut_off"] else ""
        cut_off += f" ({row['never']} never got there)" if row.get("never") else ""
        gap = row["difference"], row["difference_low"], row["difference_high"]
        rows.append(
            {
                "Environment": row["env"],
                **{
                    axis: _setting(group, axis)
                    for axis in (*group.values, *analysis.other_differences)
                },
                "Runs": " + ".join([str(row["done"]), *others]) + cut_off,
                f"{column_name(analysis.column)} [95%]": interval(
                    row["mean"], row["low"], row["high"], scale=scale
                ),
                "IQM": number(row["iqm"], scale),
                "Entropy (bits)": number(row["entropy_bits"], 1),
                "Difference": interval(*gap, scale=scale, sign="+"),
                "p": _p_value(row["p_adjusted"]),
                "Verdict": _verdict(row),
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def across_table(analysis: Analysis) -> pd.DataFrame:
    table = analysis.across_envs
    columns = {
        "Setting": table["setting"],
        "Normalised IQM [95%]": [interval(*estimate, scale=1) for estimate in table["iqm"]],
        "P(beats the baseline)": [interval(*x, scale=1) if x else "" for x in table["improvement"]],
    }
    frame = pd.DataFrame(columns)
    return frame.loc[:, (frame != "").any()]


def headline(analysis: Analysis) -> str:
    """The conclusion, in a sentence or two."""
    if not analysis.best:
        if any(group.count("diverged") for group in analysis.groups):
            return "Every run that has ended diverged."
        return "No run has finished with a score yet."
    if not analysis.verdicts:
        means = (f"{_mean(analysis, groups[0])} on {env}" for env, groups in analysis.best.items())
        opening = "Nothing was compared." if analysis.results.axes else "No setting was swept."
        mean = f"{_top(analysis)} mean" if analysis.results.axes else "mean"
        return f"{opening} The {mean} {_in_a_sentence(analysis.column)} is {listing(means)}."
    named = {describe(values) for values in analysis.baselines.values()}
    baseline = named.pop() if len(named) == 1 else "each environment's baseline"
    better, worse = map(analysis.word, ("better", "worse"))
    beats = "beats" if analysis.score.has_direction else "is higher than"
    if all(row["seeds"] < 2 for row in analysis.verdicts.values()):
        return f"One seed cannot show whether any setting differs from {baseline}. Add seeds."
    envs: dict[str, list[str]] = defaultdict(list)
    for env in dict.fromkeys(group.env for group in analysis.verdicts):
        verdicts = {row["verdict"] for group, row in analysis.verdicts.items() if group.env == env}
        leading = next(v for v in ("better", "worse", "unresolved", "equivalent") if v in verdicts)
        envs[leading].append(env)
    winners = [group for group, row in analysis.verdicts.items() if row["verdict"] == "better"]
    tops = {group.env: group for group in sorted(winners, key=analysis.merit)}
    if len(analysis.by_env) == 1 and winners:
        (top,) = tops.values()
        return (
            f"{top.phrase} {beats} {analysis.baseline_of[top].phrase} on {top.env}, "
            f"by {_gap(analysis, top, analysis.verdicts[top])}."
        )
    envs["better"] = [f"{env} (most with {tops[env].label})" for env in envs["better"]]
    clauses = {
        "better": f"a setting scores {better} on {{}}",
        "worse": f"none is shown to score {better} on {{}}, and some score {worse}",
        "unresolved": "the seeds so far show no difference on {}",
        "equivalent": "every setting is equivalent on {}",
    }
    said = (text.format(listing(envs[kind])) for kind, text in clauses.items() if envs[kind])
    return f"Against {baseline}, {'; '.join(said)}."


def findings(analysis: Analysis) -> list[str]:
    """The best settings of each environment, and what fresh seeds said of them."""
    said = []
    for env, (top, *alike) in analysis.best.items():
        if len(analysis.by_env[env]) == 1:
            continue
        text = f"{env}: the {_top(analysis)} mean is {_mean(analysis, top)}, at {top.phrase}."
        if alike:
            text += f" It cannot be told from {listing(group.phrase for group in alike)}."
        elif all(analysis.merit(group) > -math.inf for group in analysis.by_env[env]):
            text += f" Every other setting is {analysis.word('worse')}."
        said.append(text)
    if not analysis.score.has_direction:
        said.append("For better and worse, give --lower-is-better or --higher-is-better.")
    return [*_what_variants_are(analysis), *said, *confirmations(analysis)]


def confirmations(analysis: Analysis) -> list[str]:
    return [
        f"{group.env}, on {row['seeds']} fresh seeds: {group.phrase} against {baseline.phrase} "
        f"is {_verdict({**row, 'verdict': analysis.word(row['verdict'])})}, "
        f"with a difference of {_gap(analysis, group, row)}."
        for baseline, group, row in fresh_verdicts(analysis)
    ]


def margins(analysis: Analysis) -> str:
    each = (f"{number(analysis.margin(env))} on {env}" for env in analysis.by_env)
    return f"Equivalent means within a margin of {', '.join(each)}."


def _what_variants_are(analysis: Analysis) -> list[str]:
    if not analysis.other_differences or not analysis.verdicts:
        return []
    return [f"The variants differ in {', '.join(analysis.other_differences)}."]


def _setting(group: Group, name: str) -> str:
    value = {**group.config.values, **group.values}.get(name)
    return "" if value is None else show(value)


def _in_a_sentence(column: str) -> str:
    return column if column_name(column) == column else column_name(column).lower()


def _top(analysis: Analysis) -> str:
    return "lowest" if analysis.score.sign < 0 else "highest"


def _scale(analysis: Analysis, env: str) -> float:
    return max(
        (abs(group.mean(analysis.column)) for group in analysis.best.get(env, [])), default=1.0
    )


def _mean(analysis: Analysis, group: Group) -> str:
    return interval(
        *analysis.interval(group.env, group.finished(analysis.column)),
        scale=_scale(analysis, group.env),
    )


def _gap(analysis: Analysis, group: Group, row: Mapping[str, Any]) -> str:
    scale = _scale(analysis, group.env)
    return interval(row["difference"], row["low"], row["high"], scale=scale, sign="+")


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _verdict(row: Mapping[Any, Any]) -> str:
    details = [row["note"]] if row["note"] else []
    if (
        row["verdict"] == "unresolved"
        and row["seeds_needed"]
        and math.isfinite(row.get("difference_low", row.get("low")))
    ):
        needed = row["seeds_needed"]
        details.append("needs over 10,000 seeds" if needed > 10_000 else f"needs ~{needed} seeds")
    return f"{row['verdict']} ({'; '.join(details)})" if details else row["verdict"]
