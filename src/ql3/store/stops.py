"""The times at which a Task's Triggers were paused, disabled or stale, from their revisions."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from typing import Literal

import msgspec

from ql3.model.schedules.due_times import END_MS
from ql3.store.database import Database, Key, from_row

Stop = Literal["paused", "disabled", "stale"]


class _Revision(msgspec.Struct):
    """What decides, in a revision of a Task or of a Trigger, whether the Trigger fires."""

    trigger_id: str | None
    task_revision: int
    effective_at_ms: int
    enabled: bool


class _History:
    """The revisions of one Task or Trigger, oldest first."""

    def __init__(self, revisions: list[_Revision]) -> None:
        self._revisions = revisions
        # After a clock was set back, a revision may take effect before an older one did.
        backwards = accumulate((revision.effective_at_ms for revision in revisions[::-1]), min)
        self._starts_ms = list(backwards)[::-1]

    def at(self, due_ms: int) -> tuple[_Revision | None, int]:
        """Return the revision in force for a due time, and the last time for which it is."""
        index = bisect_left(self._starts_ms, due_ms)
        last_ms = self._starts_ms[index] if index < len(self._starts_ms) else END_MS
        return (self._revisions[index - 1] if index else None), last_ms


class Stops:
    """Tells whether a Trigger of one Task could fire at a time."""

    def __init__(self, db: Database, task_key: Key) -> None:
        by_trigger = defaultdict(list)
        for revision in _revisions(db, task_key):
            by_trigger[revision.trigger_id].append(revision)
        self._task = _History(by_trigger.pop(None, []))
        self._triggers = {name: _History(revisions) for name, revisions in by_trigger.items()}

    def at(self, trigger_id: str, due_ms: int) -> tuple[Stop | None, int]:
        """Return what stopped a Trigger at a due time, and a time up to which the same holds."""
        task, task_last_ms = self._task.at(due_ms)
        trigger, trigger_last_ms = self._triggers[trigger_id].at(due_ms)
        last_ms = min(task_last_ms, trigger_last_ms)
        if task is None or trigger is None:
            return None, last_ms
        if not task.enabled:
            return "paused", last_ms
        if not trigger.enabled:
            return "disabled", last_ms
        return ("stale" if trigger.task_revision < task.task_revision else None), last_ms


def _revisions(db: Database, task_key: Key) -> list[_Revision]:
    """Read the revisions without decoding them: `enabled` is the last key of their content."""
    rows = db.rows(
        """
        SELECT NULL AS trigger_id, r.revision, r.revision AS task_revision, r.effective_at_ms,
            r.content NOT LIKE '%"enabled":false_' AS enabled
        FROM {keys:tasks}
        {lookup: task_revisions r ON r.project_id = k.project_id AND r.task_id = k.id}
        UNION ALL
        SELECT r.trigger_id, r.revision, r.task_revision, r.effective_at_ms,
            r.content NOT LIKE '%"enabled":false_'
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id}
        {lookup: trigger_revisions r ON r.project_id = t.project_id AND r.trigger_id = t.trigger_id}
        ORDER BY revision
        """,
        tasks=[task_key],
    )
    return [from_row(_Revision, row) for row in rows]
