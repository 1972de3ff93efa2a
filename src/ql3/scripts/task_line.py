"""Reads a command that starts with `task`."""

import re
import shlex

from ql3.model.tasks.command_text import SCRIPT_ENDINGS

_SCRIPTS_FOLDER = re.compile(r"^(/ql(/data)?/scripts|\$\{?dir_scripts\}?|\.)/")
"""The ways to name the scripts folder: `/ql/data/scripts/`, `$dir_scripts/`, `./` and the like."""
_MAX_SCRIPT_POSITION = 3
"""The script may follow one option and its value, as in `task -m 5m sign.py`."""


def script_of(command: str) -> str | None:
    """Return the path, among the scripts, of the script that a `task` line runs."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    for word in words[1 : _MAX_SCRIPT_POSITION + 1]:
        path = _SCRIPTS_FOLDER.sub("", word.rstrip(";"))
        if path.endswith(SCRIPT_ENDINGS):
            return path
    return None
