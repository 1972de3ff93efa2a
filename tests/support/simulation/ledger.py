"""The test's own record of what it did, and of what it saw the daemon do.

From ql3's tables it takes only the ids of new Runs, and what each is for. Every state and every
cause comes from the test's actions and from the stand-in runner.
"""

from dataclasses import dataclass, field

from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.units import MINUTE, SECOND

RETRY_DELAY_MS = 70 * SECOND


@dataclass(kw_only=True)
class Task:
    """What the test has made of a Task."""

    period_ms: int | None = None
    upstream: str | None = None
    awaits: str | None = None
    """`succeeded` or `failed`, for a follower."""
    exclusive: bool = True
    retries: int = 0
    state: str = "active"
    """Or `paused` or `stale`."""
    state_before_pause: str = "active"


@dataclass(kw_only=True, eq=False)
class DueTime:
    """A time at which a Task was to run, by its calendar or after its upstream."""

    task_id: str
    at_ms: int
    state: str
    """The Task's state at that time."""
    troubles: set[str]
    """What kept the daemon from working at that time."""
    parent: "Work | None" = None
    pending: bool
    """Whether neither a working daemon nor a change to the Task has come to it."""
    obstacles: set[str] = field(default_factory=set)
    """What stood in its way when one did: `overlap`, `backlog`, `superseded` or `late`."""
    behind: list["Work"] = field(default_factory=list)
    """The work that it gave way to, unless it was too late anyway."""
    dismissed: bool = False
    work: "Work | None" = None


@dataclass(kw_only=True, eq=False)
class Work:
    """The Run of a due time, with the Runs that took over from it."""

    due: DueTime = field(repr=False)
    run_ids: list[int]
    admitted_ms: int
    ready_ms: int
    """Since when, or from when, its next job may start."""
    jobs: list = field(default_factory=list)
    result: str | None = None
    """`succeeded`, `failed` or `cancelled`, once nothing will try it again."""
    concluded_ms: int | None = None
    dismissed: bool = False

    @property
    def holds_slot(self):
        """Whether it has a job whose end the daemon has not recorded."""
        return bool(self.jobs) and not self.jobs[-1].collected

    @property
    def waiting(self):
        """Whether it waits for its first job, or for a retry."""
        return self.result is None and not self.holds_slot


class Ledger:
    """The due times, the work and the troubles of one simulated host."""

    def __init__(self, world):
        self._world = world
        self._noted_until_ms = world.now_ms
        self._last_run_id = 0
        self.tasks = {
            "report": Task(period_ms=2 * MINUTE, retries=1),
            "crawl": Task(period_ms=MINUTE, exclusive=False),
            "mail": Task(upstream="report", awaits="succeeded"),
        }
        self.due_times = []
        self.work_of_run = {}
        self.runs_created = []
        """The Task and the time of each Run."""
        self.fault = None
        self.down = True
        self.stalled = False

    @property
    def now_ms(self):
        """The time by the host's clock."""
        return self._world.now_ms

    @property
    def troubles(self):
        """What keeps the daemon from working at present."""
        present = {self.fault: self.fault, "down": self.down, "stalled": self.stalled}
        return {trouble for trouble, is_present in present.items() if is_present}

    def due_times_of(self, task_id):
        """Return a Task's due times, oldest first."""
        due_times = [due for due in self.due_times if due.task_id == task_id]
        return sorted(due_times, key=lambda due: due.at_ms)

    def works(self, task_id=None):
        """Return the work of one Task or of all, oldest first."""
        return [due.work for due in self.due_times if due.work and task_id in (None, due.task_id)]

    # What the test does

    def note_time(self, jump=None):
        """Note the due times that the clock has passed, by ticking or by a `jump`."""
        troubles = self.troubles | {jump} if jump else self.troubles
        first_ms = (self._noted_until_ms // MINUTE + 1) * MINUTE
        for at_ms in range(first_ms, self.now_ms + 1, MINUTE):
            for task_id, task in self.tasks.items():
                is_new = all(due.at_ms != at_ms for due in self.due_times_of(task_id))
                if task.period_ms and at_ms % task.period_ms == 0 and is_new:
                    self._add_due_time(task_id, at_ms, troubles)
        self._noted_until_ms = max(self._noted_until_ms, self.now_ms)

    def note_step_back(self):
        """Note a clock that was set back. After a large step, times without Runs come again."""
        if self._noted_until_ms - self.now_ms <= CLOCK_TOLERANCE_MS:
            return
        self._noted_until_ms = self.now_ms
        self.due_times = [due for due in self.due_times if not self._comes_again(due)]
        for work in self.works():
            began_ms = work.jobs[-1].started_ms if work.jobs else work.admitted_ms
            if work.waiting and began_ms > self.now_ms:
                work.ready_ms = self.now_ms

    def _comes_again(self, due):
        is_active = self.tasks[due.task_id].state == "active"
        return is_active and due.at_ms > self.now_ms and not (due.work or due.parent)

    def note_change(self, task_id, state):
        """Note a new revision of a Task, which leaves it in this state."""
        self.tasks[task_id].state = state
        for due in self.due_times_of(task_id):
            if due.pending and state != "active":
                due.pending = False
                due.obstacles.add("superseded")
        for work in self.works(task_id):
            if work.waiting and state != "active":
                self._conclude(work, "failed" if work.jobs else "cancelled")
        self.note_new_runs()

    def note_dismissal(self, task_id):
        """Note that a person has dismissed what is on record against a Task."""
        for due in self.due_times_of(task_id):
            due.dismissed = not due.pending
        for work in self.works(task_id):
            work.dismissed = work.result is not None

    # What the daemon does

    def note_turn(self):
        """Note what a daemon that is about to take a turn will find in the way of due times."""
        if self.fault:
            return
        for due in self.due_times:
            # A follower's due time gives way to nothing. It is pending until its Run is admitted.
            if due.pending and due.parent is None:
                due.pending = False
                self._note_obstacles(due)

    def work_ahead(self, due):
        """Return the unfinished work that a follower's due time waits for, if there is any."""
        unfinished = [work for work in self.works(due.task_id) if work.result is None]
        return unfinished[0] if due.parent and unfinished else None

    def turn_ms(self, due):
        """Return since when no work has been ahead of a due time."""
        ends = [work.concluded_ms for work in self.works(due.task_id) if due.parent and work.result]
        return max([due.at_ms, *ends])

    def _note_obstacles(self, due):
        task = self.tasks[due.task_id]
        if self.now_ms - due.at_ms > MINUTE:
            due.obstacles.add("late")
        for work in self.works(due.task_id):
            if work.holds_slot and work.jobs[-1].state is None:
                obstacle = "overlap" if task.exclusive else None
            elif work.holds_slot:
                obstacle = "backlog" if self._will_retry(work) else None
            else:
                obstacle = "backlog" if work.waiting else None
            if obstacle:
                due.obstacles.add(obstacle)
            if obstacle and "late" not in due.obstacles:
                due.behind.append(work)

    def note_new_runs(self):
        """Learn which Runs were created, and check that each is for a due time that had none."""
        rows = self._world.db.rows(
            """
            SELECT run_id, task_id, cause, scheduled_for_ms, parent_run_id FROM runs
            WHERE run_id > $last_run_id ORDER BY run_id
            """,
            last_run_id=self._last_run_id,
        )
        for row in rows:
            if row["cause"] == "takeover":
                work = self.work_of_run[row["parent_run_id"]]
            else:
                work = self._admit(self.due_time(row["task_id"], row["scheduled_for_ms"]))
            work.run_ids.append(row["run_id"])
            self.work_of_run[row["run_id"]] = work
            self.runs_created.append((row["task_id"], self.now_ms))
            self._last_run_id = row["run_id"]

    def due_time(self, task_id, at_ms):
        """Return the due time that ql3 calls by this time."""
        found = [due for due in self.due_times_of(task_id) if due.at_ms == at_ms]
        assert found, f"{task_id} was not due at {at_ms}"
        return found[0]

    def _admit(self, due):
        assert due.state == "active" and due.work is None, f"a Run was admitted for {due}"
        if due.parent:
            first = next(other for other in self.due_times if other.parent and other.pending)
            assert due is first and not self.work_ahead(due), f"{due} was admitted out of turn"
        due.pending = False
        due.work = Work(due=due, run_ids=[], admitted_ms=self.now_ms, ready_ms=self.now_ms)
        return due.work

    def note_start(self, job):
        """Note a job that the runner was given."""
        self.note_new_runs()
        run_id, _ = job.attempt
        self.work_of_run[run_id].jobs.append(job)

    def note_collected(self, job):
        """Note that the daemon has recorded the end of a job."""
        run_id, _ = job.attempt
        work = self.work_of_run[run_id]
        job.collected = True
        if self._will_retry(work):
            work.ready_ms = self.now_ms + (RETRY_DELAY_MS << (len(work.jobs) - 1))
        else:
            self._conclude(work, "succeeded" if job.state == "succeeded" else "failed")

    def _will_retry(self, work):
        task = self.tasks[work.due.task_id]
        has_failed = work.jobs[-1].state != "succeeded"
        return has_failed and len(work.jobs) <= task.retries and task.state == "active"

    def _conclude(self, work, result):
        work.result = result
        work.concluded_ms = self.now_ms
        for task_id, task in self.tasks.items():
            if task.upstream == work.due.task_id and task.awaits == result:
                self._add_due_time(task_id, self.now_ms, self.troubles, parent=work)

    def _add_due_time(self, task_id, at_ms, troubles, parent=None):
        state = self.tasks[task_id].state
        due = DueTime(
            task_id=task_id,
            at_ms=at_ms,
            state=state,
            troubles=troubles,
            parent=parent,
            pending=state == "active",
        )
        self.due_times.append(due)
