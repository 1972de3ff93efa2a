"""Whatever edits, clock steps, restarts and faults come, each due time is accounted for once."""

import sys
from contextlib import closing, contextmanager, suppress

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.scheduling import end_runs, restart, start_runs, why
from support.world import START

from ql3.model.clock_steps import CLOCK_TOLERANCE_MS
from ql3.model.errors import Conflict, Unavailable
from ql3.model.units import MINUTE, SECOND
from ql3.operations.tasks import tasks, triggers
from ql3.store import cursors

TASKS = {
    "a": {"overlap": "skip", "misfire": "skip"},
    "b": {"overlap": "replace", "misfire": "fire_once"},
}
PERIODS = {"* * * * *": MINUTE, "*/2 * * * *": 2 * MINUTE}
STOPPED = {"disabled", "paused", "stale"}

task_ids = st.sampled_from(sorted(TASKS))
faults = st.sampled_from([None, None, None, "before", "after"])
waits = st.sampled_from([MINUTE, 0, 1, 20 * SECOND, MINUTE + 1, 4 * MINUTE])


@contextmanager
def failing(db, fault):
    """Break the connection just before, or just after, the next write commits."""
    transaction = db.transaction

    @contextmanager
    def faulty(*, write=True):
        with transaction(write=write):
            yield
            if write and fault == "before":
                raise Unavailable("injected")
        if write and fault == "after":
            raise Unavailable("injected")

    db.transaction = faulty
    try:
        yield
    except Unavailable as error:
        assert str(error) == "injected"
    finally:
        del db.transaction


class Scheduling(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.daemon_db = world, world.connect()
        self.scheduler, self.page = world.scheduler(self.daemon_db), []
        self.periods = dict.fromkeys(TASKS, MINUTE)
        self.due = {}
        """The state of each Task's Trigger when the clock first passed each of its due times."""
        self.latest_ms, self.relived, self.rewound = START, [], []
        self.checked_run_id = self.edits = 0
        for task_id, options in TASKS.items():
            world.add(task_id, "* * * * *", **options)

    def heads(self, expression):
        rows = self.world.db.rows(
            f"""
            SELECT task_id, {expression} AS value
            FROM triggers JOIN tasks a USING (project_id, task_id)
            """
        )
        return {row["task_id"]: row["value"] for row in rows}

    def wait(self, ms):
        self.world.now_ms += ms
        for task_id, state in self.heads(
            "CASE WHEN a.enabled THEN state ELSE 'paused' END"
        ).items():
            period = self.periods[task_id]
            for due in range(
                self.latest_ms // period * period + period, self.world.now_ms + 1, period
            ):
                self.due[task_id, due] = state
        self.latest_ms = max(self.latest_ms, self.world.now_ms)

    @rule(ms=waits, fault=faults)
    def tick(self, ms, fault):
        self.wait(ms)
        with failing(self.daemon_db, fault):
            self.scheduler.step()

    @precondition(lambda self: not self.page)
    @rule(ms=waits)
    def scan(self, ms):
        self.wait(ms)
        self.page = self.scheduler.scan()

    @precondition(lambda self: self.page)
    @rule(fault=faults)
    def admit(self, fault):
        page, self.page = self.page, []
        with failing(self.daemon_db, fault):
            self.scheduler.admit(page)

    @rule(task_id=task_ids, repin=st.booleans(), fault=faults)
    def edit(self, task_id, repin, fault):
        self.edits += 1
        with failing(self.world.db, fault):
            self.world.edit(task_id, repin=repin, command=f"echo {self.edits}")

    @rule(task_id=task_ids, cron=st.sampled_from(sorted(PERIODS)), fault=faults)
    def reschedule(self, task_id, cron, fault):
        with failing(self.world.db, fault):
            self.world.edit(task_id, cron=[cron])
        if fault != "before":
            self.periods[task_id] = PERIODS[cron]

    @rule(task_id=task_ids, name=st.sampled_from(["enable", "disable"]), fault=faults)
    def switch_task(self, task_id, name, fault):
        with failing(self.world.db, fault):
            self.world.call(getattr(tasks, name), task_id=task_id)

    @rule(task_id=task_ids, name=st.sampled_from(["repin", "enable", "disable"]), fault=faults)
    def switch_trigger(self, task_id, name, fault):
        with failing(self.world.db, fault), suppress(Conflict):  # A disabled Task refuses a repin.
            self.world.call(getattr(triggers, name), trigger_id=task_id)

    @rule(work=st.sampled_from([end_runs, start_runs]), fault=faults)
    def work(self, work, fault):
        with failing(self.world.db, fault):
            work(self.world)

    @rule(ms=st.sampled_from([2 * SECOND, 50 * SECOND, 3 * MINUTE]), fault=faults)
    def step_back(self, ms, fault):
        self.world.now_ms -= ms
        self.relived.append(span := range(self.world.now_ms, self.latest_ms + 1))
        if self.latest_ms - self.world.now_ms > CLOCK_TOLERANCE_MS:
            self.rewound.append(span)
        with failing(self.daemon_db, fault):
            self.scheduler.rewind()
        self.scheduler.rewind()

    @rule(ms=waits, fault=faults)
    def restart(self, ms, fault):
        self.wait(ms)
        with failing(self.world.db, fault):
            restart(self.world)
        self.scheduler, self.page = self.world.scheduler(self.daemon_db), []
        self.scheduler.rewind()

    @invariant()
    def new_runs_come_from_the_current_enabled_revisions(self):
        rows = self.world.db.rows(
            """SELECT r.run_id, a.enabled AND t.enabled AND r.task_revision = a.revision
                AND coalesce(r.trigger_revision, t.revision) = t.revision AS is_current
            FROM runs r JOIN tasks a ON a.task_id = r.task_id
                JOIN triggers t ON t.trigger_id = coalesce(r.trigger_id, r.inherited_trigger_id)
            WHERE r.run_id > $checked ORDER BY r.run_id""",
            checked=self.checked_run_id,
        )
        for row in rows:
            assert row["is_current"], "a Run came from a replaced revision"
            self.checked_run_id = row["run_id"]

    @invariant()
    def a_trigger_has_at_most_one_waiting_run_and_that_is_current(self):
        rows = self.world.db.rows(
            """
            SELECT r.task_id, r.task_revision = a.revision AS is_current
            FROM runs r JOIN tasks a ON a.task_id = r.task_id
            WHERE r.finished_at_ms IS NULL AND r.state <> 'running'
            """
        )
        assert all(row["is_current"] for row in rows), "a Run waits at a replaced revision"
        assert len({row["task_id"] for row in rows}) == len(rows), "two Runs of a Trigger wait"

    def teardown(self):
        with closing(self.world):
            if sys.exception() is None:
                self.check_accounts()

    def check_accounts(self):
        self.wait(self.latest_ms - self.world.now_ms)
        runs, skips, cursor = self.world.runs(), self.world.skips(), self.heads("next_at_ms")
        fired = [run for run in runs if run.cause != "takeover"]
        run_ids = {(run.task_id, run.scheduled_for_ms): run.run_id for run in fired}
        assert len(run_ids) == len(fired), "a due time has two Runs"
        for run in runs:
            if run.cause == "takeover":
                work = run.task_id, run.due_at_ms
                assert run_ids[work] == run.parent_run_id, "a due time was taken over twice"
                run_ids[work] = run.run_id
        for _, due in run_ids.keys() - self.due.keys():
            assert any(due in span for span in self.relived), "a Run has no due time"
        for (task_id, due), state in self.due.items():
            (finding,) = why(self.world, due, task_id)
            run_id = run_ids.get((task_id, due))
            if run_id:
                assert finding.values["run"] == run_id
            # A large step back gives these times a second turn, so only their Runs are binding.
            if any(due in span for span in self.rewound):
                continue
            accounts = ["run"] if run_id else []
            accounts += [
                skip.reason
                for skip in skips
                if skip.task_id == task_id and skip.first_ms <= due <= skip.last_ms
            ]
            accounts += (
                ["no_daemon"] if cursor[task_id] is not None and cursor[task_id] <= due else []
            )
            if any(due in span for span in self.relived):
                # It was passed twice, perhaps in two states or under two schedules.
                assert len(accounts) <= 1 and finding.code != "unrecorded", (
                    task_id,
                    due - START,
                    accounts,
                    finding,
                )
                continue
            accounts += [state] if state in STOPPED else []
            assert finding.due_at_ms == due
            assert accounts == ["run" if run_id else finding.code.removesuffix("_before_start")], (
                task_id,
                due - START,
                accounts,
                finding,
            )


def explore(new_world, **options):
    chosen = settings(stateful_step_count=40, **options)
    run_state_machine_as_test(lambda: Scheduling(new_world()), settings=chosen)


@pytest.mark.parametrize(
    ("new_world", "examples"), [("sqlite", 40), ("postgres", 10)], indirect=["new_world"]
)
def test_every_due_time_has_one_account_and_no_run_is_doubled_or_outdated(new_world, examples):
    explore(new_world, max_examples=examples)


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_the_property_fails_without_the_second_check_of_the_fence(new_world, monkeypatch):
    monkeypatch.setattr(cursors, "still_current", lambda _, candidates: candidates)
    monkeypatch.setattr(
        Scheduling, "check_accounts", lambda _: None
    )  # It would often notice first.
    with pytest.raises(AssertionError, match=r"a Run (came from|waits at) a replaced revision"):
        explore(new_world, max_examples=500, phases=[Phase.generate], report_multiple_bugs=False)
