"""Where each thing lives in a results folder. docs/format.md describes the format."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ppo_jax.errors import DamagedFile, InputError
from ppo_jax.format_1.data import upgrade_plan
from ppo_jax.results.blocks import CURVES, Block, BlockRecord
from ppo_jax.results.copies import read_copy, write_copy
from ppo_jax.results.files import (
    DIGEST,
    PARTIAL,
    SEALED,
    changing,
    read_sealed,
    remove,
    write_sealed,
    write_text,
)
from ppo_jax.results.plans import Plan, RunId
from ppo_jax.results.questions import Question
from ppo_jax.results.starts import write_policies
from ppo_jax.usercode.sources import Code

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 2
MARKER = ".ppo_jax"  # written first, so that a folder is known to be ours before it has a plan
CHECKPOINTS_KEPT = 2  # the older one stands in if the newer one is damaged
ABANDONED_AFTER_SECONDS = 3600
UPDATES = "[0-9]" * 10


class StoredRun(NamedTuple):
    """Where a run is stored: row `row` of the block at `path`."""

    path: Path
    record: BlockRecord
    row: int

    @property
    def outcome(self) -> dict[str, Any]:
        return self.record.outcomes[self.row]


@dataclass
class Contents:
    """The furthest intact record of each run that has started."""

    runs: dict[RunId, StoredRun] = field(default_factory=dict)
    damage: dict[Path, str] = field(default_factory=dict)
    disagreements: int = 0  # runs that have other scores in another of the joined folders

    def status(self, run: RunId) -> str:
        return self.runs[run].outcome["status"] if run in self.runs else "unfinished"


class History(NamedTuple):
    """What a folder was asked for."""

    plans: list[Plan]  # oldest first, and each set of runs once
    question: Question  # the latest
    last_asked: str  # as a plan's `created`
    for_each: str = ""  # the id of the latest ForEach

    @property
    def current_plans(self) -> list[Plan]:
        """Without those of a ForEach that a later one has replaced."""
        return [x for x in self.plans if not x.for_each or x.for_each.id == self.for_each]


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def at(cls, path: PathLike) -> Folder:
        return cls(Path(path).expanduser())

    @property
    def confirmation(self) -> Folder:
        """The fresh-seed runs, which are kept apart from those that chose the winner."""
        return Folder(self.path / "confirm")

    @property
    def starts(self) -> Path:
        return self.path / "starts"

    def has_plans(self) -> bool:
        return any(self.path.glob(f"plans/{SEALED}"))

    def check_usable(self) -> None:
        """Refuse a path where writing could harm something else."""
        if any(path.is_file() for path in (self.path, *self.path.parents)):
            raise InputError(f"{self.path} cannot be a folder: a file is in the way.")
        # Listed first: a shard that starts beside us writes the marker before anything else.
        occupied = any(self.path.glob("[!.]*"))
        if occupied and not (
            (self.path / MARKER).exists() or self.has_plans() or self.finished_files()
        ):
            raise InputError(
                f"{self.path} holds other files and is not a results folder. Choose a new --out."
            )

    def check_has_plans(self) -> None:
        if not self.has_plans():
            raise InputError(f"{self.path} is not a results folder: it has no plans.")

    def plans(self) -> list[Plan]:
        self.check_has_plans()
        return self.history().plans

    def history(self) -> History:
        """Empty for a folder that has no plans yet."""
        first: dict[str, Plan] = {}
        question, last_asked, for_each = Question(), "", ""
        # The same runs are stored again when they are asked for with another question.
        for plan in self._read_plans() if self.has_plans() else []:
            first.setdefault(plan.id, plan)
            question, last_asked = plan.question or question, plan.created
            if plan.for_each and not plan.for_each.has_winners:
                for_each = plan.for_each.id
        return History(list(first.values()), question, last_asked, for_each)

    def _read_plans(self) -> list[Plan]:
        version = 0
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):  # it is derived
            version = int(json.loads((self.path / "manifest.json").read_bytes())["format_version"])
        self._check_version(version)
        plans = []
        for path in sorted(self.path.glob(f"plans/{SEALED}")):
            try:
                stored = read_sealed(path)
            except DamagedFile as error:
                raise DamagedFile(
                    f"{error} Delete it and repeat the command that made it; "
                    "finished runs are kept."
                ) from None
            self._check_version(stored["format_version"])
            plans.append(Plan.from_json(upgrade_plan(stored)))
        return sorted(plans, key=lambda plan: plan.created)

    def mark(self) -> None:
        write_text(self.path / MARKER, "A results folder of ppo_jax.\n")

    def add_plans(self, plans: Iterable[Plan]) -> None:
        history = self.history()
        stored = {plan.id for plan in history.plans}
        if not stored:
            self.mark()
        for plan in plans:
            for code in (code for code in plan.copies.values() if isinstance(code, Code)):
                write_copy(self.path / "code", code)
            for name, policies in plan.policies.items():
                write_policies(self.starts, name, policies)
            asks_anew = plan.question not in (None, history.question)
            asks_anew |= bool(plan.for_each and plan.for_each.id != history.for_each)
            if plan.id not in stored or (asks_anew and plan.created > history.last_asked):
                write_sealed(
                    self.path / "plans", {"format_version": FORMAT_VERSION, **plan.to_json()}
                )

    def searches(self) -> list[Path]:
        """The record of each search of `tune` that has not ended, oldest first."""
        return sorted(self.path.glob(f"searches/{SEALED}"), key=lambda path: path.stat().st_mtime)

    def code(self, digest: str) -> Code | None:
        return read_copy(self.path / "code", digest)

    def layout(self, hardware: str) -> list[Block]:
        """The blocks that were laid out for this hardware, latest first."""
        layouts = []
        for path in self.path.glob(f"layouts/{SEALED}"):
            with suppress(DamagedFile):  # its runs are simply laid out again
                layouts.append(read_sealed(path))
        layouts.sort(key=lambda layout: -layout["created"])
        return [
            Block.from_json(block)
            for layout in layouts
            if layout["hardware"] == hardware
            for block in layout["blocks"]
        ]

    def add_layout(self, blocks: Iterable[Block], hardware: str, reason: str) -> None:
        layout = {"created": time.time(), "hardware": hardware, "reason": reason}
        write_sealed(self.path / "layouts", {**layout, "blocks": [b.to_json() for b in blocks]})

    def save_finished(self, record: BlockRecord) -> None:
        path = self.path / "blocks" / f"{record.block.id}.npz"
        if not path.exists():  # another process may have trained it too
            record.write(path)
        self.drop_checkpoints(record.block)

    def save_checkpoint(self, record: BlockRecord) -> None:
        record.write(self.path / "checkpoints" / f"{record.block.id}-{record.updates:010}.npz")
        self.drop_checkpoints(record.block, keep=CHECKPOINTS_KEPT)

    def checkpoints(self, block: Block) -> list[Path]:
        """Latest first."""
        return sorted(self.path.glob(f"checkpoints/{block.id}-{UPDATES}.npz"), reverse=True)

    def drop_checkpoints(self, block: Block, keep: int = 0) -> None:
        for path in self.checkpoints(block)[keep:]:
            remove(path)

    def tidy(self, damaged: Iterable[Path]) -> None:
        """Set damaged files aside, and remove what killed writers left half written."""
        for path in damaged:
            with changing(path), suppress(FileNotFoundError):
                path.replace(path.with_suffix(".damaged"))
        for path in self.path.rglob(PARTIAL):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    path.unlink()

    def finished_files(self) -> list[Path]:
        return sorted(self.path.glob(f"blocks/{DIGEST}.npz"))

    def contents(self, verify: tuple[str, ...] = ()) -> Contents:
        """Read every block's header, and check the arrays that start with one of `verify`."""
        contents = Contents()
        # Checkpoints come first: one that vanishes meanwhile has become a finished block.
        checkpoints = self._read(
            self.path.glob(f"checkpoints/{DIGEST}-{UPDATES}.npz"), verify, contents
        )
        finished = self._read(self.finished_files(), verify, contents)
        # If two processes trained the same run, the first to finish holds, so no score changes.
        finished.sort(key=lambda item: item[1].saved)
        checkpoints.sort(key=lambda item: (-item[1].updates, item[1].block.width, item[0]))
        for path, record in finished + checkpoints:
            for row, run in enumerate(record.block.runs):
                contents.runs.setdefault(run, StoredRun(path, record, row))
        return contents

    @staticmethod
    def _read(
        paths: Iterable[Path], verify: tuple[str, ...], contents: Contents
    ) -> list[tuple[Path, BlockRecord]]:
        records = []
        for path in paths:
            try:
                records.append((path, replace(BlockRecord.read(path, verify), arrays={})))
            except FileNotFoundError:
                continue
            except DamagedFile as error:
                contents.damage[path] = str(error)
        return records

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {version}, and this ppo_jax reads up to "
                f"format {FORMAT_VERSION}. Upgrade ppo_jax."
            )


def joined_contents(paths: Iterable[Path]) -> Contents:
    """A run that several folders hold counts once, from the first in which it has ended."""
    contents, *others = (Folder(path).contents(verify=(CURVES,)) for path in paths)
    for other in others:
        contents.damage |= other.damage
        for run, stored in other.runs.items():
            if contents.status(run) == "unfinished":
                contents.runs[run] = stored
            elif other.status(run) != "unfinished":
                scores = {x.outcome.get("eval_return") for x in (stored, contents.runs[run])}
                contents.disagreements += len(scores) > 1
    return contents
