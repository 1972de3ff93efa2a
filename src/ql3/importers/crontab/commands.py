"""Translates what cron does to a command, before the shell gets it, into plain shell.

Under most crons an unescaped % ends the command. What follows is its input, with each further % a
line break. BusyBox's knows no such rule, but ends a command at any #.
"""

import re
import shlex
from dataclasses import dataclass, field
from itertools import takewhile

from ql3.importers.crontab import shell
from ql3.importers.crontab.candidates import Candidates
from ql3.importers.crontab.dialects import Dialect
from ql3.model.messages import Message

_SPECIAL_CHARACTER = re.compile(r"[%#\\]")
_TOKEN = re.compile(r"\\.|[^\\%]+|.")
"""An escaped character, a stretch of ordinary ones, or a lone % or backslash."""
_UNESCAPED_PERCENT = re.compile(r"(?<!\\)%")
_FINAL_BACKSLASH = re.compile(r"(?<!\\)(?:\\\\)*\\$")
_SHELL_TOKEN = re.compile(r"\\.|\$\(|.")


@dataclass(frozen=True, kw_only=True)
class _Command:
    """What a cron hands to the shell. Two that do the same are equal."""

    effect: str
    job_input: str
    shell_line: str = field(compare=False)
    changes: tuple[Message, ...] = field(compare=False)
    """How it differs from what was typed, with the weightiest last."""


def to_shell_line(crons: Candidates, command: str, *, is_macro: bool) -> str:
    """Return the shell line that does what cron would, and tell the row of each change."""
    if not _SPECIAL_CHARACTER.search(command):
        return command
    read = crons.settle(lambda dialect: _read(command, dialect, is_macro=is_macro), _describe)
    if read.job_input and _looks_cut_short(read.shell_line):
        reason = Message(
            "cron cuts this command at a % that looks meant as text; write \\%, or accept the cut"
        )
        crons.row.judge("decision", reason)
    for change in read.changes:
        crons.row.judge("translated", change)
    if not read.job_input:
        return read.shell_line
    # A lone backslash at the end stands for itself, and must not swallow the line break.
    shell_line = _FINAL_BACKSLASH.sub(r"\g<0>\\", read.shell_line)
    return f"printf '%s\\n' {shlex.join(_input_lines(read.job_input))} | {{\n{shell_line}\n}}"


def _read(command: str, dialect: Dialect, *, is_macro: bool) -> _Command:
    changes = []
    job_input = ""
    tokens = _TOKEN.findall(command)
    if dialect.percent_is_input:
        tokens = list(takewhile(lambda token: token != "%", tokens))
        job_input = command.removeprefix("".join(tokens)).removeprefix("%")

    escapes = {f"\\{character}": character for character in dialect.escapes}
    for escape, character in escapes.items():
        if escape in tokens:
            changes.append(Message("{old} becomes {new}", old=escape, new=character))
    shell_line = "".join(escapes.get(token, token) for token in tokens)

    if dialect.joins_lines and shell_line.endswith("\\"):
        shell_line = shell_line.removesuffix("\\")
        changes.append(Message("the command goes on in the next line"))
    # After a macro, BusyBox takes the command from an uncut copy of the line.
    if dialect.hash_ends_command and not is_macro:
        before_hash = shell_line.partition("#")[0]
        if _effect(before_hash) != _effect(shell_line):
            shell_line = before_hash.rstrip()
            changes.append(Message("the command ends at its first #"))
    if job_input:
        changes.append(Message("the text after % becomes the command's input"))
    return _Command(
        effect=_effect(shell_line),
        job_input=job_input,
        shell_line=shell_line,
        changes=tuple(changes),
    )


def _describe(command: _Command) -> Message:
    return command.changes[-1] if command.changes else Message("the command is taken as written")


def _effect(shell_line: str) -> str:
    """Return a line without what the shell drops anyway: a comment, and the escape of a bare %."""
    kept = []
    closers: list[str] = []  # What ends each quote or substitution that is open.
    for text in _SHELL_TOKEN.findall(shell_line[: shell.comment_start(shell_line)]):
        closer = closers[-1] if closers else None
        if closer == "'":
            # A backslash escapes nothing here, not even the closing quote.
            if text.endswith("'"):
                closers.pop()
        elif text == closer:
            closers.pop()
        elif text in ("$(", "`", '"'):
            closers.append(")" if text == "$(" else text)
        elif closer != '"':
            if text == "'":
                closers.append(text)
            elif text == "\\%":
                text = "%"
        kept.append(text)
    return "".join(kept).rstrip()


def _input_lines(job_input: str) -> list[str]:
    """Split the input into lines. A final % ends the last line, and starts no other."""
    lines = [line.replace("\\%", "%") for line in _UNESCAPED_PERCENT.split(job_input)]
    if not lines[-1]:
        lines.pop()
    return lines


def _looks_cut_short(shell_line: str) -> bool:
    """Return whether a line stops as `date +%F` would, or inside parentheses or quotes."""
    return (
        shell_line.endswith("+")
        or shell_line.count("(") > shell_line.count(")")
        or shell_line.count('"') % 2 == 1
        or shell_line.count("'") % 2 == 1
    )
