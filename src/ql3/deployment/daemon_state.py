"""The file in which a daemon says what it cannot put in the database.

Other processes read from it what is failing, and the next daemon what is still to be recorded.
It has a fixed size and is overwritten in place, which needs no free space and no writable folder.
It is written when something changes, and never while all is well.
"""

import os
from contextlib import suppress

import msgspec

from ql3.deployment.folder import Deployment
from ql3.model.outages import Outage, Trouble

_SIZE = 16_384


class DaemonState(msgspec.Struct, kw_only=True):
    """What a daemon last said about itself."""

    pid: int
    start_ticks: int | None
    """When that process started, which tells it from a later one with its pid."""
    alive_at_ms: int
    stopped: bool = False
    """Whether it left at `alive_at_ms`, because it was told to."""
    troubles: list[Trouble] = []
    unrecorded: list[Outage] = []


def _path(deployment: Deployment) -> str:
    return f"{deployment.spool}/daemon.state"


def read(deployment: Deployment) -> DaemonState | None:
    """Return what the daemon of this folder last said, if that can be read."""
    try:
        with open(_path(deployment), "rb") as file:
            return msgspec.json.decode(file.read(_SIZE), type=DaemonState)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def write(deployment: Deployment, state: DaemonState, *, sync: bool = False) -> None:
    """Replace the state if that can be done. The daemon's work never depends on it."""
    with suppress(OSError):
        descriptor = os.open(_path(deployment), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            os.write(descriptor, msgspec.json.encode(state).ljust(_SIZE))
            if sync:
                os.fdatasync(descriptor)
        finally:
            os.close(descriptor)
