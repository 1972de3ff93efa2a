"""What an importer makes of a crontab or of QingLong 2.x: rows, each with a verdict."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from msgspec import UNSET, Meta, UnsetType

from ql3.model.access.credentials import App
from ql3.model.fields import Record
from ql3.model.lineage import Lineage
from ql3.model.messages import LanguageCode
from ql3.model.packed import PackedList
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.options import TaskOptions
from ql3.model.variables import VariableEntry

MAX_ROWS = 200_000
MAX_APPS = 1000
MAX_NUMBER = 10**15 - 1

DialectName = Literal["debian", "cronie", "busybox", "freebsd", "netbsd", "openbsd"]
"""The cron daemons whose crontabs can be read."""

Verdict = Literal["exact", "translated", "incomplete", "decision", "broken"]
"""How faithfully a row can be adopted, from best to worst.

An incomplete row is adopted, but lacks something that it had before.
"""

_BEST_TO_WORST = get_args(Verdict)


class SourceRow(Record, kw_only=True):
    """One item of a source, with the reasons why it cannot be adopted exactly as it is."""

    row: str
    """Its line or its id in the source, which is what `--accept` takes."""
    verdict: Verdict = "exact"
    reasons: list[str] = []

    def judge(self, verdict: Verdict, reason: str) -> None:
        """Add a reason. The worst verdict among a row's reasons is the row's."""
        self.verdict = max(self.verdict, verdict, key=_BEST_TO_WORST.index)
        if reason not in self.reasons:
            self.reasons.append(reason)


class PulledScript(Record, kw_only=True):
    """A script, and the folder of the subscription that pulls it."""

    folder: str
    path: str


class TaskRow(SourceRow, kw_only=True):
    """A job that would become a Task."""

    task_id: str = ""
    options: TaskOptions | None = None
    timings: list[Timing] = []
    """One for each Trigger."""
    source: PulledScript | None = None
    """The script that it runs, if a subscription goes on looking after that."""
    number: Annotated[int, Meta(ge=0, le=MAX_NUMBER)] | None = None
    """Its id in QingLong 2.x, which the Open API goes on showing."""
    starts: bool = False
    """Whether it runs once on adoption."""
    script_paths: list[str] | UnsetType = UNSET
    """The paths among the scripts at which its command looks for its script."""
    former_id: str | UnsetType = UNSET
    """The id that an earlier release gave it, if that differs. A Task keeps the id that it has."""
    unguarded_command: str | list[str] | UnsetType = UNSET
    """Its command before its guards were translated, which is what an earlier release adopted."""


class AppRow(SourceRow, kw_only=True):
    """A client of QingLong 2.x's Open API that would become an app."""

    app: App


class VariableRow(SourceRow, kw_only=True):
    """A value that would become a Variable."""

    name: str
    entries: list[VariableEntry]
    shared: bool = False
    masked: bool = True


class Source(Record, kw_only=True):
    """All that an importer read from one crontab or installation."""

    name: str
    tasks: Annotated[Sequence[TaskRow], Meta(max_length=MAX_ROWS)] = []
    variables: Annotated[list[VariableRow], Meta(max_length=MAX_ROWS)] = []
    apps: Annotated[list[AppRow], Meta(max_length=MAX_APPS)] = []
    channel_url: str | None = None
    channel_language: LanguageCode | UnsetType = UNSET
    notes: list[str] = []
    lineage: Lineage | UnsetType = UNSET
    """A source that has one is merged: adopting a later copy takes its changes over."""
    files: dict[str, str] | UnsetType = UNSET
    """The SHA-256 of each of its files, by the path that it has among the scripts."""

    @property
    def is_packed(self) -> bool:
        """Whether its Tasks' rows are packed, so that any number of them fit in memory."""
        return isinstance(self.tasks, PackedList)

    def add(self, row: TaskRow) -> None:
        """Add a Task's row, which is finished."""
        assert isinstance(self.tasks, list | PackedList)
        self.tasks.append(row)
