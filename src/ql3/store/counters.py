"""Running totals, which outlive the rows that they count."""

from collections import Counter
from collections.abc import Mapping

from ql3.model.runs.run import Outcome, Run
from ql3.store.database import Database, Key

LOG_BYTES = "log_bytes"
LATENESS_BOUNDS_MS = (10, 100, 1000, 10_000, 60_000, 600_000)


def of_attempt(run: Run, outcome: Outcome) -> dict[Key, int]:
    counts = {LOG_BYTES: outcome.log_bytes}
    if run.finished_at_ms is not None:
        counts[f"runs {run.state}"] = 1
    if run.attempt == 1 and run.scheduled_for_ms is not None and run.started_at_ms is not None:
        late = max(0, run.started_at_ms - run.not_before_ms)
        counts["lateness sum"] = late
        counts[
            f"lateness {next((bound for bound in LATENESS_BOUNDS_MS if late <= bound), 'over')}"
        ] = 1
    return {(run.project_id, name): count for name, count in counts.items()}


def add(db: Database, node: str, counts: Mapping[Key, int]) -> None:
    db.insert_rows(
        "tallies",
        "node, project_id, name, value",
        [(node, *key, count) for key, count in sorted(counts.items()) if count],
        "ON CONFLICT (node, project_id, name) DO UPDATE SET value = tallies.value + excluded.value",
    )


def totals(db: Database, project_id: str | None = None) -> Counter[str]:
    sql = "SELECT name, sum(value) FROM tallies WHERE project_id = coalesce(?, project_id) GROUP BY name"
    return Counter({name: int(total) for name, total in db.query(sql, project_id)})
