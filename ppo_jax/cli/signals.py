"""Signals ask training to save and stop. The handlers only set an event."""

import os
import signal
import sys
import threading
from typing import NoReturn

# Slurm warns of the time limit with SIGUSR1 in our scripts; other schedulers use SIGUSR2.
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Interruption:
    def __init__(self) -> None:
        self.event = threading.Event()
        self.number = 0
        for number in (signal.SIGINT, signal.SIGTERM, *WARNINGS):
            signal.signal(number, self._note)

    @property
    def is_warning(self) -> bool:
        return self.number in WARNINGS

    def exit(self) -> NoReturn:
        """Leave without waiting for a compilation, which cannot be interrupted."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(128 + self.number)

    def _note(self, number: int, _: object) -> None:
        self.number = self.number or number
        self.event.set()
