"""Runs jobs on this machine, under a supervisor process that outlives the caller."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ql3.deployment.folder import Deployment
from ql3.model.runs.run import Containment
from ql3.runner import fence, logs, receipts
from ql3.runner.fence import Fence
from ql3.runner.interface import JobEnded, JobEvent, JobWithdrawn
from ql3.runner.job_spec import JobSpec
from ql3.runner.local import containment, launches, recovery
from ql3.runner.local.supervisors import Supervisors
from ql3.runner.reports import AttemptKey, CannotLaunch, Ending, Problem

_SHARED_START_TIMEOUT_MS = 10_000
_READ_OBSTACLES_EVERY = 1.0
_LONGEST_GRACE = 0.25
"""The share of the time until the fence that a job may be given between TERM and KILL."""


class LocalRunner:
    """The `Runner` that keeps what it knows in receipts, so that a restart loses nothing."""

    def __init__(self, deployment: Deployment, *, shared: bool = False) -> None:
        """`shared` says that other runners may use the deployment at the same time.

        Each one's supervisor takes a moment to start, so a fresh claim is then left alone.
        """
        self._deployment = deployment
        self._start_timeout_ms = _SHARED_START_TIMEOUT_MS if shared else 0
        self._supervisors = Supervisors(deployment.spool, deployment.settings.concurrency)
        self._heard = self._supervisors.heard
        self._fence: Fence | None = None
        self._stopping: set[AttemptKey] = set()
        self._unlaunchable: dict[AttemptKey, Ending] = {}
        self._sweeper = recovery.Sweeper()
        self._read_obstacles_at = 0.0

    def containment(self, spec: JobSpec) -> Containment | None:
        """Return what this machine has for a job that asks for the sandbox."""
        return containment.of_job(self._deployment.settings, spec)

    def reserve(self, attempt: AttemptKey) -> None:
        """Write the Attempt's receipt."""
        # A cluster's restored database may give out the key of a job that we still remember.
        self._heard.forget(attempt)
        receipts.create(self._receipt_path(attempt))

    def start(self, specs: Sequence[JobSpec], not_before_ms: int | None = None) -> None:
        """Hand the jobs to the supervisor. One that cannot be launched has failed at once."""
        ready = []
        for spec in specs:
            try:
                launch = launches.prepare(self._deployment, spec, not_before_ms)
            except CannotLaunch as error:
                ending = Ending(state="failed", error=error.problem)
                self._unlaunchable[spec.attempt] = ending
                with suppress(OSError):  # Only our successor needs it there.
                    receipts.add(self._receipt_path(spec.attempt), "ended", ending)
            else:
                ready.append(launch._replace(fence=self._fence) if spec.fenced else launch)
        self._supervisors.send(ready)

    def stop(self, attempt: AttemptKey) -> None:
        """Write the intent to kill into the receipt, where any supervisor finds it."""
        self._stopping.add(attempt)
        self._record_stop(attempt)
        self._supervisors.stop(attempt)

    def extend_fence(self, seconds: float) -> None:
        """Publish a new deadline, where every supervisor of this node finds it."""
        span_ms = max(0, round(seconds * 1000))
        self._fence = Fence(
            path=f"{self._deployment.spool}/fence",
            deadline_ms=receipts.uptime_ms() + span_ms,
            grace_ms=min(self._deployment.settings.kill_grace, round(span_ms * _LONGEST_GRACE)),
        )
        fence.publish(self._fence)

    def collect(self, attempts: Iterable[AttemptKey]) -> list[JobEvent]:
        """Ask our supervisors, and read the receipts of the Attempts that they cannot tell of."""
        self._supervisors.receive()
        self._sweeper.begin_turn()
        events = []
        for attempt in attempts:
            if self._supervisors.hold(attempt):
                continue
            event = self._final_event(attempt)
            if event:
                events.append(event)
            elif attempt in self._stopping:
                self._record_stop(attempt)  # A receipt that was written anew has lost it.
        return events

    def obstacles(self, attempts: Iterable[AttemptKey]) -> dict[AttemptKey, Problem | None]:
        """Read the receipts, but only once a second, since there is hardly ever anything new."""
        now = time.monotonic()
        if now < self._read_obstacles_at:
            return {}
        self._read_obstacles_at = now + _READ_OBSTACLES_EVERY
        return {key: receipts.read_path(self._receipt_path(key)).obstacle for key in attempts}

    def forget(self, attempt: AttemptKey) -> None:
        """Remove the receipt, and in a cluster the log too, since the database has it."""
        if self._deployment.clustered:
            logs.remove(logs.path_of(self._deployment.logs, *attempt))
        receipts.remove(self._receipt_path(attempt))
        self._stopping.discard(attempt)
        self._unlaunchable.pop(attempt, None)
        self._heard.forget(attempt)

    def attempts(self) -> set[AttemptKey]:
        """Return the Attempts that have a receipt."""
        return receipts.attempts_in(self._deployment.receipts)

    @property
    def watched(self) -> int:
        """The number of jobs that our supervisors hold."""
        return self._supervisors.watched

    @property
    def readers(self) -> list[int]:
        """The pipes from the supervisors."""
        return self._supervisors.readers

    @property
    def writers(self) -> list[int]:
        """The pipes to the supervisors that have not taken all launches."""
        return self._supervisors.writers

    def warm_up(self, jobs: int = 1) -> None:
        """Start the supervisors, so that the jobs need not wait for Python."""
        self._supervisors.warm_up(jobs)

    def rest(self) -> None:
        """Let the supervisors go, unless one would have to stay for a background process."""
        self._supervisors.rest()

    def close(self) -> None:
        """Let the supervisors go. They see their jobs to their end first."""
        self._supervisors.close()

    def _final_event(self, attempt: AttemptKey) -> JobEvent | None:
        """Return what became of an Attempt, from what we saw ourselves and from its receipt."""
        if ending := self._heard.ended.get(attempt) or self._unlaunchable.get(attempt):
            return JobEnded(attempt=attempt, ending=ending)
        if attempt in self._heard.refused:
            return JobWithdrawn(attempt=attempt, problem=self._heard.refused[attempt])
        problem = self._heard.stranded.get(attempt)
        start_timeout_ms = 0 if problem else self._start_timeout_ms
        event = recovery.final_event(self._deployment, attempt, start_timeout_ms, self._sweeper)
        if isinstance(event, JobWithdrawn):
            event.problem = problem
        return event

    def _record_stop(self, attempt: AttemptKey) -> None:
        path = self._receipt_path(attempt)
        if "stop" not in receipts.read_path(path).words:
            with suppress(OSError):  # `collect` tries again.
                receipts.add(path, "stop")

    def _receipt_path(self, attempt: AttemptKey) -> str:
        return receipts.path_of(self._deployment.receipts, *attempt)
