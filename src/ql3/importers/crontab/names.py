"""Makes up an id and a description for a crontab's job, which has neither."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain

from ql3.importers.crontab import former_names, programs, shell
from ql3.importers.crontab.lines import JobLine
from ql3.importers.crontab.secrets import seems_to_hold_secret
from ql3.model.adoption import TaskRow

_FALLBACK_NAME = "job"
_MAX_NAME_LENGTH = 32
_DIGEST_LENGTH = 6
_MAX_DESCRIPTION_LENGTH = 1000

_INTERPRETER = re.compile(r"(ba|da|a|k|z)?sh|python[\d.]*|php[\d.]*|perl|ruby|node(js)?")
_INTERPRETER_OPTIONS_WITH_VALUE = ("-d", "-W", "-X", "-I", "-o")
_INLINE_CODE = re.compile(r"-[a-z]*c|-[a-z]*[eE]|-r")
_MESSENGERS = frozenset(("curl", "wget", "mail", "mailx", "sendmail", "logger", "ping"))
"""These mostly report on the work, or wait for what it needs."""
_CHORES = frozenset(
    ("echo", "printf", "date", "cat", "tee", "mkdir", "touch", "rm", "chmod", "chown", "mount",
     "umount", "ls", "yes")
)  # fmt: skip
_UNESCAPED_PERCENT = re.compile(r"(?<!\\)%")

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


def identify(row: TaskRow, job: JobLine, unique_names: UniqueNames) -> None:
    """Give a row an id such as `backup-3fa9c1`, which does not depend on the line's place.

    Adopting a file again finds its Tasks by these ids, so each form that was released stays known.
    """
    identity = repr((job.schedule, job.user, job.command))
    digest = sha256(identity.encode()).hexdigest()[:_DIGEST_LENGTH]
    row.task_id = unique_names.take(f"{_job_name(job.command)}-{digest}", separator="-")
    # The prefix has these numbered by themselves, as they were.
    former = unique_names.take(f" {former_names.job_name(job.command)}-{digest}", separator="-")
    if former.lstrip() != row.task_id:
        row.former_id = former.lstrip()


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


def _job_name(line: str) -> str:
    """Return a name made from the first program in a line that does its real work."""
    script = shell.parse(line)
    if not script:
        return former_names.job_name(line)
    # What follows a % may be the command's input.
    percent = _UNESCAPED_PERCENT.search(line)
    end = percent.start() if percent else len(line)
    candidates = [_name_of(each) for each in _workers(script, 0) if each.word.start < end]
    name = min(candidates, key=lambda each: (each in _CHORES, each in _MESSENGERS), default="")
    stem, *_ = re.split(r"[.%]", name.lstrip("."))
    slug = re.sub(r"[^\w-]+", "-", stem.lower()).strip("-_")
    return slug[:_MAX_NAME_LENGTH] or _FALLBACK_NAME


def _workers(script: shell.Script, depth: int) -> Iterator[programs.Invocation]:
    """Yield the programs of a script that neither test, nor prepare, nor only start another."""
    if depth > shell.MAX_DEPTH:
        return
    for pipeline in chain.from_iterable(script):
        if programs.is_test(pipeline) or programs.is_preparation(pipeline):
            continue
        for command in pipeline.commands:
            for body in command.bodies[1:] if _is_for_loop(command) else command.bodies:
                yield from _workers(body, depth + 1)
            if command.bodies:
                continue
            program = programs.invocations(command)[-1]
            if inner := programs.inner_script(program):
                yield from _workers(inner, depth + 1)
            elif program.name != "exit":
                yield program


def _is_for_loop(command: shell.Command) -> bool:
    return bool(command.bodies) and command.words[0].text == "for"


def _name_of(program: programs.Invocation) -> str:
    """Return a program's name or, for an interpreter, that of its script or module."""
    if not _INTERPRETER.fullmatch(program.name):
        return program.name
    previous = ""
    for text in program.texts:
        if _INLINE_CODE.fullmatch(text):
            break
        if not text.startswith("-") and previous not in _INTERPRETER_OPTIONS_WITH_VALUE:
            return os.path.basename(text.strip("\"'"))
        previous = text
    return program.name
