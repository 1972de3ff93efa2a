"""Running totals, which outlive the rows that they count.

Each node has its own rows for a Project's totals, so that nodes do not wait for each other. A
Task's totals have one row each, which the Task's head guards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from ql3.model.runs.run import Outcome, Run
from ql3.store.database import Database, Key

LOG_BYTES = "log_bytes"
LATENESS_BOUNDS_MS = (10, 100, 1000, 10_000, 60_000, 600_000)
"""The upper ends of the buckets of the lateness histogram."""

_OF_TASKS = ""
"""Stands in place of the node in the rows of Tasks.

Their names are `TASK COUNTER`, so that a Task's rows lie on one page.
"""


class _Increment(msgspec.Struct, kw_only=True):
    node: str
    project_id: str
    name: str
    value: int


def of_attempt(run: Run, outcome: Outcome) -> dict[Key, int]:
    """Return what an Attempt that has just ended adds to each (Project, counter)."""
    counts = {LOG_BYTES: outcome.log_bytes}
    if run.finished_at_ms is not None:
        counts[f"runs {run.state}"] = 1
    if run.attempt == 1 and run.scheduled_for_ms is not None and run.started_at_ms is not None:
        late_ms = max(0, run.started_at_ms - run.not_before_ms)
        bucket = next((bound for bound in LATENESS_BOUNDS_MS if late_ms <= bound), "over")
        counts["lateness sum"] = late_ms
        counts[f"lateness {bucket}"] = 1
    return {(run.project_id, name): count for name, count in counts.items()}


def _of_results(concluded: Iterable[Run]) -> Counter[Key]:
    """Return what Runs that have succeeded or failed for good add to their Tasks' counters."""
    counts: Counter[Key] = Counter()
    for run in concluded:
        if run.state != "succeeded":
            counts[run.project_id, f"{run.task_id} failures"] += 1
            continue
        took_ms = (run.finished_at_ms or 0) - (run.started_at_ms or 0)
        counts[run.project_id, f"{run.task_id} successes"] += 1
        counts[run.project_id, f"{run.task_id} success_ms"] += max(0, took_ms)
    return counts


def add(db: Database, node: str, counts: Mapping[Key, int], concluded: Iterable[Run] = ()) -> None:
    """Add to a node's counters, by (Project, counter), and count the results of Runs.

    It is one statement. The caller holds the heads of the Tasks of `concluded`.
    """
    increments = [
        _Increment(node=owner, project_id=project_id, name=name, value=count)
        for owner, of_owner in ((_OF_TASKS, _of_results(concluded)), (node, counts))
        for (project_id, name), count in sorted(of_owner.items())
        if count
    ]
    db.insert(
        "tallies",
        increments,
        "ON CONFLICT (node, project_id, name) DO UPDATE SET value = tallies.value + excluded.value",
    )


def totals(db: Database, project_id: str | None = None) -> Counter[str]:
    """Return each counter's sum over all nodes, for one Project or for all."""
    rows = db.rows(
        """
        SELECT name, sum(value) AS total FROM tallies
        WHERE node > $of_tasks AND project_id = coalesce($project_id, project_id)
        GROUP BY name
        """,
        of_tasks=_OF_TASKS,
        project_id=project_id,
    )
    return Counter({row["name"]: int(row["total"]) for row in rows})


def task_totals(db: Database, project_id: str) -> defaultdict[str, Counter[str]]:
    """Return the totals of a Project's Tasks, by counter and then by Task."""
    rows = db.rows(
        "SELECT name, value FROM tallies WHERE node = $of_tasks AND project_id = $project_id",
        of_tasks=_OF_TASKS,
        project_id=project_id,
    )
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        task_id, _, counter = row["name"].rpartition(" ")
        found[counter][task_id] = row["value"]
    return found
