"""Keeps track of the crons that may have run a line, and asks for a decision where they differ."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from ql3.importers.crontab.dialects import DIALECTS, Dialect
from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.messages import Message

T = TypeVar("T")


class Candidates:
    """The stated dialect, or else all those that have the syntax of one row's line."""

    def __init__(self, row: TaskRow, dialects: tuple[Dialect, ...]) -> None:
        self.row = row
        self.dialects = dialects

    def require(self, syntax: str, has_it: Callable[[Dialect], bool]) -> None:
        """Keep the dialects that have some syntax. Raise Invalid if none of them does."""
        remaining = tuple(filter(has_it, self.dialects))
        if not remaining:
            raise Invalid(
                "{syntax} is the syntax of {others}, and not of {dialects}",
                syntax=syntax,
                others=names(filter(has_it, DIALECTS.values())),
                dialects=names(self.dialects),
            )
        self.dialects = remaining

    def settle(
        self,
        read: Callable[[Dialect], T],
        describe: Callable[[T], Message],
        *,
        preferred: Callable[[T], int] = lambda _: 0,
    ) -> T:
        """Return how the dialects read one part of the line.

        If they differ, the row needs a decision, and gets the first of the most `preferred`.
        """
        readers: dict[T, list[Dialect]] = {}
        for dialect in self.dialects:
            readers.setdefault(read(dialect), []).append(dialect)
        if len(readers) == 1:
            return next(iter(readers))

        for reading, dialects in readers.items():
            reason = Message(
                "under {dialects}: {reading}", dialects=names(dialects), reading=describe(reading)
            )
            self.row.judge("decision", reason)
        chosen = max(readers, key=preferred)
        reason = Message(
            "say which cron ran it, with --dialect or the panel's Dialect; "
            "accepting follows {dialect}",
            dialect=readers[chosen][0].name,
        )
        self.row.judge("decision", reason)
        return chosen


def names(dialects: Iterable[Dialect]) -> str:
    """Return the dialects as a list of what `--dialect` takes."""
    return ", ".join(dialect.name for dialect in dialects)
