"""A verdict depends on no order of rows, folders or axes, and on no command that prints it."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import ppo_jax
from ppo_jax.reporting.latex import latex_table
from ppo_jax.results.derived import write_derived_files
from ppo_jax.results.folder import Folder
from ppo_jax.results.questions import Question
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.sweeps.planning import make_plan
from tests import synthetic
from tests.helpers import sweep
from tests.properties.sizes import examples
from tests.sweeps.test_for_each import made_up, tuned

AXES = {"gamma": [0.9, 0.5], "c_entropy": [0.1, 0.0], "env.length": [1.0, 0.25]}


def score(settings, seed):
    effects = sum(100 * settings.get(name, 0) for name in AXES)
    return effects + np.random.default_rng([seed, int(effects)]).normal(0, 20)


def write(path, grid, **question):
    folder = Folder(Path(path))
    folder.add_plans([make_plan(replace(sweep(grid, 6), **question), folder)])
    return synthetic.fill(folder, score)


def verdicts(results, **options):
    table = ppo_jax.verdicts(results, **options)
    table.index = [str(sorted(label.split(", "))) for label in table["setting"]]
    return table[["mean", "difference", "difference_low", "p_adjusted", "verdict"]].sort_index()


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


axes = st.lists(st.sampled_from([*AXES]), min_size=1, unique=True)


@examples(3)
@given(axes, st.sampled_from(["eval_return", "area", "greedy_return"]), st.booleans(), st.data())
def test_neither_the_order_of_axes_nor_the_command_matters(cli, names, column, lower, data):
    question = {"column": column, "lower_is_better": lower}
    question |= {"baseline": "gamma=0.5"} if "gamma" in names else {}
    with scratch():
        asked = write("a", {x: AXES[x] for x in names}, **question)
        other = write("b", {x: AXES[x] for x in data.draw(st.permutations(names))})
        pd.testing.assert_frame_equal(verdicts(asked), verdicts(other, **question))
        assert cli("export", "a", "--to", "latex").code == 0
        assert Path("a/table.tex").read_text() == latex_table(Analysis(asked, Question(**question)))


@examples(2)
@given(axes, st.data())
def test_the_order_of_folders_does_not_matter(names, data):
    first, *others = names
    with scratch():
        for place, value in enumerate(AXES[first]):
            write(str(place), {first: [value], **{x: AXES[x] for x in others}})
        shuffled = ppo_jax.load(*data.draw(st.permutations(["1", "0"])))
        pd.testing.assert_frame_equal(verdicts(shuffled), verdicts(ppo_jax.load("0", "1")))


@examples(3)
@given(axes, st.randoms(), st.sampled_from([str, str.upper, str.title]), st.booleans())
def test_the_order_of_rows_does_not_matter(names, random, spelling, drops_an_axis):
    with scratch():
        results = write_derived_files(Folder(write("a", {x: AXES[x] for x in names}).path))
        table = pd.read_csv("a/runs.csv").eval("mine = eval_return")
        table = table.drop(columns=names[:drops_an_axis]).sample(
            frac=1, random_state=random.randrange(99)
        )
        table.rename(columns=lambda x: x if x == "mine" else spelling(x)).to_csv(
            "a/runs.csv", index=False
        )
        mine = verdicts(ppo_jax.load("a"), column="mine", lower_is_better=False)
        pd.testing.assert_frame_equal(mine, verdicts(results))

        if "env.length" not in names:
            rows = [f"CartPole-v1,{x},{random.uniform(-1e6, 1e6)}" for x in "XxY" for _ in range(3)]
            tables = []
            for order in (rows, random.sample(rows, len(rows))):
                Path("s.csv").write_text("\n".join(["env,method,score", *order]))
                tables.append(verdicts(results, outside="s.csv"))
            pd.testing.assert_frame_equal(*tables)


@examples(2)
@given(st.permutations([0, 0.01, 0.1]), st.permutations(["gamma", "gae_lambda", "c_entropy"]))
def test_tuned_sides_and_importance_follow_no_order(sides, names):
    def compared(path, sides, names):
        axes = {"c_entropy": sides, "gamma": "uniform(0.5,1)", "gae_lambda": [0.5, 0.9]}
        asked = tuned({name: axes[name] for name in names}, searches=3, trials=3)
        results = made_up(asked, path, score)
        return verdicts(results), ppo_jax.importance(results)

    with scratch():
        ours = compared("a", sides, names)
        theirs = compared("b", sorted(sides), sorted(names))
    for one, other in zip(ours, theirs, strict=True):
        pd.testing.assert_frame_equal(one, other)
