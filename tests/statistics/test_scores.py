"""Any score, several folders, another codebase's scores, and figures for a paper."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

import ppo_jax
from ppo_jax import InputError
from ppo_jax.results.derived import write_derived_files
from ppo_jax.results.folder import Folder
from ppo_jax.statistics import estimates
from ppo_jax.statistics.outside import read_outside
from tests import synthetic

GRID = {"c_entropy": [0.0, 0.1]}
RISE = np.minimum(np.linspace(0, 3, synthetic.POINTS), 1)
THEIRS = [1234.5, 310.25, -2.0]


def apart(settings, seed):
    return 100 + 3000 * settings["c_entropy"] + seed


@pytest.fixture
def results(tmp_path):
    return synthetic.write(tmp_path / "a", GRID, apart)


def test_the_area_and_any_logged_metric_are_scores(results):
    table = ppo_jax.verdicts(results, column="area")
    assert table["mean"].tolist() == approx(np.array([104.5, 404.5]) * RISE.mean())
    assert table["verdict"][1] == "better"
    assert ppo_jax.verdicts(results, column="area", lower_is_better=True)["verdict"][1] == "worse"
    assert ppo_jax.verdicts(results, column="approx_kl")["mean"].tolist() == approx([0.01, 0.01])
    for wrong in ("c_entropy", "steps_to_far", "eval_area"):
        with pytest.raises(InputError):
            ppo_jax.verdicts(results, column=wrong)


def test_a_run_that_never_gets_there_waits_for_the_whole_budget(results, cli):
    table = ppo_jax.verdicts(results, column="steps_to_300")
    assert table["mean"].tolist() == [20_000, 1000 * (np.argmax(400 * RISE >= 300) + 1)]
    assert table["never"].tolist() == [10, 0] and table["verdict"][1] == "better"
    assert "10 never got there" in cli("report", results.path, "--column", "steps_to_300").out


def test_never_is_not_equivalent_and_a_short_budget_is_no_gain(tmp_path):
    results = synthetic.write(tmp_path / "b", {"total_steps": [20_000, 10_000]}, lambda *_: 9.0, 50)
    table = ppo_jax.verdicts(results, column="steps_to_300")
    assert table["mean"].tolist() == [10_000] * 2 and "unresolved" in table["verdict"].tolist()


def test_an_added_column_is_a_score_and_outlives_growth(results, cli):
    path = write_derived_files(Folder(results.path)).path / "runs.csv"
    table = pd.read_csv(path).assign(cost=lambda x: 1.5 + x["seed"] / 8 - 10 * x["c_entropy"])
    table[::-1].to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    assert "beats" in cli("report", results.path, "--column", "cost", "--lower-is-better").out
    synthetic.write(results.path, {"c_entropy": [0.0], "gamma": [0.5]}, apart)
    write_derived_files(Folder(results.path))
    assert pd.read_csv(path)["cost"].tolist() == approx(
        [*table["cost"], *[np.nan] * 10], nan_ok=True
    )

    path.write_bytes(edited := "env,seed,status,co\xfbt\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="was moved to"):
        write_derived_files(Folder(results.path))
    assert [x.read_bytes() for x in results.path.glob("runs-*.csv")] == [edited]


def test_a_column_that_is_added_in_python_is_a_score(results):
    results.runs["twice"] = 2 * results.runs["eval_return"]
    assert ppo_jax.verdicts(results, column="twice")["mean"].tolist() == [209, 809]


def test_folders_join_and_a_run_in_both_counts_once(results, tmp_path, cli):
    synthetic.write(tmp_path / "b", {"c_entropy": [0.0, 1.0]}, apart, 12)
    table = ppo_jax.verdicts(ppo_jax.load(results.path, tmp_path / "b", results.path))
    assert (
        table["done"].tolist() == [12, 10, 12] and table["verdict"].tolist()[1:] == ["better"] * 2
    )
    synthetic.write(tmp_path / "c", {"c_entropy": [0.0]}, lambda *_: 0.0)
    assert "10 runs have other scores" in cli("report", "a", "c", "--out", "both").err
    assert (tmp_path / "both/table.tex").exists() and not (tmp_path / "a/report.html").exists()


@pytest.mark.parametrize(
    "text",
    [
        "environment,method,score\nCartPole-v1,X,1234.5\nCartPole-v1,X,310.25\nCartPole-v1,X,-2",
        "\ufeffOur results;;\r\n;;\r\nEnv;Method;Score\r\ncartpole-v1;X;1.234,5\r\n\r\n"
        "CARTPOLE-V1;x;310,25\r\nCartPole-v1 ; X ;\N{MINUS SIGN}2\r\n;;\r\n",
        'sep=,\nSeed,Score,Algorithm,Task,\n1,"1,234.5",X,CartPole-v1,\n2,310.25,X,CartPole-v1,\n'
        "3,-2e0,X,CartPole-v1,",
        "env\tmethod\teval_return\tscore\rCartPole-v1\tX\t1\xa0234,5\t0\rCartPole-v1\tX\t310,250\t0\r"
        "CartPole-v1\tX\t-2\t0",
    ],
)
def test_a_file_as_people_save_it_means_the_same(text, tmp_path):
    (tmp_path / "s.csv").write_bytes(text.encode())
    table = read_outside(tmp_path / "s.csv", "eval_return", ["CartPole-v1"])
    assert table.to_numpy().tolist() == [["CartPole-v1", "X", score] for score in THEIRS]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("CartPole-v1,X,310,25", "decimal comma"),
        ('CartPole-v1,X,"1,234"', "1.234 or 1234"),
        ("CartPole-v1,X,490 \N{PLUS-MINUS SIGN} 6", "not one finite number"),
        ("CartPole-v1,X,1e999", "not one finite number"),
        ("CartPole-v1,X,1\nCartPole-v1,X,", "row 3 has no score"),
        ("CartPole-v1,X,1\n,X,2", "row 3 has no env"),
        ("CartPole,X,1", "Did you mean CartPole-v1"),
        ("CartPole-v1,X,1,7\nCartPole-v1,X,2,7", "repeats the seed"),
        ("CartPole-v1,X,1,mean", "no means"),
        ("CartPole-v1,X,1,1000\nCartPole-v1,X,2,2000", "no learning curves"),
        ("CartPole-v1,X,12,5,", "needs quotes"),
    ],
)
def test_an_unclear_file_gets_its_cause(rows, said, results, cli, tmp_path):
    more = {"repeats the seed": ",seed", "no means": ",seed", "no learning curves": ",Step"}
    more["needs quotes"] = ",notes"
    (tmp_path / "s.csv").write_text(f"env,method,score{more.get(said, '')}\n{rows}")
    outcome = cli("report", "a", "--with", "s.csv")
    assert outcome.code == 2 and said in outcome.err


def test_outside_scores_are_tested_unpaired(results, tmp_path, cli):
    theirs = 108 + np.arange(10.0) ** 1.2
    rows = [f"CartPole-v1,=<b>X,{score},{seed}" for seed, score in enumerate(theirs)]
    (path := tmp_path / "s.csv").write_text("\n".join(["env,method,score,seed", *rows]))
    row = ppo_jax.verdicts(results, outside=path).iloc[2]
    welch = stats.ttest_ind(theirs, 100 + np.arange(10), equal_var=False).pvalue
    assert row["note"] == "unpaired" and row["p_adjusted"] == approx(welch / 0.7)  # a first look
    against_theirs = ppo_jax.verdicts(results, {"method": "=<b>X"}, outside=path)
    assert against_theirs["verdict"].tolist() == ["worse", "better", "baseline"]
    assert cli("report", "a", "--with", path).code == 0
    assert "<b>X" not in (results.path / "report.html").read_text()
    alone = synthetic.write(tmp_path / "b", {}, lambda _, seed: 50.0 + seed)
    assert ppo_jax.verdicts(alone, outside=path)["verdict"].tolist() == ["baseline", "better"]


def test_aggregates_are_those_of_their_definitions():
    by_env = [np.array([0.0, 0.5, 2.5]), np.array([0.2, 0.4]), np.array([0.9, 0.9])]
    assert estimates.median_of_means(by_env).value == approx(0.9)
    assert estimates.mean_of_means(by_env).value == approx(2.2 / 3)
    assert estimates.optimality_gap(by_env).value == approx((0.5 + 0.7 + 0.1) / 3)
    assert estimates.share_above(by_env, np.array([0.3, 1]))[0] == approx([13 / 18, 1 / 9])


def test_a_figure_goes_into_the_users_axes_with_their_words(tmp_path):
    grid, envs = {"c_entropy": [0.0, 0.1, 1.0]}, ["CartPole-v1", "Acrobot-v1"]
    results, figure = synthetic.write(tmp_path, grid, apart, envs=envs), Figure()
    left, right = figure.subplots(1, 2)
    options = {"where": {"env": envs[0], "c_entropy": [0, 1]}, "labels": {"c_entropy=0": "none"}}
    assert ppo_jax.plots.learning(results, ax=left, smooth=3, **options) is figure
    assert [x.get_text() for x in left.get_legend().get_texts()] == [
        "none",
        "1 \N{BLACK UP-POINTING TRIANGLE}",
    ]
    assert len({(line.get_linestyle(), line.get_marker()) for line in left.lines}) == 2
    expected = 104.5 * np.array([RISE[0], *np.convolve(RISE, np.ones(3) / 3, "valid"), RISE[-1]])
    assert np.array(left.lines[0].get_ydata()) == approx(expected)
    assert "10 seeds" in left.texts[0].get_text() and "95%" in left.texts[0].get_text()
    with pytest.raises(InputError, match="2 matplotlib Axes"):
        ppo_jax.plots.scores(results, ax=right)
    with pytest.raises(InputError, match="Did you mean smooth"):
        ppo_jax.plots.learning(results, smoth=3)
    assert ppo_jax.plots.aggregate(results, width=3.25).get_figwidth() == 3.25
    profile = ppo_jax.plots.profile(results, dict.fromkeys(envs, (0, 1000))).axes[0]
    assert (
        np.interp(0.3, *profile.lines[0].get_data()) == 0
        and np.interp(0.3, *profile.lines[1].get_data()) == 1
    )
