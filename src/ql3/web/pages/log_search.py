"""The search of logs, and the place in a log to which a hit leads."""

from typing import NamedTuple

from starlette.responses import Response

from ql3.model.errors import Invalid
from ql3.model.fields import convert
from ql3.model.runs.log_text import Needle, Part, without_escapes
from ql3.model.utf8 import MAX_CONTINUATION_BYTES
from ql3.operations.runs import log_search, run_logs
from ql3.operations.runs.log_search import HitPage, LogCounts
from ql3.web.pages import run_filters
from ql3.web.visit import Visit, route

_ROWS = 50
_MOST_CALLS = 8
"""How far one visit searches before it shows what it has."""
_AROUND_BYTES = 16 * 1024
"""How much of a log is shown on each side of a hit."""
_SMALLEST_READ = 4


class Place(NamedTuple):
    """A stretch of a log, split where a hit starts."""

    before: list[Part]
    after: list[Part]
    has_earlier: bool
    has_later: bool


@route("/logs")
def search_page(visit: Visit) -> Response:
    """Show the form, and the lines that hold its text."""
    filters = run_filters.read(visit)
    text = visit.query.get("q", "")
    if not text or filters.candidates is not None:
        return visit.page("logs.html", page=None, filters=filters)
    fields = {"text": text, "ignoreCase": _ignores_case(visit), "timezone": visit.say.zone_name}
    try:
        page = _first_hits(visit, filters.given | fields)
    except Invalid as error:
        flash = visit.error_flash(error)
        return visit.page("logs.html", 400, page=None, filters=filters, flash=flash)
    visit.learn_names(hit.task_id for hit in page.items)
    return visit.page("logs.html", page=page, filters=filters, needle=_needle(visit))


def _first_hits(visit: Visit, fields: dict[str, object]) -> HitPage:
    found = HitPage(items=[], next=visit.after, logs=LogCounts())
    for _ in range(_MOST_CALLS):
        room = _ROWS - len(found.items)
        if found.next is None or not room:
            break
        page = visit.submit(log_search.search, fields | {"after": found.next, "limit": room})
        found.items += page.items
        found.logs.add(page.logs)
        found.next = page.next
    return found


def _ignores_case(visit: Visit) -> bool:
    return not visit.query.get("case")


def _needle(visit: Visit) -> Needle:
    return Needle(visit.query.get("q", ""), ignore_case=_ignores_case(visit))


def place(visit: Visit, run_id: int) -> Place | None:
    """Return the log around the offset `at`, or None if that part is no longer kept."""
    needle = _needle(visit)
    at = max(0, convert(visit.query["at"], int, strict=False))

    def read(offset: int, size: int) -> run_logs.LogPage:
        fields = {"runId": run_id, "attempt": visit.query.get("attempt"), "offset": offset}
        return visit.submit(run_logs.read_log, fields | {"limit": max(size, _SMALLEST_READ)})

    after = read(at, _AROUND_BYTES)
    if not after.text or after.offset > at + MAX_CONTINUATION_BYTES:
        return None
    start = max(0, at - _AROUND_BYTES)
    before = read(start, at - start)
    # Where a gap lies just before the hit, what was read does not adjoin it.
    adjoins = at - MAX_CONTINUATION_BYTES <= before.next_offset <= max(at, _SMALLEST_READ)
    lead = before.text[: at - start] if adjoins else ""
    return Place(
        before=list(needle.parts(_plain(lead))),
        after=list(needle.parts(_plain(after.text))),
        has_earlier=before.offset > 0 or not adjoins,
        has_later=after.next_offset < after.end,
    )


def _plain(output: str) -> str:
    return without_escapes(output.encode()).decode().replace("\r\n", "\n").replace("\r", "\n")
