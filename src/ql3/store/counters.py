"""Running totals, which outlive the rows that they count. Each node writes only its own."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from ql3.model.runs.run import Outcome, Run
from ql3.store.database import Database, Key

LOG_BYTES = "log_bytes"
LATENESS_BOUNDS_MS = (10, 100, 1000, 10_000, 60_000, 600_000)
"""The upper ends of the buckets of the lateness histogram."""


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


def add(db: Database, node: str, counts: Mapping[Key, int]) -> None:
    """Add to a node's counters, by (Project, counter)."""
    increments = [
        _Increment(node=node, project_id=project_id, name=name, value=count)
        for (project_id, name), count in sorted(counts.items())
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
        WHERE project_id = coalesce($project_id, project_id)
        GROUP BY name
        """,
        project_id=project_id,
    )
    return Counter({row["name"]: int(row["total"]) for row in rows})
