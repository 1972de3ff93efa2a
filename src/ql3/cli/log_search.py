"""`ql3 run search`."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import replace

from ql3.cli import display, run_filters
from ql3.cli.session import Command, Session, note
from ql3.model.fields import MAX_INTEGER, PAGE
from ql3.model.json_text import to_json
from ql3.model.runs.log_text import Needle
from ql3.operations.runs import log_search
from ql3.operations.runs.log_search import Hit, LogCounts, SearchLogs

_DEFAULT_LIMIT = 200

# The exit codes are those of grep.
_NOT_FOUND = 1
_TROUBLE = 2
_INTERRUPTED = 130


@click.command("search", cls=Command)
@click.argument("text")
@run_filters.flags
@click.option("--ignore-case", "-i", is_flag=True, help="Take upper and lower case as the same.")
@click.option("--first-only", "-l", is_flag=True, help="Print only the first hit of each log.")
@click.option(
    "--limit",
    "-n",
    "-m",
    type=click.IntRange(0, 10**12),
    default=_DEFAULT_LIMIT,
    metavar="N",
    help=f"Stop after so many lines. By default, {_DEFAULT_LIMIT}; 0 is no limit.",
)
def search(
    session: Session, text: str, ignore_case: bool, first_only: bool, limit: int, **filters: Any
) -> None:
    """Print the lines of logs that hold TEXT, newest Run first.

    \b
    ql3 run search 'No space left' --since 7d
    ql3 run search -i timeout --task backup --state failed
    ql3 run search -- --force

    TEXT is taken literally. Each hit starts with the time at which its Attempt started, its Task,
    and RUN.ATTEMPT:LINE. The exit code is 0 with a hit, 1 with none, and 2 after an error.
    """
    session.failure_code = _TROUBLE
    needle = Needle(text, ignore_case=ignore_case)
    request = SearchLogs(
        **run_filters.fields(session, filters),
        text=text,
        ignore_case=ignore_case,
        first_only=first_only,
    )
    found = _Search(session, request, limit or MAX_INTEGER)
    try:
        if session.json:
            _print_json(found)
        else:
            _print_lines(session, found, needle)
    except BrokenPipeError:
        # The reader has seen enough. Python would complain when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    except KeyboardInterrupt:
        note(f"Interrupted. Logs searched: {found.logs.searched:,}.")
        sys.exit(_INTERRUPTED)

    _report(found, run_filters.described(session, filters))
    if not found.count:
        sys.exit(_TROUBLE if found.logs.unreadable else _NOT_FOUND)


class _Search:
    """Follows a search from page to page, and keeps its totals."""

    def __init__(self, session: Session, request: SearchLogs, limit: int) -> None:
        self._session = session
        self._request = request
        self._limit = limit
        self.count = 0
        self.logs = LogCounts()
        self.is_complete = False

    def pages(self) -> Iterator[list[Hit]]:
        """Yield the hits of each page that has any."""
        after: str | None = ""
        while after is not None and self.count < self._limit:
            room = min(PAGE, self._limit - self.count)
            request = replace(self._request, after=after, limit=room)
            page = self._session.call(log_search.search, request)
            self.count += len(page.items)
            self.logs.add(page.logs)
            after = page.next
            if page.items:
                yield page.items
        self.is_complete = after is None


def _print_json(found: _Search) -> None:
    """Print one object as its hits come. Once begun, it is closed even if the search fails."""
    opening = '{"hits":['
    has_begun = False
    try:
        for hits in found.pages():
            items = ",".join(to_json(hit).decode() for hit in hits)
            display.write(("," if has_begun else opening) + items)
            has_begun = True
    finally:
        if has_begun or found.is_complete:
            totals = to_json({"complete": found.is_complete, "logs": found.logs}).decode()
            display.write(f"{'' if has_begun else opening}],{totals.removeprefix('{')}\n")


def _print_lines(session: Session, found: _Search, needle: Needle) -> None:
    is_terminal = sys.stdout.isatty()
    for hits in found.pages():
        times = {at_ms: session.time(at_ms) for at_ms in {hit.started_at_ms for hit in hits}}
        lines = []
        for hit in hits:
            task = display.printable(hit.task_id)
            place = f"{hit.run_id}.{hit.attempt}:{hit.line or '?'}:"
            source = f"{times[hit.started_at_ms]}  {task}  {place}"
            if is_terminal:
                lines.append(f"{click.style(source, dim=True)} {_highlighted(hit.text, needle)}\n")
            else:
                lines.append(f"{source} {_printable(hit.text)}\n")
        display.write("".join(lines))


def _highlighted(text: str, needle: Needle) -> str:
    return "".join(
        click.style(_printable(part), fg="red", bold=True) if is_match else _printable(part)
        for part, is_match in needle.parts(text)
    )


def _printable(text: str) -> str:
    """Escape control characters, but for tabs, which logs are full of."""
    return "\t".join(map(display.printable, text.split("\t")))


def _report(found: _Search, filters: str) -> None:
    """Say what was not searched, and where nothing was found."""
    if not found.count:
        among = f" of Runs that match {filters}" if filters else ""
        logs = display.counted(found.logs.searched, "log")
        note(f"No line holds that text, in {logs}{among}.")
    if not found.is_complete:
        note(f"Stopped at the limit of {found.count:,}, so there may be more. --limit 0 finds all.")
    for sentence in found.logs.caveats():
        note(sentence)
