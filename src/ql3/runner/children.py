"""ql3's own child processes. Spawning them directly keeps `subprocess` out of the daemon's memory."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress


def arguments(module: str) -> list[str]:
    # -P keeps the working directory off the import path.
    return [sys.executable, "-P", "-m", module]


def spawn(module: str, environment: Mapping[str, str], descriptors: Mapping[int, int]) -> int:
    """Start a module out of the terminal's reach, with each of our descriptors under the number that maps to it."""
    actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()]
    return os.posix_spawn(
        sys.executable, arguments(module), environment, file_actions=actions, setpgroup=0
    )


def reap() -> dict[int, int]:
    """The exit codes of the children that have ended. As PID 1, those include every orphan."""
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    return ended
