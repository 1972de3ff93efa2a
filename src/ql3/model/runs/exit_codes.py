"""What an exit code may tell of a signal.

A shell reports a child that signal N ended as 128 + N, and so does the supervisor. A program can
also exit with such a code by itself, so nothing here says that the signal was sent.
"""

import signal

_SIGNAL_BASE = 128

_NEVER_FATAL = (
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGWINCH",
)
"""The signals that do not end a process."""


def signal_name(exit_code: int | None) -> str | None:
    """Return the name of the signal that gives this exit code, if one does."""
    if exit_code is None or exit_code <= _SIGNAL_BASE:
        return None
    try:
        name = signal.Signals(exit_code - _SIGNAL_BASE).name
    except ValueError:
        return None
    return None if name in _NEVER_FATAL else name


def format_exit_code(exit_code: int | None) -> str:
    """Return an exit code for a table in any language: "3", "137 (128+SIGKILL)", or "" for none."""
    if exit_code is None:
        return ""
    name = signal_name(exit_code)
    return f"{exit_code} ({_SIGNAL_BASE}+{name})" if name else str(exit_code)
