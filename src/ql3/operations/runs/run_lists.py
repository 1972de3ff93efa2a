"""Listing Runs."""

from typing import Annotated

from msgspec import Meta

from ql3.model.fields import END, MAX_INTEGER, PageSize
from ql3.model.runs.run import Run
from ql3.operations.operation import Call, Page, operation
from ql3.operations.runs.filters import RunFilters
from ql3.store import (
    run_list,
)


class ListRuns(RunFilters, kw_only=True):
    """Asks for a page of Runs."""

    after: Annotated[str, Meta(pattern=f"^([0-9]{{1,15}}(:[0-9]{{1,15}})?)?{END}")] = ""
    limit: PageSize = 50


@operation("run.list", "run.read")
def list_runs(call: Call, request: ListRuns) -> Page[Run]:
    """Runs, newest first. `since` and `until` choose those that waited or ran in that range."""
    # With a range, the cursor holds the first page's present, so that `7d` keeps its meaning.
    before, _, first_asked_ms = request.after.partition(":")
    now_ms = min(int(first_asked_ms or call.now_ms), call.now_ms)
    selection = request.selection(call, now_ms)
    found = run_list.page(
        call.db, selection, before=int(before or MAX_INTEGER), limit=request.limit + 1
    )
    suffix = f":{now_ms}" if selection.has_range else ""
    return Page.cut(found, request.limit, lambda run: f"{run.run_id}{suffix}")
