"""Tables and states for a terminal.

Users' text is made printable here, so that it cannot steer the terminal.
"""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import click

from ql3.model import hints
from ql3.model.units import SECOND, format_duration

if TYPE_CHECKING:  # Every command imports this module, and most need none of these.
    from ql3.model.findings import Finding
    from ql3.operations.tasks.reach import Reach

_NEED_A_PERSON = ("stale", "stranded", "damaged", "unsupported")
"""These states are shown in capitals, so that they stand out without colour too."""

_STATES_BY_COLOUR = {
    "green": ("active", "succeeded", "create", "exact", "installed", "working", "delivered"),
    "red": (
        "STALE",
        "STRANDED",
        "DAMAGED",
        "UNSUPPORTED",
        "failed",
        "timed_out",
        "lost",
        "denied",
        "down",
        "broken",
        "failing",
    ),
    "cyan": ("running", "queued", "retry_wait"),
    "yellow": (
        "superseded",
        "restored",
        "paused",
        "disabled",
        "off",
        "archive",
        "remove",
        "draining",
        "decision",
        "incomplete",
        "set_aside",
    ),
}
_COLOURED_STATES = {
    state: click.style(state, fg=colour)
    for colour, states in _STATES_BY_COLOUR.items()
    for state in states
}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_COLUMN_GAP = "  "
_ROWS_ALIGNED = 4096


class State(str):
    """A cell of a table that is coloured by its word."""

    def __new__(cls, word: str) -> "State":
        return super().__new__(cls, word.upper() if word in _NEED_A_PERSON else word)


def printable(value: object) -> str:
    """Return a value as text, with its control characters escaped. None is the empty text."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = ""
) -> Iterator[str]:
    """Yield the lines of a table, or `empty` if it has no rows.

    A long one is never held whole, so a later stretch of its rows may widen a column.
    """
    remaining = map(_cells, rows)
    widths: list[int] = []
    while body := list(islice(remaining, _ROWS_ALIGNED)):
        has_headings = headings and not widths
        all_rows = [headings, *body] if has_headings else body
        needed = [max(map(_width, column)) for column in zip(*all_rows, strict=True)]
        widths = list(map(max, needed, widths or needed))
        if has_headings:
            yield click.style(_line(headings, widths), bold=True)
        for cells in body:
            yield _line(cells, widths)
    if not widths:
        yield empty


def _cells(row: Sequence[object]) -> Sequence[str]:
    """Return a row's values as printable text. A State stays one, to be coloured later."""
    return [value if isinstance(value, State) else printable(value) for value in row]


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    """Return a row as one line, with its cells coloured and padded to their columns."""
    padded = []
    for cell, width in zip(cells, widths, strict=True):
        shown = _COLOURED_STATES.get(cell, cell) if isinstance(cell, State) else cell
        padded.append(shown + " " * (width - _width(cell)))
    return _COLUMN_GAP.join(padded).rstrip()


def _width(text: str) -> int:
    """Return the columns that a text takes on a terminal. A wide character takes two."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in text)
    return len(text) + wide


def facts(*pairs: tuple[str, object]) -> Iterator[str]:
    """Return the lines for labelled values, without the empty ones."""
    return table((), [(label, value) for label, value in pairs if value not in (None, "")])


def relative(ms: int | None, now_ms: int) -> str:
    """Return a time as `in 5m` or `2h3m ago`, and None as the empty text."""
    if ms is None:
        return ""
    seconds = max(1, abs(ms - now_ms) // SECOND)
    length = format_duration(seconds * SECOND, parts=2)
    return f"in {length}" if ms > now_ms else f"{length} ago"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, as in `1 Task` or `2,000 Tasks`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def finding(found: "Finding", *, prefix: str = "") -> Iterator[str]:
    """Yield a finding's sentence, and the commands that it offers."""
    yield prefix + printable(found.sentence)
    for command in (found.remedy, found.repair):
        if command:
            yield advice(command)


def advice(command: str) -> str:
    """Return the line that offers a command."""
    return click.style(f"  → {printable(hints.aimed(command))}", dim=True)


def reach_facts(reach: "Reach | None") -> Iterator[tuple[str, object]]:
    """Yield the lines that say what a job may reach."""
    if reach:
        yield "Sandbox", reach.summary
        yield "Reads", "; ".join(reach.reads)
        yield "Writes", "; ".join(reach.writes)


def write(text: str, *, err: bool = False) -> None:
    """Print text at once and as UTF-8, whatever the locale."""
    stream = sys.stderr.buffer if err else sys.stdout.buffer
    stream.write(text.encode())
    stream.flush()
