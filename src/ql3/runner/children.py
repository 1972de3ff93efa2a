"""ql3's own child processes. Spawning them directly keeps `subprocess` out of the daemon."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress


def arguments(module: str) -> list[str]:
    """Return the command line that runs one of ql3's modules."""
    # -P keeps the working directory off the import path.
    return [sys.executable, "-P", "-m", module]


def spawn(module: str, environment: Mapping[str, str], descriptors: Mapping[int, int]) -> int:
    """Start a module out of the terminal's reach, and return its pid.

    `descriptors` maps each number that the child will use to one of our descriptors.
    """
    actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()]
    return os.posix_spawn(
        sys.executable, arguments(module), environment, file_actions=actions, setpgroup=0
    )


def reap() -> dict[int, int]:
    """Return the exit codes of the children that have ended. As PID 1, every orphan is a child."""
    exit_codes = {}
    with suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                break
            exit_codes[pid] = os.waitstatus_to_exitcode(status)
    return exit_codes
