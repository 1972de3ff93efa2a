"""A Runner that starts no process. Its jobs end when the test says so."""

from dataclasses import dataclass
from itertools import count

from ql3.model.units import SECOND
from ql3.runner.interface import JobEnded, JobLost, JobWithdrawn
from ql3.runner.reports import Ending, Problem
from ql3.store import attempts

JOB_MS = 15 * SECOND
EXIT_CODES = {"succeeded": 0, "failed": 3, "cancelled": None}


@dataclass(kw_only=True)
class Job:
    """What really became of one Attempt."""

    attempt: tuple[int, int]
    task_id: str
    behaviour: str
    """`succeeded`, `failed` or `hanging`."""
    fenced: bool
    started_ms: int
    ended_ms: int | None = None
    end_number: int | None = None
    """Its place in the order in which jobs ended, which a clock that is set back does not tell."""
    state: str | None = None
    problem: str | None = None
    collected: bool = False


class StandInRunner:
    """Outlives each daemon, as supervisors and receipts do, and reports its jobs to the ledger."""

    watched = 0
    readers = ()
    writers = ()

    def __init__(self, world, ledger):
        self._world = world
        self._ledger = ledger
        self._held = {}
        self._fence_ms = None
        self._end_numbers = count()
        self.behaviours = dict.fromkeys(ledger.tasks, "succeeded")

    # What the test does

    def alive(self):
        """Return the jobs that have not ended, oldest first."""
        return [job for job in self._held.values() if job and job.state is None]

    def end(self, job, state, problem=None):
        """End a job at this moment."""
        job.state = state
        job.problem = problem
        job.end_number = next(self._end_numbers)
        job.ended_ms = self._world.now_ms

    def advance(self):
        """End the jobs whose time has come."""
        now_ms = self._world.now_ms
        for job in self.alive():
            if job.fenced and now_ms >= self._fence_ms:
                self.end(job, "lost", problem="fenced")
            elif job.behaviour != "hanging" and now_ms >= job.started_ms + JOB_MS:
                self.end(job, job.behaviour)

    def has_news(self):
        """Tell whether a job has just ended, which wakes a daemon."""
        return any(job and job.ended_ms == self._world.now_ms for job in self._held.values())

    # What the daemon does

    def containment(self, spec):
        return None

    def reserve(self, attempt):
        self._held[attempt] = None

    def start(self, specs, not_before_ms=None):
        if specs:
            self._note_recorded()
        for spec in specs:
            assert self._held[spec.attempt] is None, "an Attempt was started twice"
            task_id = spec.argv[-1]
            job = Job(
                attempt=spec.attempt,
                task_id=task_id,
                behaviour=self.behaviours[task_id],
                fenced=spec.fenced,
                started_ms=self._world.now_ms,
            )
            self._held[spec.attempt] = job
            self._ledger.note_start(job)

    def stop(self, attempt):
        raise AssertionError(f"nobody asked for {attempt} to be stopped")

    def extend_fence(self, seconds):
        self._fence_ms = self._world.now_ms + seconds * SECOND

    def collect(self, attempts):
        events = [self._event(attempt) for attempt in attempts]
        return [event for event in events if event]

    def obstacles(self, attempts):
        return {}

    def forget(self, attempt):
        job = self._held.pop(attempt)
        if job and not job.collected:
            self._ledger.note_collected(job)

    def attempts(self):
        return set(self._held)

    def warm_up(self, jobs=1):
        pass

    def rest(self):
        pass

    def _note_recorded(self):
        """Note the ends in the commit that claimed the next jobs, which may be their followers."""
        running = {each.key for each in attempts.running(self._world.db, self._world.node.name)}
        for attempt, job in sorted(self._held.items()):
            if job and job.state and not job.collected and attempt not in running:
                self._ledger.note_collected(job)

    def _event(self, attempt):
        job = self._held[attempt]
        if job is None:
            return JobWithdrawn(attempt=attempt)
        if job.state is None:
            return None
        if job.state == "lost":
            return JobLost(attempt=attempt, problem=Problem(job.problem, {}), log_bytes=0)
        ending = Ending(
            state=job.state,
            exit_code=EXIT_CODES[job.state],
            start_offset_ms=0,
            end_offset_ms=max(0, job.ended_ms - job.started_ms),
        )
        return JobEnded(attempt=attempt, ending=ending)
