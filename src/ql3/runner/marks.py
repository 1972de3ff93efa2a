"""Marks: numbers that show which job a process comes from, whatever its group or session.

A mark is the soft limit on file locks. Every child inherits that, even through `exec` with an empty
environment, and Linux has not enforced it since 2.4.25. It takes no privilege to set or to read.
"""

import itertools
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

RLIMIT_LOCKS = 10
"""Python has no name for it. The number is the same on every architecture."""

_MARKS_PER_JOB = 256
_LOWEST = 1 << 24
"""Nobody would set a real limit this high."""
_BLOCKS = (sys.maxsize - _LOWEST) // _MARKS_PER_JOB
_LINE_IN_PROC = b"Max file locks"

# Counting keeps one supervisor's jobs apart, and a random start keeps them from another's.
_blocks = itertools.count(int.from_bytes(os.urandom(8)))


def new() -> int:
    """Return the mark for a new job."""
    return _LOWEST + next(_blocks) % _BLOCKS * _MARKS_PER_JOB


def of_job(mark: int | None) -> range:
    """Return a job's mark and those that follow it, which are for parts of that job."""
    return range(0) if mark is None else range(mark, mark + _MARKS_PER_JOB)


def is_mark(value: int) -> bool:
    """Tell whether a result of `read` is some job's mark."""
    return value >= _LOWEST


def of_same_job(one: int, other: int) -> bool:
    """Tell whether two results of `read` are marks, and of one job."""
    return is_mark(one) and one // _MARKS_PER_JOB == other // _MARKS_PER_JOB


@contextmanager
def passed_on(mark: int) -> Iterator[None]:
    """Bear a mark for a moment, so that a child inherits it, unless the system forbids that."""
    usual = resource.getrlimit(RLIMIT_LOCKS)
    _, hard = usual
    try:
        resource.setrlimit(RLIMIT_LOCKS, (mark, hard))
    except (OSError, ValueError):
        is_marked = False
    else:
        is_marked = True
    try:
        yield
    finally:
        if is_marked:
            resource.setrlimit(RLIMIT_LOCKS, usual)


def give(pid: int, mark: int) -> bool:
    """Mark a running process, and tell whether that was allowed."""
    try:
        _, hard = resource.prlimit(pid, RLIMIT_LOCKS)
        resource.prlimit(pid, RLIMIT_LOCKS, (mark, hard))
    except (OSError, ValueError):
        return False
    return True


def read(pid: int) -> int:
    """Return the mark of a process, even of a zombie. Without one, the result is no job's mark."""
    try:
        mark, _ = resource.prlimit(pid, RLIMIT_LOCKS)
    except ProcessLookupError:
        return 0
    except OSError:
        return _read_from_proc(pid)
    return mark


def _read_from_proc(pid: int) -> int:
    """Read a mark the slow way, which also works for the processes of other accounts."""
    with suppress(OSError, ValueError), open(f"/proc/{pid}/limits", "rb", buffering=0) as file:
        _, _, rest = file.read(4096).partition(_LINE_IN_PROC)
        soft, _ = rest.split(maxsplit=1)
        return int(soft)
    return 0
