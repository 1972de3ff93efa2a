"""What the person who adopts a source decides, and what they are told."""

from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from ql3.model.adoption import SourceRow
from ql3.operations.operation import WriteResult

RowKind = Literal["task", "variable", "app"]
RowResult = Literal["new", "adopted", "left_out"]
"""Whether a row is adopted by this request, was adopted before, or is not adopted."""


class Choices(msgspec.Struct, kw_only=True, rename="camel"):
    """What the person who adopts has decided."""

    accept: list[str] = []
    """Rows that need a decision, and are to be adopted as the report describes."""
    active: bool | None = None
    """Switch the adopted Triggers on or off."""


class ReportLine(SourceRow, kw_only=True):
    """What becomes of one row."""

    kind: RowKind
    id: str
    fate: RowResult
    schedule: str = ""


class Report(WriteResult, kw_only=True):
    """What becomes of a source."""

    lines: list[ReportLine] = []
    """A replay lists none."""
    counts: dict[str, int] = {}
    switched: int = 0
    first_time: bool = False
    notes: list[str] = []

    def for_replay(self) -> Self:
        """Return the part of this report that is stored, which is bounded."""
        return replace(self, lines=[])


def report_line(row: SourceRow, *, kind: RowKind, name: str, result: RowResult) -> ReportLine:
    """Return what a report says of a row."""
    return ReportLine(
        row=row.row, verdict=row.verdict, reasons=row.reasons, kind=kind, id=name, fate=result
    )
