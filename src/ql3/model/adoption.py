"""What a reader makes of a crontab or a QingLong 2.x installation: rows, each with a verdict and its reasons."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from ql3.model.access.credentials import App
from ql3.model.fields import Record
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.options import TaskOptions
from ql3.model.variables import VariableEntry

MAX_ROWS = 200_000

Verdict = Literal["exact", "translated", "decision", "broken"]


class SourceRow(Record, kw_only=True):
    row: str
    """Its line or its id in the source, which is what `--accept` takes."""
    verdict: Verdict = "exact"
    reasons: list[str] = []

    def judge(self, verdict: Verdict, reason: str) -> None:
        """The worst of its reasons decides."""
        self.verdict = max(self.verdict, verdict, key=get_args(Verdict).index)
        if reason not in self.reasons:
            self.reasons.append(reason)


class TaskRow(SourceRow, kw_only=True):
    task_id: str = ""
    options: TaskOptions | None = None
    timings: list[Timing] = []
    """One for each Trigger."""
    source: str | None = None
    """The subscription that goes on looking after it."""
    starts: bool = False
    """Whether it runs once on adoption."""


class AppRow(SourceRow, kw_only=True):
    app: App


class VariableRow(SourceRow, kw_only=True):
    name: str
    entries: list[VariableEntry]


class Source(Record, kw_only=True):
    name: str
    tasks: Annotated[list[TaskRow], Meta(max_length=MAX_ROWS)] = []
    variables: Annotated[list[VariableRow], Meta(max_length=MAX_ROWS)] = []
    apps: Annotated[list[AppRow], Meta(max_length=1000)] = []
    channel_url: str | None = None
    notes: list[str] = []
