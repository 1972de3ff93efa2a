"""What people and machines may do to a deployment, each with random details."""

import math
from contextlib import suppress
from datetime import UTC

import msgspec

from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Conflict
from ql3.model.spans import iso_time
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.operations.blackouts import blackouts
from ql3.operations.health import status
from ql3.operations.runs import backfills, explanations, locks, runs
from ql3.operations.tasks import tasks
from support.simulation.workflows.deployment import TICK_MS, JudgedDeployment
from support.simulation.workflows.record import Backfill, Blackout, Task
from support.world import START

UPSTREAMS = {
    "extract": (),
    "left": ("extract",),
    "right": ("extract",),
    "merge": ("left", "right"),
    "report": (),
}
CRONS = {MINUTE: "* * * * *", 2 * MINUTE: "*/2 * * * *", 3 * MINUTE: "*/3 * * * *"}
LOCK_SETS = [[], ["db"], ["db"], ["net"], ["db", "net"]]
_NEVER = "0 0 1 1 *"


class Actions:
    """Each action calls real operations, and puts on the record what it asked for."""

    def __init__(self, world, random, *, racing):
        self._world = world
        self._random = random
        self._failure_rate = random.choice([0.05, 0.2, 0.4])
        self._job_ticks = [1, 1, 1, 1, 2, 5]
        self.deployment = JudgedDeployment(world, random, self._plan_job, racing=racing)
        self.record = self.deployment.record
        self.machines = self.deployment.machines
        self.story = []

    def set_up(self):
        """Add a diamond and a Task beside it, with policies that differ from walk to walk."""
        choose = self._random.choice
        for task_id, upstreams in UPSTREAMS.items():
            task = Task(
                task_id=task_id,
                upstreams=upstreams,
                locks=choose(LOCK_SETS),
                retries=choose([0, 1]),
            )
            self._add(
                task,
                overlap=choose(["skip", "queue", "allow", "replace"]),
                retries=task.retries,
                retry_delay="20s",
                **self._timing(task),
            )
        self.start_daemons()

    def _timing(self, task):
        if len(task.upstreams) > 1:
            return {"after_all": list(task.upstreams)}
        if task.upstreams:
            return {"after": list(task.upstreams)}
        period_ms = self._random.choice(list(CRONS))
        task.periods.append((self._world.now_ms, period_ms))
        task.catches_up = self._random.choice([True, False])
        return {
            "cron": [CRONS[period_ms]],
            "timezone": "UTC",
            "misfire": self._random.choice(["skip", "fire_once"]),
            "catch_up": "1d" if task.catches_up else None,
        }

    def take(self, name):
        """Take the action of this name."""
        if self.deployment.racing and self._random.random() < 0.5:
            self.pass_time_unseen()  # This gives the daemons work to race with.
        self._tell(name)
        getattr(self, name)()

    # Time and machines

    def wait(self):
        for _ in range(self._random.choice([1, 1, 2, 4])):
            self.deployment.tick()

    def pass_time_unseen(self):
        """Let the next action come before the daemons have seen what time has brought."""
        self.deployment.advance()

    def take_one_turn(self):
        if up := self.machines.up():
            self.deployment.take_turns([self._random.choice(up)])

    def kill_daemon(self):
        how = self._random.choice(["kill", "cut_power", "at_commit", "at_commit", "outage"])
        up = self.machines.up()
        for node in up if how == "outage" else self._some(up):
            self._tell(f"  {how} {node}")
            if how == "at_commit":
                committed = self._random.choice([True, False])
                node.kill_at_commit(commits_before=self._random.randrange(6), committed=committed)
            elif how == "cut_power":
                node.cut_power()
            else:
                node.kill()
        if how == "outage":
            for _ in range(self._random.choice([6, 16])):
                self.deployment.advance()
            self.start_daemons()

    def start_daemons(self):
        for node in self.machines.nodes:
            if not node.is_up:
                node.start()

    # Tasks

    def edit(self):
        task = self._any_task()
        if task.enabled:
            self._edit(task, repin=self._random.random() < 0.75)

    def reschedule(self):
        task = self.record.tasks[self._random.choice(["extract", "report"])]
        if task.fires:
            self._reschedule(task, self._random.choice(list(CRONS)))

    def disable(self):
        task = self._any_task()
        task.enabled = False
        self._write(tasks.disable, task_id=task.task_id)

    def revive_task(self):
        for task in self._some([task for task in self.record.tasks.values() if not task.fires]):
            self._revive(task)

    def add_one_off(self):
        at_ms = self._next_minute() + self._random.randrange(3) * MINUTE
        task_id = f"once-{self.record.step}"
        task = Task(task_id=task_id, locks=self._random.choice(LOCK_SETS), once_at_ms=at_ms)
        self._add(task, at=[iso_time(at_ms, UTC)])

    def _add(self, task, **options):
        self.record.tasks[task.task_id] = task
        options = TaskOptions(command=_command(task), locks=task.locks, **options)
        self._write(tasks.add, task_id=task.task_id, options=options)

    def _edit(self, task, *, repin):
        task.version += 1
        task.stale = not repin
        task.locks = self._random.choice([task.locks, *LOCK_SETS])
        options = TaskOptions(command=_command(task), locks=task.locks)
        self._write(tasks.edit, task_id=task.task_id, repin=repin, options=options)

    def _reschedule(self, task, period_ms):
        task.periods.append((self._world.now_ms, period_ms))
        options = TaskOptions(cron=[CRONS.get(period_ms, _NEVER)])
        self._write(tasks.edit, task_id=task.task_id, repin=True, options=options)

    def _revive(self, task):
        if not task.enabled:
            task.enabled = True
            self._write(tasks.enable, task_id=task.task_id)
        if task.stale:
            self._edit(task, repin=True)

    # Backfills and Runs

    def start_backfill(self):
        task_id = self._random.choice(["extract", "extract", "report", *UPSTREAMS])
        if not self.record.tasks[task_id].fires:
            return
        to_ms = self._world.now_ms - self._random.choice([0, 0, 2, 6]) * MINUTE
        asked = {
            "task_id": task_id,
            "from_ms": to_ms - self._random.choice([2, 4, 8]) * MINUTE,
            "to_ms": to_ms,
            "parallel": self._random.choice([1, 1, 3]),
        }
        runs_all = self._random.random() < 0.3
        with suppress(Conflict):  # A Task takes only so many unfinished Backfills.
            result = self._write(backfills.start, all=runs_all, **asked)
            if result.status == "created":
                backfill = Backfill(
                    backfill_id=result.backfill.backfill_id,
                    runs_all=runs_all,
                    first_step=self.record.step,
                    **asked,
                )
                self.record.backfills.append(backfill)

    def cancel_backfill(self):
        for backfill_id in self._some(self.record.unfinished_backfill_ids):
            stop = self._random.choice([True, False])
            self._write(backfills.cancel, backfill_id=backfill_id, stop=stop)

    def run_for(self):
        task_id = self._any_task().task_id
        now_ms = self._world.now_ms
        for due_ms in self._some(self.record.due_times(task_id, now_ms - 6 * MINUTE, now_ms)):
            with suppress(Conflict):  # The Task is disabled, or its queue is full.
                self._write(runs.start, task_id=task_id, for_time=iso_time(due_ms, UTC))

    def retry_run(self):
        finished = [run for run in self.record.runs.values() if run.is_finished]
        for run in self._some(finished[-10:]):
            with suppress(Conflict):
                self._write(runs.retry, run_id=run.run_id)

    def cancel_run(self):
        for run in self._some(self.record.unfinished()):
            with suppress(Conflict):  # In a race, it may have ended first.
                self._write(runs.cancel, run_id=run.run_id)

    # Locks and Blackouts

    def set_slots(self):
        name = self._random.choice(["db", "net"])
        self.record.slots[name] = self._random.choice([1, 2, 3])
        self._write(locks.set_lock, name=name, slots=self.record.slots[name])

    def add_blackout(self):
        blackout = Blackout(
            name=f"stop-{self.record.step}",
            task_ids=self._random.sample(list(UPSTREAMS), self._random.choice([0, 1, 2])),
            from_ms=self._world.now_ms,
            until_ms=math.inf,
        )
        options = BlackoutOptions(tasks=blackout.task_ids, timezone="UTC")
        kind = self._random.choice(["at_once", "later", "recurring"])
        if kind == "recurring":
            blackout.period_ms = 3 * MINUTE
            blackout.lasting_ms = MINUTE
            options.cron = CRONS[blackout.period_ms]
        else:
            blackout.lasting_ms = self._random.choice([MINUTE, 2 * MINUTE, 3 * HOUR])
            if kind == "later":
                blackout.from_ms = self._next_minute()
                options.start = iso_time(blackout.from_ms, UTC)
            blackout.until_ms = blackout.from_ms + blackout.lasting_ms
        options.lasting = f"{blackout.lasting_ms // SECOND}s"
        self.record.blackouts.append(blackout)
        self._write(blackouts.add, name=blackout.name, options=options)

    def end_blackout(self):
        for blackout in self._some(self._current_blackouts()):
            self._end(blackout)

    def _current_blackouts(self):
        now_ms = self._world.now_ms
        return [blackout for blackout in self.record.blackouts if blackout.until_ms > now_ms]

    def _end(self, blackout):
        blackout.until_ms = self._world.now_ms
        self._write(blackouts.end, name=blackout.name)

    # Questions, and the end

    def ask(self):
        """Compare the gaps of the scheduled Tasks, and see that `why` and `status` answer."""
        if self.deployment.settle():
            self.deployment.judge_gaps("extract")
            self.deployment.judge_gaps("report")
        assert self.deployment.read(explanations.why, task_id=self._any_task().task_id).findings
        self.deployment.read(status.status)

    def clear_the_way(self):
        """Remove every obstacle, and every further due time of the schedules."""
        self._job_ticks = [1]
        for blackout in self._current_blackouts():
            self._end(blackout)
        for task in self.record.tasks.values():
            self._revive(task)
            if task.periods:
                self._reschedule(task, None)

    def _plan_job(self):
        behaviour = "failed" if self._random.random() < self._failure_rate else "succeeded"
        return behaviour, self._random.choice(self._job_ticks) * TICK_MS - SECOND

    def _write(self, operation, **fields):
        self._tell(f"  {operation.name} {msgspec.to_builtins(fields)}")
        return self.deployment.write(operation, **fields)

    def _tell(self, text):
        seconds = (self._world.now_ms - START) // SECOND
        self.story.append(f"{seconds // 60}:{seconds % 60:02} step {self.record.step + 1}: {text}")

    def _any_task(self):
        return self.record.tasks[self._random.choice(list(UPSTREAMS))]

    def _some(self, items):
        """Return a list of one of the items, or an empty one if there are none."""
        return self._random.sample(items, min(1, len(items)))

    def _next_minute(self):
        return math.ceil(self._world.now_ms / MINUTE) * MINUTE


def _command(task):
    """Return a command from which a job tells its Task, its revision and its locks."""
    return " ".join([task.task_id, str(task.version), *task.locks])
