"""Decides when a fan-in fires: once all its Tasks have succeeded for a due time, and are at rest.

Each success that finds the set complete leaves a hold, of which a Trigger has one for a due time.
The hold becomes an event when no work for that due time is under way above the fan-in, so the two
sides of a diamond that both run again give one Run. Whoever writes a hold has locked the fan-in's
Task, and reads afterwards: of two Runs that end at once on two nodes, only the second sees both.
"""

from collections.abc import Collection, Iterable

import msgspec

from ql3.model.runs.due_states import works
from ql3.model.runs.run import FAILURES, Run
from ql3.model.schedules.schedule import ALL_EVENT
from ql3.model.tasks.heads import TriggerHead
from ql3.store import chains, definitions, due_runs, fan_in_upstreams, parents, runs
from ql3.store.database import Database, Key, columns


class Hold(msgspec.Struct, frozen=True, kw_only=True):
    """A due time for which a fan-in will fire when the work above it has ended."""

    project_id: str
    task_id: str
    due_at_ms: int
    trigger_id: str

    @property
    def trigger_key(self) -> Key:
        """The Project and the id of the fan-in."""
        return self.project_id, self.trigger_id


def completed(
    db: Database, heads: Iterable[TriggerHead], ended: list[Run]
) -> list[tuple[TriggerHead, Run]]:
    """Return the fan-ins that these ends complete, each with its parent.

    The ends, and the events that they give other followers, must be written already.
    """
    heads_by_key = {(head.project_id, head.trigger_id): head for head in heads}
    upstreams = fan_in_upstreams.of_heads(db, heads_by_key.values())
    successes = [run for run in ended if run.state == "succeeded"]
    candidates = {
        Hold(
            project_id=head.project_id,
            task_id=head.task_id,
            due_at_ms=run.due_at_ms,
            trigger_id=head.trigger_id,
        ): head
        for key, head in heads_by_key.items()
        for run in successes
        if run.project_id == head.project_id and run.task_id in upstreams[key]
    }
    holds = [hold for hold, head in candidates.items() if _parent(db, head, hold.due_at_ms)]
    db.insert("fan_in_holds", holds, "ON CONFLICT DO NOTHING")
    return release(db, holds, heads_by_key)


def release(
    db: Database, holds: list[Hold], heads: dict[Key, TriggerHead]
) -> list[tuple[TriggerHead, Run]]:
    """Remove the holds that nothing keeps, and return the firings that they stand for."""
    # All are judged first, since one hold is work under way for a fan-in further down.
    free = [hold for hold in holds if is_free(db, hold, heads[hold.trigger_key])]
    firings = []
    for hold in free:
        head = heads[hold.trigger_key]
        was_held = _remove(db, hold)
        if was_held and _is_listening(head) and (parent := _parent(db, head, hold.due_at_ms)):
            firings.append((head, parent))
    return firings


def is_free(db: Database, hold: Hold, head: TriggerHead) -> bool:
    """Return whether a hold has nothing left to wait for."""
    return not _is_listening(head) or not under_way(db, head, hold.due_at_ms)


def heads_of(db: Database, holds: Iterable[Hold]) -> dict[Key, TriggerHead]:
    """Return the Triggers of these holds."""
    found = definitions.triggers(db, {hold.trigger_key for hold in holds})
    return {key: trigger.head for key, trigger in found.items()}


def holds_after(db: Database, after: Hold | None, limit: int) -> list[Hold]:
    """Return a page of the holds of all Projects."""
    after = after or Hold(project_id="", task_id="", due_at_ms=0, trigger_id="")
    return db.records(
        Hold,
        f"""
        SELECT {columns(Hold)} FROM fan_in_holds
        WHERE (project_id, task_id, due_at_ms, trigger_id)
            > ($project_id, $task_id, $due_at_ms, $trigger_id)
        ORDER BY project_id, task_id, due_at_ms, trigger_id
        LIMIT $limit
        """,
        limit=limit,
        **msgspec.structs.asdict(after),
    )


def _result(db: Database, task_key: Key, due_at_ms: int) -> Run | None:
    """Return the Run that last succeeded or failed for a due time. Cancelled ones do not count."""
    project_id, _ = task_key
    results = [work.result for work in works(due_runs.at(db, task_key, due_at_ms))]
    run_ids = [run.run_id for run in results if run.state in ("succeeded", *FAILURES)]
    return runs.find(db, project_id, max(run_ids)) if run_ids else None


def under_way(db: Database, head: TriggerHead, due_at_ms: int) -> list[str]:
    """Return the Tasks that have work for a due time, among a fan-in's and those above them."""
    named = fan_in_upstreams.of_head(db, head)
    return busy(db, head.project_id, chains.with_ancestors(db, head.project_id, named), due_at_ms)


def busy(db: Database, project_id: str, task_ids: Collection[str], due_at_ms: int) -> list[str]:
    """Return those of the Tasks that have an unfinished Run, an event or a hold for a due time."""
    # In one statement, since another node may turn one of the three into the next meanwhile.
    return db.values(
        """
        SELECT k.id AS task_id
        FROM {keys:tasks}
        {lookup: runs r {index:runs_unfinished}
            ON r.project_id = k.project_id AND r.task_id = k.id AND r.finished_at_ms IS NULL}
        WHERE r.due_at_ms = $due_at_ms
        UNION
        SELECT k.id
        FROM {keys:tasks}
        {lookup: triggers t {index:triggers_of_task}
            ON t.project_id = k.project_id AND t.task_id = k.id}
        {lookup: waiting_events e ON e.project_id = t.project_id AND e.trigger_id = t.trigger_id}
        WHERE e.due_at_ms = $due_at_ms
        UNION
        SELECT k.id
        FROM {keys:tasks}
        {lookup: fan_in_holds h
            ON h.project_id = k.project_id AND h.task_id = k.id AND h.due_at_ms = $due_at_ms}
        ORDER BY task_id
        """,
        tasks=[(project_id, task_id) for task_id in task_ids],
        due_at_ms=due_at_ms,
    )


def _is_listening(head: TriggerHead) -> bool:
    return head.event == ALL_EVENT and head.is_listening


def _parent(db: Database, head: TriggerHead, due_at_ms: int) -> Run | None:
    """Return the Run that completed a fan-in's set, with the parameters of all, if it is complete.

    A Task whose last Run failed is not ready, whatever came before: its output may be half written.
    Of two values of a parameter, that of the Task named later wins, whichever Run ended last.
    """
    successes = []
    for task_id in fan_in_upstreams.of_head(db, head):
        run = _result(db, (head.project_id, task_id), due_at_ms)
        if run is None or run.state != "succeeded":
            return None
        successes.append(run)
    return parents.merged(successes)


def _remove(db: Database, hold: Hold) -> bool:
    """Delete a hold, and return whether it was still there."""
    removed = db.execute(
        """
        DELETE FROM fan_in_holds
        WHERE project_id = $project_id AND task_id = $task_id AND due_at_ms = $due_at_ms
            AND trigger_id = $trigger_id
        """,
        **msgspec.structs.asdict(hold),
    )
    return removed > 0
