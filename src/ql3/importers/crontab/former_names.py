"""The name that release 0.1.0 gave a job, by which the Tasks that it adopted are found again.

Nothing here may change what it returns.
"""

import os
import re

_FALLBACK_NAME = "job"
_MAX_NAME_LENGTH = 32

_COMMAND_SEPARATOR = re.compile(r"&&|\|\||;")
_END_OF_ARGUMENTS = re.compile(r"[|<>%#]")
_STARTS_LIKE_PROGRAM = re.compile(r"[A-Za-z/.~$\[]")
_SHELL_KEYWORDS = {"if", "then", "else", "elif", "do", "exec"}
_INCIDENTAL_COMMANDS = {"test", "[", "cd", "true", "fi", "done", "exit"}
"""A command that starts with one of these says nothing about the job."""
_WRAPPERS = {
    "test",
    "[",
    "command",
    "cd",
    "nice",
    "ionice",
    "flock",
    "env",
    "sudo",
    "sleep",
    "timeout",
}
"""Programs that only prepare for the one that does the work."""
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|php[\d.]*|perl|ruby|node")


def job_name(shell_line: str) -> str:
    """Return a name made from the last command in a line that does some work."""
    for command in reversed(_COMMAND_SEPARATOR.split(shell_line)):
        program = _main_program(command)
        if program is not None:
            stem, _, _ = program.partition(".")
            slug = re.sub(r"[^\w-]+", "-", stem.lower()).strip("-")
            return slug[:_MAX_NAME_LENGTH] or _FALLBACK_NAME
    return _FALLBACK_NAME


def _main_program(command: str) -> str | None:
    """Return the program that a command runs, or the script that its interpreter is given."""
    names = _possible_programs(command)
    if not names or names[0] in _INCIDENTAL_COMMANDS:
        return None
    for name in names:
        if not (name in _WRAPPERS or _INTERPRETER.fullmatch(name) or name.endswith(".lock")):
            return name
    return None


def _possible_programs(command: str) -> list[str]:
    """Return the base name of each word in a command that could name a program."""
    arguments, *_ = _END_OF_ARGUMENTS.split(command, maxsplit=1)
    names = []
    for quoted in arguments.split():
        word = quoted.strip("\"'(){}")
        name = os.path.basename(word)
        if _STARTS_LIKE_PROGRAM.match(word) and "=" not in word and name not in _SHELL_KEYWORDS:
            names.append(name)
    return names
