"""Heartbeats, by which `status` tells a running run from an abandoned one. Never used as locks."""

import json
import os
import socket
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from ppo_jax.results.files import write_text
from ppo_jax.results.folder import Folder
from ppo_jax.results.plans import RunId

BEAT_SECONDS = 10
SILENT_FOR_SECONDS = 90  # network file systems may show a file a minute late


class Heartbeat:
    """Says which runs this process is training."""

    def __init__(self, folder: Folder) -> None:
        self._who = {"host": socket.gethostname(), "pid": os.getpid()}
        self._path = folder.path / "activity" / "{host}-{pid}.json".format(**self._who)
        self._last, self._rate = -float("inf"), 0.0

    def beat(self, runs: Iterable[RunId], rate: float) -> None:
        """`rate` is in steps a second."""
        if time.monotonic() - self._last > BEAT_SECONDS or (rate and not self._rate):
            beat = {**self._who, "at": time.time(), "runs": [*runs], "rate": rate}
            write_text(self._path, json.dumps(beat))
            self._last, self._rate = time.monotonic(), rate

    def end(self) -> None:
        with suppress(OSError):  # a stale one is ignored in time
            self._path.unlink()


def running_runs(folder: Folder) -> tuple[set[RunId], float]:
    """Also gives the steps a second of all the processes together."""
    running: set[RunId] = set()
    rate = 0.0
    for path in folder.path.glob("activity/[!.]*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            beat = json.loads(path.read_bytes())
            is_dead = beat["host"] == socket.gethostname() and not psutil.pid_exists(beat["pid"])
            if not is_dead and time.time() - beat["at"] < SILENT_FOR_SECONDS:
                running.update(RunId(*run) for run in beat["runs"])
                rate += beat.get("rate", 0)
    return running, rate
