"""Tells when a child was started, mostly without /proc, which would wait for the child's `exec`.

The kernel dates a process by the boot clock, in ticks of 10 ms. So a child that was spawned between
two readings of the same tick has that one.
"""

import os
import time

from ql3.runner import processes

_NS_PER_TICK = 1_000_000_000 // os.sysconf("SC_CLK_TCK")

_has_proc_agreed = False
"""An emulated kernel may date processes otherwise, so /proc is asked until it agrees once."""


def ticks_now() -> int:
    """Return the start ticks that a process would get at this moment."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // _NS_PER_TICK


def start_ticks(pid: int, ticks_before: int) -> int | None:
    """Return when a new child started, given what `ticks_now` said before it was spawned."""
    global _has_proc_agreed
    if _has_proc_agreed and ticks_now() == ticks_before:
        return ticks_before
    found = processes.start_ticks(pid)
    if found == ticks_before:
        _has_proc_agreed = True
    return found
