"""What a change to their Tasks does to the Backfills that run."""

from ql3.model.runs.backfills import AffectedBackfill, Backfill, keeps_firing
from ql3.model.tasks.plans import Plan
from ql3.store import backfills, takeovers
from ql3.store.database import Database


def preview(db: Database, plan: Plan) -> list[AffectedBackfill]:
    """Say what a Plan would do to the Backfills of its Tasks, and write nothing."""
    return [affected for _, affected in _outcomes(db, plan)]


def apply(db: Database, plan: Plan, now_ms: int) -> list[AffectedBackfill]:
    """End the Backfills of the Tasks that a written Plan has stopped from firing.

    The caller holds the Tasks' heads, and has settled their waiting Runs.
    """
    outcomes = _outcomes(db, plan)
    for backfill, affected in outcomes:
        if affected.outcome == "ends":
            from ql3.store import backfill_steps  # Few changes meet a Backfill.

            backfill.state = "superseded"
            backfills.save(db, backfill)
            backfill_steps.finish_if_idle(db, backfill, now_ms)
    return [affected for _, affected in outcomes]


def _outcomes(db: Database, plan: Plan) -> list[tuple[Backfill, AffectedBackfill]]:
    unfinished = backfills.unfinished_of(db, plan.edited_tasks())
    running = [
        backfill
        for backfill in unfinished
        if backfill.state == "running" and not backfill.has_all_results
    ]
    if not running:
        return []
    tasks = {change.key: change.task for change in plan.tasks}
    pins = takeovers.pins_after(db, {backfill.task_key for backfill in running}, plan)
    outcomes = []
    for backfill in running:
        is_firing = keeps_firing(tasks[backfill.task_key], pins[backfill.task_key].values())
        affected = AffectedBackfill(
            backfill_id=backfill.backfill_id,
            task_id=backfill.task_id,
            outcome="carries_on" if is_firing else "ends",
        )
        outcomes.append((backfill, affected))
    return outcomes
