"""Reads a program that was compiled for a GPU, and lists the kernels that it launches.

Traffic is every byte that a kernel reads or writes, as if there were no cache. A loop whose length
only the data can tell counts once, and is listed as a wait for the host.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

INSTRUCTION = re.compile(
    r" +(?:ROOT )?%(?P<name>\S+) = (?P<type>.+?) (?P<opcode>[a-z][a-z-]*)"
    r"\((?P<operands>[^)]*)\)(?P<rest>.*)"
)
ARRAY = re.compile(r"\b(?:pred|[a-z]+(?P<bits>\d+))\[(?P<sides>[\d,]*)\]")
ONLY_NAMES = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier")
READ_A_PART = ("slice", "dynamic-slice", "gather")
WRITE_A_PART = {"dynamic-update-slice": 1, "scatter": 2}  # the operand that holds the part


@dataclass(frozen=True)
class Instruction:
    name: str
    type: str
    opcode: str
    operands: tuple[str, ...]
    rest: str

    @property
    def bytes(self) -> int:
        return sum(
            math.prod(map(int, re.findall(r"\d+", x["sides"]))) * int(x["bits"] or 8) // 8
            for x in ARRAY.finditer(self.type)
        )

    def called(self, *roles: str) -> str | None:
        found = re.search(rf"\b(?:{'|'.join(roles)})=%([^\s,]+)", self.rest)
        return found and found[1]


Computation = dict[str, Instruction]


@dataclass(frozen=True)
class Kernel:
    instruction: Instruction
    loops: tuple[str, ...]  # that it stands in
    launches: int
    bytes: int  # over all its launches


class Program:
    def __init__(self, text: str) -> None:
        self.computations: dict[str, Computation] = {}
        for entry, name, body in re.findall(
            r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S
        ):
            found = map(_instruction, filter(None, map(INSTRUCTION.match, body.splitlines())))
            self.computations["" if entry else name] = {x.name: x for x in found}
        self.waits: list[Instruction] = []
        self.kernels = list(self._walk("", (), 1))

    @property
    def launches(self) -> int:
        return sum(kernel.launches for kernel in self.kernels)

    @property
    def bytes(self) -> int:
        return sum(kernel.bytes for kernel in self.kernels)

    def _walk(self, name: str, loops: tuple[str, ...], times: int) -> Iterator[Kernel]:
        computation = self.computations[name]
        for x in computation.values():
            length = re.search(r'known_trip_count":\{"n":"(\d+)', x.rest)
            if x.opcode == "conditional" or (x.opcode == "while" and not length):
                self.waits.append(x)
            if x.opcode in ("while", "call"):
                turns = int(length[1]) if length else 1
                yield from self._walk(x.called("body", "to_apply"), (*loops, x.name), times * turns)
            elif x.opcode not in ONLY_NAMES and not x.opcode.endswith("-done"):
                yield Kernel(x, loops, times, times * self._traffic(x, computation))

    def _traffic(self, kernel: Instruction, around: Computation) -> int:
        if inside := self.computations.get(kernel.called("calls")):
            steps, inputs = inside, [x for x in inside.values() if x.opcode == "parameter"]
            kernel = [*inside.values()][-1]  # the type of an asynchronous one lists inputs too
        else:
            inputs = [around[name] for name in kernel.operands]
            steps = {x.name: x for x in (*inputs, kernel)}
        left_in_place = sum(
            x.bytes - steps[x.operands[WRITE_A_PART[x.opcode]]].bytes
            for x in steps.values()
            if x.opcode in WRITE_A_PART and x not in inputs
        )
        return max(kernel.bytes - left_in_place, 0) + sum(_bytes_read(x, steps) for x in inputs)


def _instruction(found: re.Match[str]) -> Instruction:
    operands = tuple(re.findall(r"%([^\s,]+)", found["operands"]))
    return Instruction(**found.groupdict() | {"operands": operands})


def _bytes_read(array: Instruction, steps: Computation) -> int:
    def by(user: Instruction) -> int:
        if user.opcode == "bitcast":
            return _bytes_read(user, steps)
        if user.operands[0] == array.name and user.opcode in (*READ_A_PART, *WRITE_A_PART):
            return user.bytes if user.opcode in READ_A_PART else 0
        return array.bytes

    users = [x for x in steps.values() if array.name in x.operands]
    return min(sum(map(by, users)), array.bytes) if users else array.bytes
