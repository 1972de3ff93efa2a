"""Reads a `task` line."""

import re
import shlex

from ql3.model.tasks.options import SCRIPT_ENDINGS


def script_of(command: str) -> str | None:
    """The path among the scripts that a `task` line runs."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    named = (
        re.sub(r"^(/ql(/data)?/scripts|\$\{?dir_scripts\}?|\.)/", "", word.rstrip(";"))
        for word in words[1:4]
    )
    return next((word for word in named if word.endswith(SCRIPT_ENDINGS)), None)
