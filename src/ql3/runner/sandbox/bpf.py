"""Assembles a list of rules into the classic BPF program that seccomp runs."""

import struct
import sys
from typing import NamedTuple

from ql3.runner.sandbox.syscalls import Architecture

# What a filter may answer (linux/seccomp.h).
ALLOW = 0x7FFF_0000
ASK_SUPERVISOR = 0x7FC0_0000
KILL = 0x8000_0000
_ERRNO = 0x0005_0000

INSTRUCTION = struct.Struct("=HBBI")
"""An operation, the instructions to skip if it is true and if it is false, and an operand."""
LOAD = 0x20
AND = 0x54
JUMP = 0x05
JUMP_IF_EQUAL = 0x15
JUMP_IF_AT_LEAST = 0x35
RETURN = 0x06
_LONGEST_BRANCH = 255

# Offsets in `struct seccomp_data`.
_NUMBER = 0
_ARCHITECTURE = 4
_ARGUMENTS = 16
_ARGUMENT_SIZE = 8
_WORD_SIZE = 4

_ALL_BITS = 0xFFFF_FFFF

Code = list[bytes]


class Condition(NamedTuple):
    """Holds if some bits of one half of an argument have one of some values."""

    argument: int
    values: tuple[int, ...]
    mask: int = _ALL_BITS
    upper_half: bool = False
    """The kernel ignores the upper half of an `int`, so only a pointer's may be tested."""


class Rule(NamedTuple):
    """What to answer to some calls. The first rule whose conditions all hold decides."""

    calls: str
    """Their names, with spaces between. An architecture need not have them all."""
    action: int
    conditions: tuple[Condition, ...] = ()


class _Span(NamedTuple):
    """The code for the calls from one number up to the next span's."""

    first: int
    code: Code


class _Program:
    """Code that grows from its end, since BPF jumps only forward.

    A label is the distance of an instruction from that end.
    """

    def __init__(self) -> None:
        self.code: Code = []
        self._labels: dict[tuple[bytes, ...], int] = {}

    def add_once(self, block: Code) -> int:
        """Return the label of a block, adding it if it is new. Each instruction costs each job."""
        key = tuple(block)
        if key not in self._labels:
            self._labels[key] = self._add(block)
        return self._labels[key]

    def add_branch(self, pivot: int, *, at_least: int, below: int) -> int:
        """Add a choice between two labels, and return its own."""
        at_least = self._within_reach(at_least)
        below = self._within_reach(below)
        here = len(self.code)
        skips = {"if_true": here - at_least, "if_false": here - below}
        return self._add([_instruction(JUMP_IF_AT_LEAST, pivot, **skips)])

    def _within_reach(self, label: int) -> int:
        """Return a label, or that of a jump to it if it may be too far for the next branch."""
        distance = len(self.code) - label
        return label if distance < _LONGEST_BRANCH else self._add([_instruction(JUMP, distance)])

    def _add(self, block: Code) -> int:
        self.code = block + self.code
        return len(self.code)


def fail(error_number: int) -> int:
    """Return the action that skips a call and gives it an error. With 0, it seems to succeed."""
    return _ERRNO | error_number


def assemble(rules: list[Rule], architecture: Architecture, *, unknown_call: int) -> bytes:
    """Return the program. It allows a known call that no rule decides.

    A call by another convention, in which the numbers mean other things, ends the process.
    """
    program = _Program()
    _search(_spans(rules, architecture, unknown_call), program)
    start = [
        _instruction(LOAD, _ARCHITECTURE),
        _instruction(JUMP_IF_EQUAL, architecture.audit_id, if_true=1),
        _instruction(RETURN, KILL),
        _instruction(LOAD, _NUMBER),
    ]
    return b"".join(start + program.code)


def _spans(rules: list[Rule], architecture: Architecture, unknown_call: int) -> list[_Span]:
    """Divide all numbers into runs that are treated alike."""
    rules_by_number: dict[int, list[Rule]] = {}
    for rule in rules:
        for call in rule.calls.split():
            if call in architecture.numbers:
                rules_by_number.setdefault(architecture.numbers[call], []).append(rule)
    known = architecture.known_calls
    edges = {edge for calls in known for edge in (calls.start, calls.stop)}
    edges |= {edge for number in rules_by_number for edge in (number, number + 1)}
    spans: list[_Span] = []
    for number in sorted(edges):
        if any(number in calls for calls in known):
            code = _decide(rules_by_number.get(number, []))
        else:
            code = [_instruction(RETURN, unknown_call)]
        if not spans or spans[-1].code != code:
            spans.append(_Span(first=number, code=code))
    return spans


def _search(spans: list[_Span], program: _Program) -> int:
    """Add the code that finds a call's span by halving, and return its label.

    The kernel runs a new filter for every number, to learn which calls it always allows, so a
    chain of comparisons would slow the start of each job.
    """
    if len(spans) == 1:
        return program.add_once(spans[0].code)
    middle = len(spans) // 2
    above = _search(spans[middle:], program)
    below = _search(spans[:middle], program)
    return program.add_branch(spans[middle].first, at_least=above, below=below)


def _decide(rules: list[Rule]) -> Code:
    """Try the rules of one call in their order."""
    code: Code = []
    for rule in rules:
        block = [_instruction(RETURN, rule.action)]
        for condition in reversed(rule.conditions):
            block = _guard(condition, block)
        code += block
        if not rule.conditions:
            return code
    return [*code, _instruction(RETURN, ALLOW)]


def _guard(condition: Condition, block: Code) -> Code:
    """Run a block if a condition holds, and skip it otherwise."""
    offset = _ARGUMENTS + condition.argument * _ARGUMENT_SIZE
    if condition.upper_half == (sys.byteorder == "little"):
        offset += _WORD_SIZE
    code = [_instruction(LOAD, offset)]
    if condition.mask != _ALL_BITS:
        code.append(_instruction(AND, condition.mask))
    *others, last = condition.values
    for position, value in enumerate(others):
        code.append(_instruction(JUMP_IF_EQUAL, value, if_true=len(others) - position))
    code.append(_instruction(JUMP_IF_EQUAL, last, if_false=len(block)))
    return code + block


def _instruction(operation: int, operand: int, *, if_true: int = 0, if_false: int = 0) -> bytes:
    return INSTRUCTION.pack(operation, if_true, if_false, operand)
