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
    scripts = _scripts_among(_words(command)[1 : _MAX_SCRIPT_POSITION + 1])
    return scripts[0] if scripts else None


def runs_only(command: str, script: str) -> bool:
    """Return whether a command names a script, by its path among the scripts, and no other."""
    return set(_scripts_among(_words(command))) == {script}


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _scripts_among(words: list[str]) -> list[str]:
    paths = (_SCRIPTS_FOLDER.sub("", word.rstrip(";")) for word in words)
    return [path for path in paths if path.endswith(SCRIPT_ENDINGS)]
