"""The deadline by which a node's fenced jobs must be gone, unless the node extends it.

It is an uptime, so it counts a suspend and ignores the wall clock. It is kept as the modification
time of an empty file: every supervisor of the node can read that, whichever daemon started it, and
setting it is atomic and needs no room on the disk.
"""

import os
from contextlib import suppress
from typing import NamedTuple

_NS_PER_MS = 1_000_000
_LONGEST_UPTIME_MS = 40 * 365 * 86_400_000
"""A later time is a date, which creating, touching or copying the file has left there."""


class Fence(NamedTuple):
    """What a supervisor is told of the fence when it is given a fenced job."""

    path: str
    deadline_ms: int
    grace_ms: int
    """How long before the deadline the job gets TERM."""


def publish(fence: Fence) -> None:
    """Tell the supervisors of a deadline. If that fails, the last one stands."""
    deadline_ns = fence.deadline_ms * _NS_PER_MS
    with suppress(OSError):
        if not os.path.exists(fence.path):
            os.close(os.open(fence.path, os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(fence.path, ns=(deadline_ns, deadline_ns))


def read_deadline_ms(path: str) -> int | None:
    """Return the deadline that was last published, or None if it cannot be read."""
    try:
        deadline_ms = os.stat(path).st_mtime_ns // _NS_PER_MS
    except OSError:
        return None
    return deadline_ms if deadline_ms < _LONGEST_UPTIME_MS else None
