"""A Finding: one thing that ql3 has to say about a due time or a problem."""

from datetime import tzinfo
from typing import get_args

import msgspec

from ql3.model.fields import Record
from ql3.model.ids import LOCAL_NODE
from ql3.model.outages import Outage, OutageCause
from ql3.model.runs.run import Run, Skip
from ql3.model.units import format_duration, format_time

DURATIONS = ("took", "limit", "usual")
"""The names of the values that are lengths of time, in milliseconds."""

_TIMES = ("since", "until", "next", "last")
"""The names of the values that are points in time, in milliseconds."""

_CODE_OF_CAUSE = {cause: f"missed_{cause}" for cause in get_args(OutageCause)}
_CODE_OF_CAUSE["not_running"] = "missed_down"


class Finding(Record):
    """A code from the table of sentences, with the values that fill its sentence in."""

    code: str
    values: dict[str, str | int]
    due_at_ms: int | None = None
    sentence: str = ""
    remedy: str | None = msgspec.field(default=None, name="mend")
    """A command that mends the cause, or shows more of it."""
    repair: str | msgspec.UnsetType = msgspec.UNSET
    """A command that makes up for its due time, where the remedy does not."""
    causes: "list[Finding] | msgspec.UnsetType" = msgspec.UNSET
    """What explains it. Their sentences follow its own, and the last of their remedies is its."""

    @classmethod
    def of(
        cls, code: str, due_at_ms: int | None = None, /, **values: str | int | None
    ) -> "Finding":
        """Make a Finding that is not yet worded. Values that are None are left out."""
        present = {name: value for name, value in values.items() if value is not None}
        return cls(code=code, values=present, due_at_ms=due_at_ms)

    def words(self, zone: tzinfo) -> dict[str, str]:
        """Return the values as text, with times in this zone."""
        return {name: _as_text(name, value, zone) for name, value in self.values.items()}

    def worded(self, zone: tzinfo) -> "Finding":
        """Return a copy with its English sentence and its remedy filled in.

        The value `daemon` names the node of a cluster that it is about, and goes in front.
        """
        # The daemon makes Findings and never words them, so it is spared the table.
        from ql3.model import hints
        from ql3.model.sentences.table import SENTENCES
        from ql3.model.spans import iso_time

        wording = SENTENCES[self.code]
        words = self.words(zone)
        due_ms = self.due_at_ms or self.values.get("last")
        due = iso_time(due_ms, zone) if isinstance(due_ms, int) else "TIME"
        sentence = wording.sentence.format_map(words)
        remedy = hints.command(wording.remedy, **words | {"due": due}) if wording.remedy else None
        worded = msgspec.structs.replace(
            self,
            sentence=f"{words['daemon']}: {sentence}" if "daemon" in words else sentence,
            remedy=remedy,
        )
        if self.causes:
            worded.causes = [cause.worded(zone) for cause in self.causes]
            for cause in worded.causes:
                worded.sentence += f" {cause.sentence}"
                worded.remedy = cause.remedy or worded.remedy
        return worded


def _as_text(name: str, value: str | int, zone: tzinfo) -> str:
    if isinstance(value, str):
        return value
    if name in _TIMES:
        return format_time(value, zone)
    return format_duration(value, parts=2) if name in DURATIONS else str(value)


def of_run(run: Run, code: str, **values: str | int | None) -> Finding:
    """Say something of a Run."""
    return Finding.of(code, run.triggered_for_ms, task=run.task_id, run=run.run_id, **values)


def of_outage(outage: Outage) -> Finding:
    """Say when a daemon could not work, and why."""
    return Finding.of(
        f"outage_{outage.cause}" if outage.start_known else "outage_ended_unseen",
        daemon=None if outage.node == LOCAL_NODE else outage.node,
        since=outage.began_ms,
        until=outage.ended_ms,
        error=outage.error,
    )


def is_by_lateness(skip: Skip) -> bool:
    """Tell whether a Skip's times made no Run because no daemon reached them in time."""
    return skip.reason == "missed" or (skip.reason == "backlog" and skip.behind_run_id is None)


def of_skip(skip: Skip, due_at_ms: int, outage: Outage | None = None) -> Finding:
    """Say why one of a Skip's due times made no Run. `outage` is the one that holds that time."""
    if outage and is_by_lateness(skip):
        code = _CODE_OF_CAUSE[outage.cause]
        if not outage.start_known:
            code = "missed_ended_unseen"  # It may have hung at that time, and been killed later.
        elif code == "missed_down" and outage.node != LOCAL_NODE:
            code = "missed_node_down"  # The other nodes may have been running, in vain.
        return Finding.of(
            code,
            due_at_ms,
            task=skip.task_id,
            trigger=skip.trigger_id,
            node=outage.node,
            since=outage.began_ms,
            until=outage.ended_ms,
            error=outage.error,
        )
    code = skip.reason
    if skip.reason == "missed" and skip.daemon_down:
        code = "missed_before_start"
    elif skip.reason == "backlog" and skip.behind_run_id is None:
        code = "held_up"
    return Finding.of(
        code, due_at_ms, task=skip.task_id, trigger=skip.trigger_id, other=skip.behind_run_id
    )
