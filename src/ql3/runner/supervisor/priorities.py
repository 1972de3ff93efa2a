"""Makes jobs give way: to the daemon when memory runs out, and with `nice` to all for the CPU."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple, TypeVar

from ql3.runner.threads import call_in_thread

_Result = TypeVar("_Result")

_OOM_RAISE = 500
"""The kernel then weighs a job as if it held half of the machine's memory more."""
_OOM_HIGHEST = 1000


class _OomScore(NamedTuple):
    file: int
    ours: bytes
    of_jobs: bytes


@cache
def _oom_score() -> _OomScore | None:
    try:
        file = os.open("/proc/self/oom_score_adj", os.O_RDWR)
        ours = int(os.read(file, 16))
    except (OSError, ValueError):
        return None
    of_jobs = min(max(ours, 0) + _OOM_RAISE, _OOM_HIGHEST)
    return _OomScore(file=file, ours=b"%d" % ours, of_jobs=b"%d" % of_jobs)


@contextmanager
def raised_oom_score() -> Iterator[None]:
    """Raise our score for a moment. If a job got it after its start, its first forks would not."""
    score = _oom_score()
    if score is None:
        yield
        return
    with suppress(OSError):
        os.write(score.file, score.of_jobs)
    try:
        yield
    finally:
        with suppress(OSError):
            os.write(score.file, score.ours)


def call_with_nice(nice: int, spawn: Callable[[], _Result]) -> _Result:
    """Call `spawn` so that its child starts with a niceness that is higher by `nice`.

    Only root can lower a niceness again. But each thread has its own, so one is used up for this.
    """
    if not nice:
        return spawn()

    def renice_and_spawn() -> _Result:
        os.nice(nice)
        return spawn()

    return call_in_thread(renice_and_spawn)


def renice_session(pid: int, nice: int) -> bool:
    """Give a job's session its niceness too. Return False if that must be tried again.

    A kernel with autogroups shares the CPU among sessions first, and a job is alone in its own.
    """
    try:
        with open(f"/proc/{pid}/autogroup", "r+b", buffering=0) as file:
            file.write(b"%d" % nice)
    except BlockingIOError:
        return False  # Without privilege, the whole machine may do this ten times a second.
    except OSError:
        pass
    return True
