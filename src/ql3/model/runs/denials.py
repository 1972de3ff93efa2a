"""Finds, in a job's log, the path that it was denied.

Landlock tells only the job, so its own words are all that there is to go by.
"""

import posixpath
import re
from typing import NamedTuple

_MAX_PATH_LENGTH = 900
_SHARED_MEMORY = "/dev/shm"

_DENIED_PATHS = (
    r"Permission denied: (?:b?'(?P<path>[^'\n]+)'(?: -> '(?P<target>[^'\n]+)')?)",  # Python
    r"EACCES: permission denied, \w+ '(?P<path>[^'\n]+)'(?: -> '(?P<target>[^'\n]+)')?",  # Node
    r"['\"‘](?P<path>[^'\"‘’\n]+)['\"’][^'\"‘’\n/]{0,20}: (?:\[Errno 13\] )?Permission denied",
    r"(?:^|\s)(?P<path>[^\s:'\"]*/[^:'\"\n]*): [Pp]ermission denied",  # Shells, and Go
    r"^tar(?: \(child\))?: (?P<path>[^:\n]+): Cannot \w+: Permission denied",
    r"cannot (?:create|open) (?P<path>[^\s:'\"]+): Permission denied",  # dash
    r": (?P<path>[\w-]+\.[a-z]\w*): Permission denied$",  # A file's name, by its ending
)
_WORDS_OF_WRITING = re.compile(
    r"cannot (create|touch|remove|move)|mkdir|makedirs|unlink|rmdir|rename|[wW]rite|appendFile"
    r"|, ['\"][wax]b?\+?['\"]|FileHandler"
)


class Denial(NamedTuple):
    """A path that a job says it could not use."""

    path: str
    writes: bool
    """Whether its words show that it wanted to write. Often they do not tell."""


def last_denial(log: str) -> Denial | None:
    """Return the last denial that a log names."""
    lines = log.splitlines()
    for index in reversed(range(len(lines))):
        if "ermission denied" in lines[index] and (denial := _denial_at(lines, index)):
            return denial
    return None


def _denial_at(lines: list[str], index: int) -> Denial | None:
    """Read one line. A traceback shows the failing call just before or after it."""
    around = "\n".join(lines[max(0, index - 3) : index + 4])
    if "SemLock" in around:  # Python's multiprocessing names no path.
        return Denial(path=_SHARED_MEMORY, writes=True)
    line = lines[index][: 3 * _MAX_PATH_LENGTH]
    for pattern in _DENIED_PATHS:
        match = re.search(pattern, line)
        if match is None:
            continue
        path = match.groupdict().get("target") or match["path"]
        if len(path) > _MAX_PATH_LENGTH or not path.isprintable():
            return None
        writes = bool(_WORDS_OF_WRITING.search(around.replace(path, "")))
        return Denial(path=posixpath.normpath(path), writes=writes)
    return None
