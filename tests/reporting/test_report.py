import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx

import ppo_jax
from ppo_jax.reporting import wording
from ppo_jax.reporting.cautions import cautions
from ppo_jax.reporting.latex import latex_table
from ppo_jax.statistics.analysis import Analysis
from ppo_jax.statistics.training_curves import TrainingCurves
from tests import synthetic

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
GRID = {"c_entropy": [0.1, 0.0, 0.01, 1.0]}


def noisy(means):
    random = np.random.default_rng(0)
    return lambda settings, seed: means[settings["c_entropy"]] + random.normal(0, 5)


def warnings_of(results):
    return " ".join(cautions(Analysis(results), TrainingCurves(results)))


def text_of(path):
    page = re.sub(r"<style>.*</style>|<[^>]*>", " ", path.read_text(), flags=re.DOTALL)
    return html.unescape(page)


def test_the_answer_to_an_ablation(tmp_path, cli):
    results = synthetic.write(
        tmp_path / "a", GRID, noisy({0: 200, 0.01: 300, 0.1: 299, 1: 100}), 50
    )
    analysis = Analysis(results)
    assert analysis.table["verdict"].tolist() == ["baseline", "better", "better", "worse"]
    assert {group.label for group in analysis.best["CartPole-v1"]} == {
        "c_entropy=0.01",
        "c_entropy=0.1",
    }
    assert ppo_jax.verdicts(results, "c_entropy=.01")["verdict"][2] == "equivalent"
    assert ppo_jax.verdicts(results, column="greedy_return")["verdict"][3] == "better"

    outcome = cli("report", "a")
    assert outcome.code == 0 and "beats c_entropy=0 on CartPole-v1" in outcome.out
    page = (tmp_path / "a/report.html").read_text()
    assert page.index("beats") < page.index("<img") and "ppo-jax run &lt;x&gt;" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert len(list(tmp_path.glob("a/figures/*.pdf"))) == page.count("<img") == 7
    for option in (["--baseline", "c_entropy=7"], ["--column", "return"], ["--margin", "-1"]):
        assert cli("report", "a", *option).code == 2


def test_diverged_runs_score_no_better_than_random_and_unfinished_ones_leave_in_pairs(tmp_path):
    def score(settings, seed):
        special = {(0.1, 0): "diverged", (0.1, 1): "unfinished", (0, 1): 10_000}
        return special.get((settings["c_entropy"], seed), 100)

    results = synthetic.write(tmp_path, {"c_entropy": [0.0, 0.1]}, score, seeds=4)
    analysis = Analysis(results)
    row = ppo_jax.verdicts(results).iloc[1]
    assert row["mean"] == approx((200 + synthetic.RANDOM_RETURN) / 3)
    assert row["difference"] == approx((synthetic.RANDOM_RETURN - 100) / 3)
    assert wording.settings_table(analysis)["Runs"][1] == "2 + 1 diverged + 1 unfinished"
    assert "1 of 8 runs diverged" in warnings_of(results)
    last = TrainingCurves(results).of(analysis.groups[1], "episode_return")[1][:, -1]
    np.testing.assert_array_equal(last, [synthetic.RANDOM_RETURN, np.nan, 100, 100])


def test_warnings(tmp_path):
    rising = synthetic.write(tmp_path / "a", GRID, noisy({0: 50, 0.01: 100, 0.1: 200, 1: 300}), 5)
    for text in ("1, is at the edge", "Too few seeds", "20 of 20 runs collapsed"):
        assert text in warnings_of(rising)
    solved = synthetic.write(tmp_path / "b", GRID, lambda settings, seed: 500.0)
    assert warnings_of(solved).startswith("CartPole-v1: 4 settings are at the ceiling")
    assert "collapsed" not in warnings_of(solved)
    topped = synthetic.write(tmp_path / "c", GRID, noisy({0: 50, 0.01: 100, 0.1: 200, 1: 500}))
    assert "edge" not in warnings_of(topped)


def test_crossed_settings_meet_the_baseline_at_their_own_other_values(tmp_path):
    grid = {"c_entropy": [0.0, 0.1], "learning_rate": [0.1, 0.2]}
    results = synthetic.write(
        tmp_path, grid, lambda x, seed: 1000 * x["learning_rate"] + seed % 10, 50
    )
    assert Analysis(results).table["verdict"].tolist() == ["baseline"] * 2 + ["equivalent"] * 2
    whole = ppo_jax.verdicts(results, "c_entropy=0, learning-rate=0.1")
    assert whole["verdict"].tolist() == ["baseline", "better", "equivalent", "better"]
    image = ppo_jax.plots.heat_map(results).axes[0].images[0]
    assert image.get_array().tolist() == [[104.5, 104.5], [204.5, 204.5]]


def test_environments_are_pooled_by_their_anchors_and_share_one_error(tmp_path):
    ends = {"CartPole-v1": (22.1, 500), "Acrobot-v1": (-499, -80), "my.py:Own": (0, 1e6)}

    def score(settings, seed):
        return ends[settings["env"]][settings["c_entropy"] > 0]

    analysis = Analysis(synthetic.write(tmp_path, {"c_entropy": [0.0, 0.1]}, score, 4, ends))
    assert [estimate.value for estimate in analysis.across_envs["iqm"]] == approx([0, 1])
    assert analysis.across_envs["improvement"][1].value == 1
    assert analysis.table["p_adjusted"][1] == approx(3 * 2 / 4**4 / 0.7)  # a first look


@pytest.mark.parametrize(
    ("grid", "seeds", "score", "said"),
    [
        ({}, 3, lambda settings, seed: 9.0 + seed, "No setting was swept"),
        (GRID, 1, lambda settings, seed: 9.0, "One seed cannot show"),
        (GRID, 3, lambda settings, seed: "unfinished", "No run has finished"),
        ({"loss": ["a2c", "clipped"]}, 3, lambda settings, seed: "diverged", "has ended diverged"),
    ],
)
def test_odd_folders_get_a_plain_report(grid, seeds, score, said, tmp_path):
    text = text_of(ppo_jax.report(synthetic.write(tmp_path, grid, score, seeds)))
    assert said in text and not re.search(r"\b(nan|inf|None)\b", text)


def test_users_text_stays_text(tmp_path, cli):
    names = ["=1+1", r"<script>$\bad_{$&%", "\x1b[2J"]
    folder = tmp_path / "<b>"
    results = synthetic.write(folder, {"loss": names}, lambda x, seed: 1.0, 2, ["@<i>.py:$_$"])
    page = ppo_jax.report(results).read_text()
    assert not re.search("<script>|<i>|<h1><b>", page) and "&lt;script&gt;" in page
    assert r"\textless{}script\textgreater{}\$\textbackslash{}bad\_\{\$\&\%" in latex_table(
        Analysis(results)
    )
    assert "\x1b" not in cli("report", folder).out and cli("export", folder).code == 0
    assert pd.read_csv(folder / "curves.csv").loc[0, ["env", "loss"]].tolist() == [
        "'@<i>.py:$_$",
        "'=1+1",
    ]
    assert "<script>" not in results._repr_html_() and "<table" in results._repr_html_()
    assert "/" not in results.config(0).name(["loss"])


def test_latex_has_minus_signs_in_numbers_alone(tmp_path):
    results = synthetic.write(tmp_path, {"c_entropy": [1e-5, 1.0]}, lambda x, seed: -5.0, 3)
    assert r"1e-05 & 3 & $-$5.00 [$-$5.00, $-$5.00]" in latex_table(Analysis(results))


def test_plots_are_figures_with_a_place_for_zero(tmp_path):
    results = synthetic.write(tmp_path, GRID, noisy(dict.fromkeys([0, 0.01, 0.1, 1], 9)))
    panel = ppo_jax.plots.scores(results).axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["0", "0.01", "0.1", "1"]
    assert panel.get_xticks()[1:].tolist() == [-2, -1, 0]
    assert len(panel.lines[0].get_xdata()) == 40
    figure = ppo_jax.plots.entropy(results)
    assert isinstance(figure, Figure) and figure._repr_png_().startswith(b"\x89PNG")


def test_confirm_trains_fresh_seeds_and_never_pools_them(trained, tmp_path, cli):
    folder = shutil.copytree(trained.path, tmp_path / "a")
    outcome = cli("confirm", folder, "--seeds", 3, "--no-report")
    assert outcome.out.startswith("CartPole-v1, on 3 fresh seeds: c_entropy=0.01 differs from")
    fresh = ppo_jax.load(folder / "confirm").runs
    assert len(fresh) == 6 and fresh["seed"].min() == 2**31
    assert not {*fresh["entropy_nats"]} & {*trained.runs["entropy_nats"]}
    pd.testing.assert_frame_equal(ppo_jax.load(folder).runs, trained.runs)


def test_a_report_from_before_the_record_of_our_files_is_replaced(trained, cli, tmp_path):
    folder = shutil.copytree(trained.path, tmp_path / "a")
    cli("report", "a")
    shutil.rmtree(folder / ".ppo_jax-written")
    assert cli("report", "a", "--column", "train_return").code == 0
    assert not [*folder.rglob("*.ppo_jax.*")]


def test_labels_reach_the_table_and_the_interval_the_figures(trained, cli, tmp_path):
    (tmp_path / "labels.toml").write_text(
        "c_entropy = '$\\beta$'\n'c_entropy=0' = 'none'\n"
        "area = '$\\textsc{a}$'\nCartPole-v1 = 'Cart pole'\neval_return = '$G$'"
    )
    outcome = cli(
        "report", trained.path, "--out", "a", "--labels", "labels.toml", "--interval", "se"
    )
    table = (tmp_path / "a/table.tex").read_text()
    assert outcome.code == 0 and "{}$\\beta$ & Runs & $G$ [95\\% t]" in table
    assert "{}none & 3" in table and "Cart pole" in table and "{}0.01 & 3" in table
    assert "standard errors" in ppo_jax.plots.learning(trained, interval="se").get_supxlabel()
    assert "interval must be" in cli("report", trained.path, "--interval", "iqr").err


def test_the_return_at_a_step_is_that_of_the_curve(tmp_path):
    results = synthetic.write(tmp_path, {"gamma": [0.9, 0.99]}, lambda x, seed: 100 * x["gamma"], 3)
    points = results.curves().query("step == 7000").groupby("gamma")["episode_return"].mean()
    table = ppo_jax.verdicts(results, column="return_at_7.5k")
    assert table["mean"].tolist() == pytest.approx(points.tolist())
    for column, message in [("return_at_21k", "after the end"), ("return_at_10", "too early")]:
        with pytest.raises(ppo_jax.InputError, match=message):
            ppo_jax.verdicts(results, column=column)


def test_each_run_has_its_training_time(trained, cli, tmp_path):
    shutil.copytree(trained.path, "a")
    assert cli("export", "a", "--to", "times").code == 0
    times = pd.read_csv("a/times.csv")
    assert {"seed", "c_entropy"} < {*times} and (times["train_seconds"] > 0).sum() == 6
    mean = ppo_jax.verdicts(trained, column="train_seconds")["mean"].mean()
    assert mean == pytest.approx(times["train_seconds"].mean())
