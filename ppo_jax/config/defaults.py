"""What a setting is when the user does not give it."""

from collections.abc import Mapping
from typing import Any

from ppo_jax.config.presets import preset_for
from ppo_jax.errors import InputError
from ppo_jax.settings.declare import Setting
from ppo_jax.settings.values import Value


class Defaults:
    """The defaults and presets of one request. Those that a folder began with outrank today's.

    Attributes:
        used: By scope, for the folder to store. A scope is an environment or a part.
    """

    def __init__(self, preset: str | None, stored: Mapping[str, Mapping[str, Any]]) -> None:
        if str(preset).lower() not in ("auto", "none"):
            raise InputError(f"The preset must be auto or none, not {preset!r}.")
        self._use_presets, self._stored = str(preset).lower() == "auto", stored
        self.used: dict[str, dict[str, Value]] = {}

    def preset(self, env: str, known_as: str) -> dict[str, Value]:
        scope = f"preset:{env}"
        if self._use_presets and scope not in self.used:
            self.used[scope] = dict(self._stored.get(scope, preset_for(known_as)))
        return self.used.get(scope, {})

    def of(self, scope: str, declared: Mapping[str, Setting]) -> dict[str, Value]:
        """A setting that is newer than the stored scope does there what runs did before it."""
        if scope not in self.used:
            stored = self._stored.get(scope)
            self.used[scope] = {
                name: setting.default if stored is None else stored.get(name, earlier(setting))
                for name, setting in declared.items()
            }
        return self.used[scope]


def earlier(setting: Setting) -> Value:
    """What a stored run that lacks the setting did."""
    return setting.default if setting.earlier is None else setting.earlier
