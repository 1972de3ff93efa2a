"""What the person who adopts a source decides, and what they are told."""

from collections.abc import Sequence
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from ql3.model.adoption import SourceRow
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.operations.operation import WriteResult

RowKind = Literal["task", "variable", "app", "file"]
RowResult = Literal["new", "adopted", "left_out", "changed", "conflict", "removed"]
"""Whether a row is adopted by this request, was adopted before, or is not adopted.

One that was adopted before may also take the source's changes, wait for a decision on them, or go.
"""


class Choices(msgspec.Struct, kw_only=True, rename="camel"):
    """What the person who adopts has decided."""

    accept: list[str] = []
    """Rows that need a decision, and are to be adopted as the report describes."""
    active: bool | None = None
    """Switch the adopted Triggers on or off."""
    node: str | None = None
    """Where new Tasks run in a cluster: a node's name, a label or `any`."""


class ReportLine(SourceRow, kw_only=True):
    """What becomes of one row."""

    kind: RowKind
    id: str
    fate: RowResult
    schedule: str = ""

    @property
    def needs_attention(self) -> bool:
        """Whether a person has something to decide or to mend."""
        return self.fate in ("left_out", "conflict") or self.verdict == "incomplete"


class FileStep(Record, kw_only=True):
    """A file that the caller has yet to save among the scripts, or to delete there."""

    path: str
    seen_digest: str | None
    """The SHA-256 of what is there now, or null if nothing is."""
    deletes: bool = False


class Report(WriteResult, kw_only=True):
    """What becomes of a source."""

    lines: Sequence[ReportLine] = []
    """A replay lists none. New and unchanged files have none."""
    counts: dict[str, int] = {}
    switched: int = 0
    first_time: bool = False
    notes: list[str] = []
    file_steps: list[FileStep] = []
    needs_node: bool = False
    """Whether publishing would be refused for lack of a choice of node."""
    mends_notification: bool = False
    """Whether publishing replaces the URL that release 0.1.0 gave the panel's channel."""

    @property
    def offers_changes(self) -> bool:
        """Whether a request that publishes would change anything, if this one did not."""
        has_rows = any(map(self.counts.get, ("new", "changed", "removed")))
        return has_rows or bool(self.file_steps) or self.mends_notification

    def for_replay(self) -> Self:
        """Return the part of this report that is stored, which is bounded."""
        return replace(self, lines=[], file_steps=[])


class Terms(msgspec.Struct, kw_only=True):
    """What holds for every row of one adoption."""

    accepted: set[str]
    active: bool | None
    node: str | None
    publish: bool
    merges: bool
    """Whether changes in the source are taken over. A crontab's are only reported."""
    cautious: bool
    """Whether the source may be no successor of the last one, so that nothing comes unasked."""

    def overrules(self, row: SourceRow) -> bool:
        """Return whether a row's conflicts are to be settled in the source's favour."""
        return row.row in self.accepted

    def result_of_new(self, row: SourceRow) -> RowResult:
        """Return what becomes of a row that was not adopted before, by its verdict so far."""
        if self.cautious:
            row.judge("decision", Message("the last backup did not bring it; accepting adds it"))
        undecided = row.verdict == "decision" and row.row not in self.accepted
        return "left_out" if undecided or row.verdict == "broken" else "new"


def report_line(row: SourceRow, *, kind: RowKind, name: str, result: RowResult) -> ReportLine:
    """Return what a report says of a row."""
    return ReportLine(
        row=row.row, verdict=row.verdict, reasons=row.reasons, kind=kind, id=name, fate=result
    )


def gone_line(
    row: SourceRow, reason: Message, terms: Terms, *, kind: RowKind, name: str
) -> ReportLine:
    """Return the line of something that the source no longer has. It never goes unasked."""
    row.judge("decision", reason)
    result: RowResult = "removed" if terms.overrules(row) else "conflict"
    return report_line(row, kind=kind, name=name, result=result)
