"""Makes up an id and a description for a crontab's job, which has neither."""

import os
import re
from collections import Counter
from hashlib import sha256

from ql3.importers.crontab.lines import JobLine
from ql3.importers.crontab.secrets import seems_to_hold_secret

_FALLBACK_NAME = "job"
_MAX_NAME_LENGTH = 32
_DIGEST_LENGTH = 6
_MAX_DESCRIPTION_LENGTH = 1000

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

_CRONTAB_SYNTAX = re.compile(
    r"""
    (?: [\d*][\d*/,-]* \s+ ){3}  # 0 3 * * * backup
    | @\w+ \s                    # @daily backup
    | m \s+ h \s+ dom            # The heading in Debian's template.
    | (?:export\s+)? \w+ \s* =   # export DB=shop
    """,
    re.VERBOSE,
)
_LETTER = re.compile(r"[^\W\d_]")


class UniqueNames:
    """Numbers the names that occur more than once in a Source."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def take(self, name: str, *, separator: str) -> str:
        """Return the name itself the first time, and after that with 2, 3 and so on."""
        self._uses[name] += 1
        number = self._uses[name]
        return name if number == 1 else f"{name}{separator}{number}"


def task_id(job: JobLine) -> str:
    """Return an id such as `backup-3fa9c1`, which does not depend on the line's place.

    Adopting a file again finds its Tasks by these ids, so their form must never change.
    """
    identity = repr((job.schedule, job.user, job.command))
    digest = sha256(identity.encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{_job_name(job.command)}-{digest}"


def description(comment: list[str]) -> str:
    """Return the comment above a job, without rulers or secrets.

    It reaches back to a heading, or to a line that was commented out.
    """
    lines: list[str] = []
    for line in comment:
        if _CRONTAB_SYNTAX.match(line):
            lines.clear()
        elif _LETTER.search(line) and not seems_to_hold_secret(line):
            lines.append(" ".join(word for word in line.split() if word.isprintable()))
    return "\n".join(lines)[:_MAX_DESCRIPTION_LENGTH]


def _job_name(shell_line: str) -> str:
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
