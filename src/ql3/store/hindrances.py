"""Says what keeps Runs waiting, for `why`, `status`, the daemon's log and notices alike."""

from ql3.deployment.folder import Deployment
from ql3.model import findings
from ql3.model.findings import Finding
from ql3.model.runs.run import Run
from ql3.model.runs.waiting import (
    Hindrance,
    WaitingRun,
    has_label,
    hindrance,
    is_overdue,
    was_withdrawn,
)
from ql3.store import attempts, blackout_fence, nodes, queue
from ql3.store.database import Database

_CODE_OF_HINDRANCE: dict[Hindrance, str] = {
    "no_daemon": "unserved",
    "unsupported": "declined",
    "draining": "draining",
    "reserved_slots": "behind_share",
}
"""The hindrances whose sentences need no further values."""

EXPECTED = ("held_by_blackout", "behind_lock", "behind_lock_waiter")
"""The codes of waits that were asked for, and so are no problem however long they last."""


class Hindrances:
    """Asks the rule that the dispatcher obeys, on behalf of all serving nodes."""

    def __init__(self, db: Database, deployment: Deployment, now_ms: int) -> None:
        self._db = db
        self._now_ms = now_ms
        self._nodes = nodes.serving(db, deployment)
        self._capacities = [
            node.capacity(len(attempts.running(db, node.name))) for node in self._nodes
        ]

    def explain(self, run: Run) -> Finding:
        """Say why a Run waits. It must have been read in the same read transaction."""
        if held := blackout_fence.explain(self._db, run, self._now_ms):
            return held
        (waiting,) = queue.waiting(self._db, [run.run_id], self._now_ms)
        waiting.declined_by = queue.declined_by(self._db, [run.run_id]).get(run.run_id, ())
        if waiting.locks and (finding := self._explain_lock(run, waiting)):
            return finding
        match reason := hindrance(waiting, self._capacities, self._now_ms):
            case None | "too_early":
                return self._explain_unhindered(run)
            case "no_node_with_label" | "draining" if _needs_parent_node(run):
                return self._explain_parent_node(run, is_draining=reason == "draining")
            case "no_node_with_label":
                return findings.of_run(run, "no_node", label=run.node_label)
            case "yielding":
                return findings.of_run(run, "behind_run", other=waiting.yields_to_run_id)
            case "task_running":
                return findings.of_run(run, "behind_run", other=waiting.running_run_id)
            case "no_free_slot":
                return findings.of_run(run, "behind_slots", slots=self._slots_for(run))
            case _:
                return findings.of_run(run, _CODE_OF_HINDRANCE[reason])

    def _explain_lock(self, run: Run, waiting: WaitingRun) -> Finding | None:
        """Say for which lock a Run waits, or return None if that is not what keeps it."""
        from ql3.store import lock_queue, lock_waits

        waiting.lock_wait = lock_queue.wait_of(self._db, waiting, self._capacities, self._now_ms)
        reason = hindrance(waiting, self._capacities, self._now_ms)
        # Whoever starts a Run and waits for it needs no daemon, but does need the locks.
        may_start_itself = reason == "no_daemon" and run.cause in ("manual", "retry")
        if waiting.lock_wait is None or not (reason == "lock" or may_start_itself):
            return None
        serving = [node.name for node in self._nodes]
        return lock_waits.explain(
            self._db, run, waiting.lock_wait, serving=serving, now_ms=self._now_ms
        )

    def _explain_unhindered(self, run: Run) -> Finding:
        """Say why a Run waits that needs nothing but its time, and a daemon to start it."""
        is_early = run.not_before_ms > self._now_ms
        if was_withdrawn(run) and run.error:
            return findings.of_run(run, "start_fails", error=run.error)
        if was_withdrawn(run) and is_early:
            return findings.of_run(run, "start_failed", until=run.not_before_ms)
        if is_early and run.failed_run_id and not run.attempt:
            return findings.of_run(
                run, "inherited_retry", other=run.failed_run_id, until=run.not_before_ms
            )
        if is_early:
            code = "retry_wait" if run.state == "retry_wait" else "delayed"
            return findings.of_run(run, code, until=run.not_before_ms)
        if is_overdue(run, self._now_ms):
            return findings.of_run(run, "not_started", since=run.not_before_ms)
        return findings.of_run(run, "starting")

    def _explain_parent_node(self, run: Run, *, is_draining: bool) -> Finding:
        """Say what has become of the node on which a follower is to run after its parent."""
        if is_draining:
            code = "parent_node_draining"
        elif any(node.name == run.node_label for node in nodes.every(self._db)):
            code = "parent_node_down"
        else:
            code = "parent_node_forgotten"
        return findings.of_run(run, code, node=run.node_label)

    def _slots_for(self, run: Run) -> int:
        return sum(
            node.concurrency
            for node, capacity in zip(self._nodes, self._capacities, strict=True)
            if has_label(capacity, run.node_label) and not node.draining
        )


def _needs_parent_node(run: Run) -> bool:
    return bool(run.node_label and run.followed and run.followed.node == run.node_label)
