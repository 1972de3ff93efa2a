"""Translates cron's rule for % into plain shell.

An unescaped % ends the command. What follows is its input, with each further % a line break.
"""

import re
import shlex
from itertools import takewhile

from ql3.model.adoption import TaskRow
from ql3.model.messages import Message

_TOKEN = re.compile(r"\\.|[^\\%]+|.")
"""An escaped character, a stretch of ordinary ones, or a lone % or backslash."""
_ESCAPES = {"\\%": "%", "\\\\": "\\"}
_UNESCAPED_PERCENT = re.compile(r"(?<!\\)%")


def to_shell_line(row: TaskRow, command: str) -> str:
    """Return the shell line that does what cron would, and tell the row of each change."""
    tokens = list(takewhile(lambda token: token != "%", _TOKEN.findall(command)))
    for escape, character in _ESCAPES.items():
        if escape in tokens:
            row.judge("translated", Message("{old} becomes {new}", old=escape, new=character))
    shell_line = "".join(_ESCAPES.get(token, token) for token in tokens)
    job_input = command.removeprefix("".join(tokens)).removeprefix("%")
    if not job_input:
        return shell_line

    if _looks_cut_short(shell_line):
        reason = Message(
            "cron cuts this command at a % that looks meant as text; write \\%, or accept the cut"
        )
        row.judge("decision", reason)
    row.judge("translated", Message("the text after % becomes the command's input"))
    return f"printf '%s\\n' {shlex.join(_input_lines(job_input))} | {{\n{shell_line}\n}}"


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
