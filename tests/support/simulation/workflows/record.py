"""What a walk asked for and what its jobs did, kept without any of ql3's rules.

Events are ordered by steps: each operation and each turn of a daemon is one. Of ql3's tables, the
record reads only the plain columns that say which Runs exist, who asked for them, and their ends.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from ql3.model.units import MINUTE
from support.simulation.runner import Job


@dataclass(kw_only=True)
class Task:
    """A Task as it was last written."""

    task_id: str
    locks: list[str]
    retries: int = 0
    upstreams: tuple[str, ...] = ()
    periods: list[tuple[int, int | None]] = field(default_factory=list)
    """When each schedule came into force, and its milliseconds between due times, if it has any."""
    once_at_ms: int | None = None
    catches_up: bool = False
    version: int = 0
    """Its command holds this number, so a job shows which revision it came from."""
    enabled: bool = True
    stale: bool = False
    stopped_until_step: int = 0
    """The last step that began with it disabled or stale."""

    @property
    def fires(self):
        """Whether its Triggers admit Runs."""
        return self.enabled and not self.stale

    def stopped_since(self, step):
        """Tell whether it has been disabled or stale at this step or a later one."""
        return self.stopped_until_step >= step

    def is_scheduled_at(self, due_ms):
        """Tell whether a whole minute is due. The first schedule also holds before it began."""
        in_force = [period for period in self.periods if period[0] < due_ms] or self.periods[:1]
        _, period_ms = in_force[-1]
        return period_ms is not None and due_ms % period_ms == 0


@dataclass(kw_only=True)
class WorkflowJob(Job):
    """A job, with what its command and its environment told it."""

    due_ms: int
    version: int
    locks: list[str]
    ends_at_ms: int
    is_stopping: bool = False


@dataclass(kw_only=True)
class Run:
    """A row of `runs`, with the steps at which it appeared and finished."""

    run_id: int
    task_id: str
    due_at_ms: int
    cause: str
    parent_run_id: int | None
    backfill_id: int | None
    state: str
    stop_reason: str | None
    created_at_ms: int
    first_step: int
    last_step: float = math.inf
    origin: "Run" = field(default=None, repr=False)
    """The first Run of its work: itself, unless it is a takeover."""
    jobs: list[WorkflowJob] = field(default_factory=list, repr=False)

    @property
    def is_finished(self):
        """Whether it has ended."""
        return self.last_step < math.inf

    def lived_in(self, first_step, last_step):
        """Tell whether it was unfinished at any of these steps."""
        return self.first_step <= last_step and self.last_step >= first_step


@dataclass(kw_only=True)
class Backfill:
    """A Backfill as it was asked for."""

    backfill_id: int
    task_id: str
    from_ms: int
    to_ms: int
    runs_all: bool
    parallel: int
    first_step: int


@dataclass(kw_only=True)
class Blackout:
    """A Blackout: one window, or the first `lasting_ms` of every `period_ms`."""

    name: str
    task_ids: list[str]
    from_ms: int
    until_ms: float
    period_ms: int | None = None
    lasting_ms: int | None = None

    def window_start(self, task_id, at_ms):
        """Return the start of the window that covers a Task at a time, or None."""
        is_covered = task_id in self.task_ids or not self.task_ids
        if not (is_covered and self.from_ms <= at_ms < self.until_ms):
            return None
        if self.period_ms is None:
            return self.from_ms
        elapsed_ms = at_ms % self.period_ms
        return max(self.from_ms, at_ms - elapsed_ms) if elapsed_ms < self.lasting_ms else None


class Record:
    """All that the judges know."""

    def __init__(self, world):
        self._world = world
        self.step = 0
        self.tasks = {}
        self.slots = defaultdict(lambda: 1)
        self.backfills = []
        self.blackouts = []
        self.runs = {}
        self.jobs = []
        self.new_jobs = []
        """Those that started in the last step."""
        self.unfinished_backfill_ids = []
        self.backfill_ends = {}
        """The state of each finished Backfill, and the step at which it finished."""
        self._runs_of_work = defaultdict(list)

    @property
    def now_ms(self):
        """The time on the simulated clock."""
        return self._world.now_ms

    @property
    def has_changed(self):
        """Whether a Run appeared or ended in the last step, which wakes the other nodes."""
        return any(self.step in (run.first_step, run.last_step) for run in self.runs.values())

    def end_step(self):
        """Take in what an operation or a turn has done."""
        self._read_runs()
        for job in self.new_jobs:
            self.run_of(job).jobs.append(job)
        self.jobs += self.new_jobs
        self._read_backfills()
        for task in self.tasks.values():
            if not task.fires:
                task.stopped_until_step = self.step + 1

    def begin_step(self):
        """Count an operation or a turn."""
        self.step += 1
        self.new_jobs = []

    def _read_backfills(self):
        rows = self._world.db.rows(
            "SELECT backfill_id, state, finished_at_ms FROM backfills ORDER BY backfill_id"
        )
        self.unfinished_backfill_ids = []
        for row in rows:
            if row["finished_at_ms"] is None:
                self.unfinished_backfill_ids.append(row["backfill_id"])
            else:
                self.backfill_ends.setdefault(row["backfill_id"], (row["state"], self.step))

    def _read_runs(self):
        unfinished_ids = [run.run_id for run in self.unfinished()]
        rows = self._world.db.rows(
            """
            SELECT run_id, task_id, due_at_ms, cause, parent_run_id, backfill_id, state,
                stop_reason, created_at_ms, finished_at_ms
            FROM runs WHERE run_id > $newest OR run_id {in_list:unfinished_ids} ORDER BY run_id
            """,
            newest=max(self.runs, default=0),
            unfinished_ids=unfinished_ids,
        )
        for row in rows:
            finished_at_ms = row.pop("finished_at_ms")
            run = self.runs.get(row["run_id"]) or self._add_run(row)
            run.state = row["state"]
            run.stop_reason = row["stop_reason"]
            if finished_at_ms is not None:
                run.last_step = self.step

    def _add_run(self, row):
        run = Run(**row, first_step=self.step)
        run.origin = self.runs[run.parent_run_id].origin if run.cause == "takeover" else run
        self.runs[run.run_id] = run
        self._runs_of_work[run.task_id, run.due_at_ms].append(run)
        return run

    def run_of(self, job):
        """Return the Run that a job is an Attempt of."""
        run_id, _ = job.attempt
        return self.runs[run_id]

    def runs_for(self, task_id, due_ms):
        """Return a Task's Runs for a due time, oldest first."""
        return self._runs_of_work[task_id, due_ms]

    def successes(self, task_id, due_ms):
        """Return those of them that succeeded."""
        return [run for run in self.runs_for(task_id, due_ms) if run.state == "succeeded"]

    def unfinished(self, task_id=None):
        """Return the Runs that wait or run, of one Task or of all."""
        runs = [run for run in self.runs.values() if not run.is_finished]
        return [run for run in runs if task_id in (None, run.task_id)]

    def alive(self):
        """Return the jobs that have not ended, on all nodes."""
        return [job for job in self.jobs if job.state is None]

    def due_times(self, task_id, first_ms, last_ms):
        """List a Task's due times in a range, by trying every minute."""
        task = self.tasks[task_id]
        if task.upstreams:
            return self.due_times(task.upstreams[0], first_ms, last_ms)
        if task.once_at_ms:
            return [task.once_at_ms] if first_ms <= task.once_at_ms <= last_ms else []
        minutes = range(math.ceil(first_ms / MINUTE) * MINUTE, last_ms + 1, MINUTE)
        return [due_ms for due_ms in minutes if task.is_scheduled_at(due_ms)]

    def with_ancestors(self, task_id):
        """Return a Task's id and those of all Tasks above it."""
        found = {task_id}
        for upstream in self.tasks[task_id].upstreams:
            found |= self.with_ancestors(upstream)
        return found

    def is_blacked_out(self, task_id, at_ms):
        """Tell whether any Blackout covers a Task at a time."""
        return any(blackout.window_start(task_id, at_ms) for blackout in self.blackouts)
