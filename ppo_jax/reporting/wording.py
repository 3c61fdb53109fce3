"""An Analysis in words and in cells of text, for the terminal, the report and LaTeX alike."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from ppo_jax.results.questions import Question
from ppo_jax.settings.values import show
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.comparison import Comparison
from ppo_jax.statistics.estimates import mean_interval
from ppo_jax.statistics.finalists import fresh_verdicts
from ppo_jax.statistics.groups import Group, describe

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
    "train_seconds": "Training time (s)",
    "approx_kl": "Approximate KL",
    "clip_fraction": "Clip fraction",
}


def column_name(column: str) -> str:
    question = Question(column=column)
    if question.threshold is not None:
        return f"Steps to {show(question.threshold)}"
    if question.step is not None:
        kind = "Return" if column.startswith("eval_") else "Training return"
        return f"{kind} at step {question.step:,}"
    return COLUMN_NAMES.get(column, column)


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
    for group in analysis.groups:
        row, compared = analysis.summary(group), analysis.verdicts.get(group)
        scale = _scale(analysis, group.task)
        others = [f"{row[status]} {status}" for status in ("diverged", "unfinished") if row[status]]
        cut_off = f" ({row['cut_off']} with episodes cut off)" if row["cut_off"] else ""
        cut_off += f" ({row['never']} never got there)" if row.get("never") else ""
        rows.append(
            {
                "Environment": row["env"],
                **{
                    axis: _setting(group, axis)
                    for axis in (*group.values, *analysis.other_differences)
                },
                "Runs": " + ".join([str(row["done"]), *others]) + cut_off,
                f"{column_name(analysis.column)} [95% t]": interval(
                    row["mean"], row["low"], row["high"], scale=scale
                ),
                "IQM": number(row["iqm"], scale),
                "Entropy (bits)": number(row["entropy_bits"], 1),
                "Difference [corrected t]": _gap(analysis, group, compared) if compared else "",
                "p": _p_value(row["p_adjusted"]),
                "Verdict": _verdict(analysis, compared) if compared else row["verdict"],
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def across_table(analysis: Analysis) -> pd.DataFrame:
    table = analysis.across_envs
    columns = {
        "Setting": table["setting"],
        "Normalised IQM [95% bootstrap]": [
            interval(*estimate, scale=1) for estimate in table["iqm"]
        ],
        "P(beats the baseline) [95% Wilson]": [
            interval(*x, scale=1) if x else "" for x in table["improvement"]
        ],
    }
    frame = pd.DataFrame(columns)
    return frame.loc[:, (frame != "").any()]


def headline(analysis: Analysis) -> str:
    opening = f"Each {analysis.swept[0]} was tuned alike. " if analysis.results.for_each else ""
    return opening + _conclusion(analysis)


def _conclusion(analysis: Analysis) -> str:
    """One sentence for the tasks that share an outcome."""
    if not analysis.best:
        if any(group.count("diverged") for group in analysis.groups):
            return "Every run that has ended diverged."
        return "No run has finished with a score yet."
    if not analysis.verdicts:
        means = (
            f"{_mean(analysis, groups[0])} on {task}" for task, groups in analysis.best.items()
        )
        opening = "Nothing was compared." if analysis.swept else "No setting was swept."
        has_rivals = len(analysis.groups) > len(analysis.by_task)
        mean = f"{_top(analysis)} mean" if has_rivals else "mean"
        return f"{opening} The {mean} {_in_a_sentence(analysis.column)} is {listing(means)}."
    named = {describe(values) for values in analysis.baselines.values()}
    baseline = named.pop() if len(named) == 1 else "the baseline"
    if all(row.seeds < 2 for row in analysis.verdicts.values()):
        return f"One seed cannot show whether any setting differs from {baseline}. Add seeds."
    beats = "beats" if analysis.question.has_direction else "scores higher than"
    winners = [group for group, row in analysis.verdicts.items() if row.verdict == "better"]
    tops = {group.task: group for group in sorted(winners, key=analysis.merit)}
    if len(analysis.by_task) == 1 and winners:
        (top,) = tops.values()
        return (
            f"{top.phrase} {beats} {analysis.baseline_of[top].phrase} on {top.task}. "
            f"The difference is {_gap(analysis, top, analysis.verdicts[top])}."
        )
    names = {task: _within_its_task(analysis, top) for task, top in tops.items()}
    is_brief = len({*names.values()}) <= NAMED_AT_MOST
    better, worse = map(analysis.word, ("better", "worse"))
    tasks = defaultdict(list)  # by their outcome
    for task in sorted(
        dict.fromkeys(x.task for x in analysis.verdicts), key=lambda x: x not in tops
    ):
        verdicts = {row.verdict for x, row in analysis.verdicts.items() if x.task == task}
        if "better" in verdicts:
            outcome = f"{names[task] if is_brief else 'some setting'} {beats} {baseline}"
        elif "worse" in verdicts:
            outcome = (
                f"at least one setting is {worse} than {baseline}, and none is clearly {better}"
            )
        elif "unresolved" in verdicts:
            outcome = f"these seeds cannot tell whether any setting differs from {baseline}"
        else:
            outcome = f"every setting is equivalent to {baseline}"
        tasks[outcome].append(task)
    return " ".join(f"On {listing(own)}, {outcome}." for outcome, own in tasks.items())


def findings(analysis: Analysis) -> list[str]:
    """The best settings of each task, and what fresh seeds said of them."""
    said = []
    for task, (top, *alike) in analysis.best.items():
        if len(analysis.by_task[task]) == 1:
            continue
        text = f"{task}: the {_top(analysis)} mean is {_mean(analysis, top)}, at {top.phrase}."
        if alike:
            text += f" These seeds cannot tell it from {listing(x.phrase for x in alike)}."
        elif all(analysis.merit(group) > -math.inf for group in analysis.by_task[task]):
            text += f" Every other setting is {analysis.word('worse')}."
        said.append(text)
    if not analysis.question.has_direction:
        said.append("To say which way is better, give --lower-is-better or --higher-is-better.")
    return [*_what_variants_are(analysis), *said, *confirmations(analysis)]


def confirmations(analysis: Analysis) -> list[str]:
    return [
        f"{group.task}, on {row.seeds} fresh seeds: {group.phrase} differs from {baseline.phrase} "
        f"by {_gap(analysis, group, row)}. The verdict is {_verdict(analysis, row)}."
        for baseline, group, row in fresh_verdicts(analysis)
    ]


def margins(analysis: Analysis) -> str:
    each = (f"{number(analysis.margin(task))} on {task}" for task in analysis.by_task)
    return f"Settings are equivalent if they differ by less than {', '.join(each)}."


def _what_variants_are(analysis: Analysis) -> list[str]:
    if not analysis.other_differences or not analysis.verdicts:
        return []
    return [f"The variants differ in {', '.join(analysis.other_differences)}."]


def _within_its_task(analysis: Analysis, group: Group) -> str:
    """Its phrase, without the values that all settings of the task share."""
    rivals = analysis.by_task[group.task]
    own = {k: v for k, v in group.values.items() if any(x.values[k] != v for x in rivals)}
    return replace(group, values=own).phrase


def _setting(group: Group, name: str) -> str:
    value = {**group.config.values, **group.values}.get(name)
    return "" if value is None else show(value)


def _in_a_sentence(column: str) -> str:
    return column if column_name(column) == column else column_name(column).lower()


def _top(analysis: Analysis) -> str:
    return "lowest" if analysis.question.sign < 0 else "highest"


def _scale(analysis: Analysis, task: str) -> float:
    return max(
        (abs(group.mean(analysis.column)) for group in analysis.best.get(task, [])), default=1.0
    )


def _mean(analysis: Analysis, group: Group) -> str:
    estimate = mean_interval(group.finished(analysis.column))
    return interval(*estimate, scale=_scale(analysis, group.task))


def _gap(analysis: Analysis, group: Group, row: Comparison) -> str:
    scale = _scale(analysis, group.task)
    return interval(row.difference, row.low, row.high, scale=scale, sign="+")


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _verdict(analysis: Analysis, row: Comparison) -> str:
    word, details = analysis.word(row.verdict), [row.note] if row.note else []
    if row.verdict == "unresolved" and (needed := row.seeds_needed) and math.isfinite(row.low):
        unit = "searches" if analysis.results.for_each else "seeds"
        details.append(f"needs {'over 10,000' if needed > 10_000 else f'~{needed}'} {unit}")
    return f"{word} ({'; '.join(details)})" if details else word
