"""The commands that list what there is."""

from typing import Annotated

from typer import Argument, Option

from ppo_jax.cli.options import load_jax
from ppo_jax.reporting.terminal import print_table

Env = Annotated[str | None, Argument(help="Show this environment's own settings and preset.")]


def envs(suite: Annotated[str | None, Argument(help="List this suite's tasks.")] = None) -> None:
    """List the environments."""
    load_jax()
    from ppo_jax.envs.suites import SUITES, task_names

    if suite:
        return print(*task_names(suite.strip("/").lower()), sep="\n")
    from ppo_jax.config.presets import presets
    from ppo_jax.envs.actions import Choices, actions_for
    from ppo_jax.envs.catalog import constructor_of, env_names
    from ppo_jax.envs.facts import FACTS, Facts

    rows = []
    for name in env_names():
        facts, spaces = FACTS.get(name, Facts()), ["", ""]
        if not facts.downloads:
            env = constructor_of(name)()
            actions = actions_for(env.action_space(env.default_params))
            kind = f"{actions.dimensions} continuous"
            if isinstance(actions, Choices):
                kind = f"{actions.options} discrete"
            shape = env.observation_space(env.default_params).shape
            spaces = [kind, "x".join(map(str, shape)) or "an index"]
        limit = "cuts off" if facts.bootstrap_timeouts else "ends it"
        rows.append([name, *spaces, limit, "yes" if name in presets() else "", facts.note])
    print_table(["Environment", "Actions", "Observation", "Time limit", "Preset", "Note"], rows)
    print(f"`ppo-jax envs SUITE` lists the tasks of {', '.join(SUITES)}.")


def settings(
    env: Env = None,
    markdown: Annotated[bool, Option("--markdown", help="As the table of the manual.")] = False,
) -> None:
    """List the settings, with defaults and meanings."""
    load_jax()
    from ppo_jax.config.ppo import PPO
    from ppo_jax.config.resolver import Resolver
    from ppo_jax.config.usage import built_in_settings
    from ppo_jax.settings.values import show
    from ppo_jax.sweeps.transfer import SETTING

    resolver = Resolver(PPO.settings())
    resolved = resolver.resolve(env, {}) if env else None
    values = {**resolved.settings, **resolved.env_defaults} if resolved else {}
    rows = []
    for setting, choices in built_in_settings(resolver.core | {SETTING.name: SETTING}):
        name = setting.name
        part = resolver.core.get(name.partition(".")[0], setting)
        is_common = part.name == name or len(choices) == len(part.choices or ()) > 1
        only = "" if is_common else f" For {part.name}={' or '.join(choices)}."
        is_in_use = not choices or show(values.get(part.name)) in choices
        value = values.get(name, setting.default) if is_in_use else setting.default
        rows.append([name, show(value), setting.allowed, setting.help + only])
    of_the_env = {name: value for name, value in values.items() if name.startswith("env.")}
    rows += [[name, show(value), "", "Of the environment."] for name, value in of_the_env.items()]
    columns = ["Setting", "Default", "Allowed", "Meaning"]
    if markdown:
        rows = [[f"`{name}`", f"`{default}`", *rest] for name, default, *rest in rows]
        print(*(f"| {' | '.join(row)} |" for row in (columns, ["---"] * 4, *rows)), sep="\n")
    else:
        print_table(columns, rows)
