"""A Finding: one thing that ql3 has to say about a due time or a problem."""

import shlex
from datetime import tzinfo

import msgspec

from ql3.model.fields import Record
from ql3.model.runs.run import Run, Skip, StopReason
from ql3.model.units import format_duration, format_time

DURATION = "took"
"""The name of the value that is a length of time, in milliseconds."""

_TIMES = ("since", "until", "next", "last")
"""The names of the values that are points in time, in milliseconds."""

_CODE_OF_STOP_REASON: dict[StopReason, str] = {
    "user": "cancelled",
    "replaced": "replaced",
    "superseded": "outdated",
    "restored": "discarded",
}


class Finding(Record):
    """A code from the table of sentences, with the values that fill its sentence in."""

    code: str
    values: dict[str, str | int]
    due_at_ms: int | None = None
    sentence: str = ""
    remedy: str | None = msgspec.field(default=None, name="mend")
    """A command that mends the cause, or shows more of it."""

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
        """Return a copy with its English sentence and its remedy filled in."""
        # The daemon makes Findings and never words them, so it is spared the table.
        from ql3.model.sentences import SENTENCES

        wording = SENTENCES[self.code]
        words = self.words(zone)
        quoted = {name: shlex.quote(word) for name, word in words.items()}
        return msgspec.structs.replace(
            self,
            sentence=wording.sentence.format_map(words),
            remedy=wording.remedy.format_map(quoted) if wording.remedy else None,
        )


def _as_text(name: str, value: str | int, zone: tzinfo) -> str:
    if isinstance(value, str):
        return value
    if name in _TIMES:
        return format_time(value, zone)
    return format_duration(value, parts=2) if name == DURATION else str(value)


def of_finished(run: Run) -> Finding:
    """Say how a Run ended."""
    code: str = run.state
    if run.state == "cancelled":
        code = _CODE_OF_STOP_REASON[run.stop_reason or "superseded"]
    elif run.state == "failed" and run.error:
        code = "unstartable"
    took_ms = 0
    if run.started_at_ms and run.finished_at_ms:
        took_ms = max(0, run.finished_at_ms - run.started_at_ms)
    return Finding.of(
        code,
        run.scheduled_for_ms,
        task=run.task_id,
        run=run.run_id,
        code=run.exit_code,
        error=run.error,
        took=took_ms,
    )


def of_skip(skip: Skip, due_at_ms: int) -> Finding:
    """Say why one of a Skip's due times made no Run."""
    code: str = skip.reason
    if skip.reason == "missed" and skip.daemon_down:
        code = "missed_down"
    elif skip.reason == "backlog" and skip.behind_run_id is None:
        code = "held_up"
    return Finding.of(
        code, due_at_ms, task=skip.task_id, trigger=skip.trigger_id, other=skip.behind_run_id
    )
