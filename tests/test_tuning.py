import ppo_jax
from ppo_jax.sweeps.planning import make_plan
from tests.helpers import words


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
    assert again.out == outcome.out and again.err.count("Training 0 of") == 3
