import pytest

import ppo_jax
from ppo_jax.sweeps.planning import make_plan
from ppo_jax.sweeps.tuning import Search
from tests import synthetic
from tests.helpers import sweep, words


@pytest.mark.slow
def test_tune_finds_a_good_setting_checks_it_afresh_and_resumes(cli):
    ranges = "learning_rate=log(1e-6,1e-1)", "c_entropy=0,10"
    command = "tune", "tests.probes:Bandit", *ranges, *words(), "--out", "a", "--seeds", 2
    command += "--trials", 8, "--batch", 4, "--fresh-seeds", 8
    outcome = cli(*command)
    assert outcome.code == 0 and "on 8 fresh seeds" in outcome.out
    (winner,) = make_plan(ppo_jax.Sweep.from_file("a/best.toml")).configs
    fresh = ppo_jax.load("a/confirm")
    assert list(fresh.configs) == [winner.id]
    assert fresh.runs["eval_return"].mean() > 0.9
    assert not {*fresh.runs["seed"]} & {*ppo_jax.load("a").runs["seed"]}

    again = cli(*command)
    assert again.out == outcome.out and again.err.count("Training 0 of") == 5


def tune(cli, *arguments, **settings):
    return cli("tune", "CartPole-v1", *arguments, *words(**settings), "--out", "a", "--seeds", 6)


def test_a_search_in_which_all_diverged_has_no_winner(cli, tmp_path):
    outcome = tune(cli, "learning_rate=log(1e30,1e36)", "--trials", 1)
    assert outcome.code == 1 and "diverged" in outcome.err
    assert not (tmp_path / "a/best.toml").exists()


@pytest.fixture
def search(tmp_path):
    """With made-up scores in place of training."""

    def train(folder, plan):
        folder.add_plans([plan])
        for config in plan.configs:
            new = [
                x for x in plan.seeds[config.env] if (config.id, x) not in folder.contents().runs
            ]
            synthetic.store(folder, config, dict.fromkeys(new, 100 * config.settings["gamma"]))
        return ppo_jax.load(folder.path)

    def find(grid, trials, early_stop=False, **settings):
        winner = Search(sweep(grid, 2, **settings), tmp_path, train).run(trials, 3, 2, early_stop)
        return winner, ppo_jax.load(tmp_path).runs

    return find


def test_trials_that_do_not_fit_are_skipped(search):
    winner, runs = search({"rollout_length": "int(16,128)"}, 7, num_minibatches=32)
    assert "best of 7 trials" in winner.summary
    assert runs["rollout_length"].nunique() == 7 and not (runs["rollout_length"] % 8).any()


@pytest.mark.parametrize("trials", [8, 20])
def test_every_combination_is_tried_once(search, trials):
    winner, runs = search({"gamma": [0.8, 0.9], "c_value": [1, 2], "c_entropy": [0, 1]}, trials)
    assert "best of 8 trials" in winner.summary and len(runs) == 16


@pytest.mark.parametrize("loss", ["a2c", "kl_penalty"])
def test_run_accepts_the_winners_file(search, loss):
    winner, _ = search({"gamma": [0.8, 0.9]}, 2, loss=loss)
    assert make_plan(ppo_jax.Sweep.from_file(winner.file)).configs[0].settings["loss"] == loss


def test_only_the_best_third_gets_all_its_seeds(search):
    winner, runs = search({"gamma": "uniform(0.5,1)"}, 3, early_stop=True)
    seeds = runs.groupby("gamma").size()
    assert seeds.tolist() == [1, 1, 2]
    assert ppo_jax.Sweep.from_file(winner.file).settings["gamma"] == seeds.index[-1]


def test_a_score_that_no_run_would_have_is_refused_before_training(cli, tmp_path):
    outcome = tune(cli, "gamma=0.8,0.9", "--column", "aprox_kl", "--lower-is-better")
    assert outcome.code == 2 and "approx_kl" in outcome.err and not (tmp_path / "a").exists()
