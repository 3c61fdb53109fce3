"""What `run --dry-run` prints."""

from collections import Counter

from ppo_jax.config.memory import estimate_bytes, shared_bytes
from ppo_jax.execution.job import Job
from ppo_jax.execution.progress import announce
from ppo_jax.reporting.terminal import counted, print_table


def describe(job: Job) -> None:
    announce(job, "Would train")
    shapes: Counter[tuple[str, int, int, float]] = Counter()
    shared = 0.0
    for block in job.blocks:
        ppo = job.ppo(block.runs[0].config)
        size, shared = estimate_bytes(ppo) + shared_bytes(ppo), max(shared, shared_bytes(ppo))
        for config in (job.configs[run.config] for run in block.runs):
            shapes[config.env, config.total_steps, block.width, size] += 1
    rows = [
        [env, f"{runs:,}", f"{steps:,}", str(width), f"{size / 2**20:,.1f} MiB"]
        for (env, steps, width, size), runs in shapes.items()
    ]
    print_table(["Environment", "Runs", "Steps a run", "Runs a CPU block", "Memory a run"], rows)
    if shared:
        print(f"Up to {shared / 2**20:,.1f} MiB of a run's memory is shared with its whole block.")
    if rounds := job.plans[-1].round:
        most = sum(rounds.most_seeds[config.env] for config in job.plans[-1].configs)
        print(f"That is the first round. All rounds together train at most {counted(most, 'run')}.")
    if for_each := job.plans[-1].for_each:
        fresh = sum(len(trials.fresh_seeds) for trials in for_each.searches)
        print(f"Those are the trials. Their winners then train {counted(fresh, 'run')} more.")
    programs = len(job.first_block_of_each_program())
    print(
        f"{counted(len(job.runs_to_train), 'run')}, {counted(programs, 'compilation')}, "
        f"{counted(job.steps_left(), 'step')}. This was a dry run: nothing was written."
    )
