"""Tables and states for a terminal. Users' text is made printable here, so it cannot steer the terminal."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import click

from ql3.model.findings import Finding
from ql3.model.units import format_duration
from ql3.operations.tasks.changes import ChangeResult

_COLOURS = {
    **dict.fromkeys(("active", "succeeded", "create", "exact", "installed"), "green"),
    **dict.fromkeys(
        ("STALE", "DAMAGED", "failed", "timed_out", "lost", "denied", "down", "broken"), "red"
    ),
    **dict.fromkeys(("running", "queued", "retry_wait"), "cyan"),
    **dict.fromkeys(("paused", "disabled", "archive", "remove", "draining", "decision"), "yellow"),
}
_PAINTED = {word: click.style(word, fg=colour) for word, colour in _COLOURS.items()}
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class State(str):
    """A cell that is coloured by its word. What needs a person is in capitals, so it stands out without colour."""

    def __new__(cls, word: str) -> "State":
        return super().__new__(cls, word.upper() if word in ("stale", "damaged") else word)


def printable(value: object) -> str:
    text = "" if value is None else str(value)
    return (
        text if text.isprintable() else _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)
    )


def _width(text: str) -> int:
    return (
        len(text)
        if text.isascii()
        else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)
    )


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = ""
) -> Iterator[str]:
    cells = [[cell if isinstance(cell, State) else printable(cell) for cell in row] for row in rows]
    if not cells:
        yield empty
        return
    widths = [
        max(map(_width, column))
        for column in zip(*cells, *[headings] * bool(headings), strict=True)
    ]
    if headings:
        yield click.style("  ".join(map(str.ljust, headings, widths)).rstrip(), bold=True)
    for row in cells:
        padded = (
            _coloured(cell) + " " * (width - _width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        yield "  ".join(padded).rstrip()


def _coloured(cell: str) -> str:
    return _PAINTED.get(cell, cell) if isinstance(cell, State) else cell


def facts(*pairs: tuple[str, object]) -> Iterator[str]:
    """Labelled values, without the empty ones."""
    return table((), (pair for pair in pairs if pair[1] not in (None, "")))


def relative(ms: int | None, now_ms: int) -> str:
    if ms is None:
        return ""
    length = format_duration(max(1, abs(ms - now_ms) // 1000) * 1000, 2)
    return f"in {length}" if ms > now_ms else f"{length} ago"


def finding(found: Finding, prefix: str = "") -> Iterator[str]:
    yield prefix + printable(found.sentence)
    if found.remedy:
        yield click.style(f"  → {printable(found.remedy)}", dim=True)


def changes(result: ChangeResult, listed: int | None = None) -> Iterator[str]:
    rows = (
        (
            State(each.action),
            f"{each.subject.title()} {each.id}",
            f"revision {each.revision}",
            ", ".join(each.fields),
        )
        for each in result.changes[:listed]
    )
    yield from table((), rows, "Nothing to change.")
    if listed and result.total > listed:
        yield f"And {result.total - listed:,} more."
