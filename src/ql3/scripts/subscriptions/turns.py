"""Keeps a pull from changing a folder while one of its scripts runs.

A script may load another file at any moment, and keeps its state beside itself. So it runs in the
one real folder, and takes turns with the pull. `lib/pulls.sh` of the runtime is the other side.

Both sides lock files in the folder's `running`. A script passes `gate` under a shared lock, and
holds one on a file of its own name until it ends. The pull closes the gate with an exclusive lock.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ql3.deployment import script_files
from ql3.deployment.qinglong_tree import running_folder
from ql3.model.errors import Ql3Error
from ql3.model.messages import Message
from ql3.scripts.subscriptions.listing import first_of

_GATE = "gate"
_OPEN = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
_POLL_SECONDS = 0.1
_MAX_NAMED = 5


class Patience(NamedTuple):
    """How a pull waits, in seconds."""

    limit: float = 25 * 60
    """It gives up before its Run's time is over."""
    round: float = 60
    closed: float = 10
    """At the end of each round it holds new scripts back, in case they always overlap."""


@contextmanager
def alone(root: str, folder: str, patience: Patience, *, caller: str | None) -> Iterator[None]:
    """Wait until none of a folder's scripts runs, and let none start inside the block.

    `caller` is the lock of the script that started this pull, which cannot be waited for.
    """
    with script_files.opened(root, running_folder(folder), script_files.UNCHANGED) as opened:
        running = os.dup(opened)  # Errors of the caller's block are not about this folder.
    try:
        with open(os.open(_GATE, _OPEN | os.O_CREAT, 0o666, dir_fd=running), "rb") as gate:
            _close_gate(gate.fileno(), running, caller, patience)
            yield
    finally:
        os.close(running)


def _close_gate(gate: int, running: int, caller: str | None, patience: Patience) -> None:
    start = time.monotonic()
    has_told = False
    while True:
        fcntl.flock(gate, fcntl.LOCK_EX)
        names = [name for name in sorted(os.listdir(running)) if name not in (_GATE, caller)]
        held = [name for name in names if not _remove_if_free(running, name)]
        if not held:
            return
        waited = time.monotonic() - start
        if waited % patience.round < patience.round - patience.closed:
            fcntl.flock(gate, fcntl.LOCK_UN)
        if waited >= patience.limit:
            raise Ql3Error(
                "nothing was changed, since these scripts still run: {listed}. Stop them and pull "
                "again. If one never ends, give its Task --env no_pull_wait=true and restart it",
                listed=_shown(held),
            )
        if not has_told:
            print(
                Message(
                    "Waiting for these scripts to end before any file changes: {listed}.",
                    listed=_shown(held),
                )
            )
            has_told = True
        time.sleep(_POLL_SECONDS)


def _remove_if_free(running: int, name: str) -> bool:
    """Delete a script's lock file and return True, unless that script runs."""
    # Anything that cannot be opened is no lock of `task`'s.
    with suppress(OSError), open(os.open(name, _OPEN, dir_fd=running), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        os.unlink(name, dir_fd=running)
    return True


def _shown(names: list[str]) -> str:
    """Return the scripts that some lock files are named after."""
    paths = [name.replace("%", "/").lstrip("/") for name in names]
    paths = [path if path.isprintable() else ascii(path) for path in paths]
    return first_of(paths, _MAX_NAMED)
