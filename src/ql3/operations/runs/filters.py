"""The filters that the list of Runs and the search of their logs share."""

from typing import Annotated

from msgspec import Meta

from ql3.model import spans
from ql3.model.errors import error_context
from ql3.model.fields import PAGE
from ql3.model.runs.run import RunState
from ql3.operations.operation import Call
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import definitions
from ql3.store.run_list import Selection


class RunFilters(ZonedRequest, kw_only=True):
    """Chooses Runs. One is in the range if it waited or ran at any time in it, ends included."""

    task_id: str | None = None
    state: RunState | Annotated[list[RunState], Meta(max_length=PAGE)] | None = None
    """One state, or any of several."""
    since: str | None = None
    """A day, a time, or a length such as `7d`, which counts back from `until` or the present."""
    until: str | None = None
    """A day or a time."""

    def selection(self, call: Call, now_ms: int) -> Selection:
        """Check the filters, and read their times as of `now_ms`."""
        selection = Selection(project_id=call.project_id, task_id=self.task_id)
        if self.task_id is not None:
            definitions.task(call.db, call.project_id, self.task_id)  # Refuses an unknown one.
        if self.state:
            states = [self.state] if isinstance(self.state, str) else self.state
            selection = selection._replace(states=frozenset(states))
        if self.until:
            zone = self.zone()
            with error_context("until"):
                until_ms = spans.parse_span(self.until, now_ms, zone).last_ms
            selection = selection._replace(until_ms=until_ms)
        if self.since:
            zone = self.zone()
            end_ms = min(selection.until_ms, now_ms)
            with error_context("since"):
                since_ms = spans.parse_since(self.since, until_ms=end_ms, now_ms=now_ms, zone=zone)
            spans.check_has_come(since_ms, now_ms, zone)
            spans.check_order(since_ms, end_ms, zone)
            selection = selection._replace(since_ms=since_ms)
        return selection
