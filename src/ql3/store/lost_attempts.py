"""Gives up the Attempts of a silent node, once they are no longer waited for."""

from ql3.model.runs.run import Outcome, Run
from ql3.model.tasks.definitions import Schemas
from ql3.store import endings, logs
from ql3.store.database import Database


def give_up(
    db: Database, schemas: Schemas, lost: list[Run], *, recorder: str, error: str, now_ms: int
) -> None:
    """End the running Attempts of these Runs as lost. The caller has locked their node.

    `recorder` is the node whose counters take them.
    """
    outcomes = {}
    for run in lost:
        attempt = (run.run_id, run.attempt)
        log_bytes = logs.shipped_size(db, attempt)
        outcomes[attempt] = Outcome(state="lost", error=error, log_bytes=log_bytes)
    endings.finish(db, schemas, recorder, outcomes, now_ms)
    db.wake_daemons()
