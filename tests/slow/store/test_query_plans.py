"""The statements of the hot paths use their indexes, and do no more work as the tables grow."""

import re
from contextlib import contextmanager, suppress
from itertools import product
from typing import NamedTuple

import pytest
from support.scheduling import advance_backfills, end_runs, start_runs

from ql3.daemon.absence_alerts import AbsenceAlerts
from ql3.daemon.duties.release_holds import ReleaseHolds
from ql3.daemon.retention import Retention
from ql3.model.blackouts.blackout import Blackout
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Unavailable
from ql3.model.fields import pages
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import DAY, MINUTE
from ql3.operations.access import people
from ql3.operations.health import status
from ql3.operations.runs import (
    backfills,
    calendars,
    chain_steps,
    explanations,
    gaps,
    history,
    run_lists,
    runs,
    task_stats,
    timelines,
)
from ql3.operations.tasks import catalog, histories, manifests, tasks
from ql3.store import (
    alerts,
    attempts,
    blackouts,
    channels,
    cron_list,
    cursors,
    due_runs,
    expectations,
    kept_runs,
    queue,
    retention,
    run_list,
    task_figures,
    task_lists,
    usage,
    waiting_events,
)

TASKS = 4000
MOST_INSTRUCTIONS = 2 * TASKS
"""SQLite spends at least three on each row of a scan."""
MOST_ROWS = TASKS // 10
"""For one step of a plan on PostgreSQL."""
COUNTED = {"tasks_by_state", "triggers_stopped", "runs_unfinished"}
"""`status` counts their entries, which are most of their tables here."""

_ADD_RUNS = """
    INSERT INTO runs (
        project_id, task_id, task_revision, task_content_digest, trigger_id, trigger_revision,
        cause, scheduled_for_ms, due_at_ms, created_at_ms, not_before_ms, finished_at_ms,
        state, exclusive)
    SELECT project_id, task_id, 1, content_digest, trigger_id, 1,
        'schedule', $due, $due, $created, $start, $finished, $state, TRUE
    FROM triggers JOIN tasks USING (project_id, task_id)
    WHERE task_id LIKE 'idle%'
"""
_ADD_RUNS_WITH_A_LOCK = """
    INSERT INTO runs (
        project_id, task_id, task_revision, task_content_digest, cause, due_at_ms, created_at_ms,
        not_before_ms, exclusive, locks)
    SELECT project_id, task_id, 1, content_digest, 'manual', $now_ms, $now_ms, $now_ms, TRUE, 'a'
    FROM tasks
"""
_ADD_ATTEMPTS = """
    INSERT INTO attempts (
        run_id, number, node, state, started_at_ms, finished_at_ms, log_bytes, variables)
    SELECT run_id, 1, 'n', state, created_at_ms, $finished, 1, $variables
    FROM runs WHERE state = 'succeeded'
"""
_ADD_SKIPS = """
    INSERT INTO skips (project_id, trigger_id, task_id, first_ms, last_ms, reason, daemon_down)
    SELECT project_id, trigger_id, task_id, $at, $at, 'missed', FALSE FROM triggers
"""
_MAKE_STALE = "UPDATE triggers SET state = 'stale' WHERE task_id BETWEEN 'idle-2' AND 'idle-9'"


@pytest.fixture
def seeded(world, monkeypatch):
    """Each idle Task has an old Run, a waiting one, a recent one and a Skip. Half are stale."""
    monkeypatch.setattr(retention, "BATCH", 16)
    monkeypatch.setattr(run_list, "RECENT", 16)
    timings = {f"idle-{n:04}": {"cron": ["0 0 1 7 *"], "timezone": "UTC"} for n in range(TASKS)}
    timings |= {f"after-{n}": {"after": [f"idle-{n:04}"]} for n in range(TASKS // 8)}
    timings |= {
        f"merge-{n}": {"after_all": [f"idle-{2 * n:04},idle-{2 * n + 1:04}"]}
        for n in range(TASKS // 16)
    }
    declared = {
        task_id: TaskOptions(command="true", expect_success="700d", **timing)
        for task_id, timing in timings.items()
    }
    for number, task_ids in enumerate(pages(list(declared), TASKS // 20)):
        tasks = {task_id: declared[task_id] for task_id in task_ids}
        world.call(manifests.apply, manifest=manifests.Manifest(name=f"file {number}", tasks=tasks))
    world.add("busy", "* * * * *", overlap="allow")

    db = world.db
    old = world.now_ms - 1000 * DAY
    recent = world.now_ms - DAY
    later = world.now_ms + DAY

    def add_finished_runs(at):
        db.execute(_ADD_RUNS, due=at, created=at, start=at, finished=at, state="succeeded")

    with db.transaction():
        add_finished_runs(old)
        db.execute("UPDATE runs SET retention = 'spare', log_space = 1")
        usage.count(db, removed=[], added=kept_runs.spare_before(db, recent, TASKS))
        db.execute(
            _ADD_RUNS, due=old + 1, created=recent, start=later, finished=None, state="queued"
        )
        add_finished_runs(recent)
        db.execute(_ADD_ATTEMPTS, finished=recent, variables="{}")
        db.execute(_ADD_SKIPS, at=recent - 9 * DAY)
        db.execute(_MAKE_STALE)
    if world.url:
        db.execute("ANALYZE")
    return world


class Plan(NamedTuple):
    sql: str
    indexes: set[str]
    excessive: bool


def sqlite_plan(db, query, sql, parameters):
    steps = " ".join(row[-1] for row in query(f"EXPLAIN QUERY PLAN {sql}", parameters))
    ticks = []
    db._connection.set_progress_handler(lambda: ticks.append(1), 100)
    try:
        query(sql, parameters)
    finally:
        db._connection.set_progress_handler(None, 0)
    return Plan(sql, set(re.findall(r"INDEX (\w+)", steps)), 100 * len(ticks) > MOST_INSTRUCTIONS)


def postgres_plan(db, query, sql, parameters):
    (((explanation,),),) = query(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", parameters)
    assert "JIT" not in explanation, sql
    steps = [explanation["Plan"]]
    for step in steps:
        steps += step.get("Plans", [])
    rows = max(
        (step["Actual Rows"] + step.get("Rows Removed by Filter", 0)) * step["Actual Loops"]
        for step in steps
    )
    return Plan(
        sql, {step["Index Name"] for step in steps if "Index Name" in step}, rows > MOST_ROWS
    )


@contextmanager
def planning(world):
    """Collect the plan of each statement, by trying it out just before it runs."""
    db = world.db
    run = db.run
    plan = postgres_plan if world.url else sqlite_plan
    plans = []

    def query(sql, parameters):
        return run(sql, parameters).rows

    def watched(sql, parameters):
        statement = sql.strip()
        if statement.startswith(("SELECT", "WITH RECURSIVE heads")):
            plans.append(plan(db, query, statement, parameters))
        elif statement.startswith(("INSERT", "UPDATE", "DELETE")):
            run("SAVEPOINT trial", {})
            plans.append(plan(db, query, statement, parameters))
            run("ROLLBACK TO trial", {})
        return run(sql, parameters)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(db, "run", watched)
        yield plans


def scan(world):
    world.now_ms += MINUTE
    candidates = world.scheduler().scan()
    assert candidates
    return candidates


def admit(world):
    """With the second check of the fence."""
    world.scheduler().admit(scan(world))


def claim(world):
    world.tick(MINUTE)
    assert start_runs(world, slots=16)
    assert queue.next_start_ms(world.db, [], world.now_ms)


def finish(world):
    claim(world)
    end_runs(world, "failed", exit_code=1)
    assert not attempts.running(world.db, world.node.name)


def follow(world):
    """With an event that must wait its turn."""
    for _ in range(3):
        world.call(runs.start, task_id="idle-0007")
        end_runs(world)
    world.tick()
    assert waiting_events.of_task(world.db, ("default", "after-7"))


def fan_in(world):
    """With a hold, which the daemon looks at, and the picture of the chain."""
    for task_id in ("idle-0008", "idle-0009", "idle-0009"):
        world.call(runs.start, task_id=task_id)
    end_runs(world)
    ReleaseHolds(world.db).release()
    end_runs(world)
    assert waiting_events.of_task(world.db, ("default", "merge-4"))
    world.call(chain_steps.show, task_id="merge-4")


def backfill(world):
    """A Run of one that fails, and a Run of another that makes up for it."""
    ends = {"from_text": "2020-07-01", "to_text": "2020-07-01"}
    for state in ("failed", "succeeded"):
        world.call(backfills.start, task_id="idle-0011", all=True, **ends)
        while advance_backfills(world):
            end_runs(world, state)


def retain(world):
    """With each limit passed in turn."""
    db = world.db
    settings = world.deployment.settings
    cleaner = Retention(db, world.deployment, "here")
    assert cleaner.step()
    settings.keep_history = settings.keep_logs = 2000 * DAY
    settings.log_total = 1
    assert cleaner.step()
    settings.keep_runs = 1
    assert cleaner.step()
    assert usage.most_log_space(db, retention.BATCH)
    with world.db.transaction():
        retention.delete_leftovers(world.db, world.now_ms)


def black_out(world):
    """Admit and claim under a Blackout. Adding one locks every Task, so that is left out."""
    options = BlackoutOptions(lasting="30s", tasks=["busy"])
    world.now_ms += MINUTE - 1
    with world.db.transaction():
        blackouts.append(
            world.db,
            Blackout(
                project_id="default",
                name="stop",
                version=world.now_ms // MINUTE,
                terms=options.terms(world.now_ms, []),
                author="owner",
                source=None,
                made_at_ms=world.now_ms,
                over_at_ms=world.now_ms + MINUTE,
            ),
        )
    world.tick(1)
    start_runs(world, slots=16)


def watch_expectations(world):
    """With one Task that is overdue and waits, among thousands that are not."""
    task_id = f"late-{world.now_ms}"
    world.add(task_id, expect_success="1s", expect_duration="1s")
    world.call(runs.start, task_id=task_id)
    world.now_ms += 2000
    assert expectations.outlook(world.db).next_deadline_ms < world.now_ms
    assert AbsenceAlerts(world.db, world.deployment, Schemas()).announce(world.now_ms)


def route(world):
    """A failure for a channel with labels, and the look for recoveries that were held back."""
    channel = channels.Channel("default", "ops", "JSON", 0, 0, labels={"team": "db"})
    with world.db.transaction():
        channels.save(world.db, world.service.keyring, channel, "unused")
    finish(world)
    with world.db.transaction():
        channels.remove(world.db, channel)
    alerts.tasks_to_release(world.db, world.now_ms)


def look_at_status(world):
    """With a backlog, whose newest Runs it looks at."""
    for _ in range(10):
        world.call(
            runs.start, task_id=f"idle-{world.db.value('SELECT max(run_id) FROM runs') % 100:04}"
        )
    world.call(status.status)


def call(operation, **fields):
    return lambda world: world.call(operation, **fields)


PATHS = {
    "scan": (scan, "triggers_due"),
    "admit": (admit, "runs_unfinished"),
    "Blackout": (black_out, ""),
    "parked": (lambda world: cursors.parked(world.db, ("", ""), 16), "triggers_parked"),
    "claim": (claim, "runs_waiting runs_unfinished"),
    "finish": (finish, "attempts_running triggers_awaiting"),
    "routing": (route, ""),
    "follow": (follow, "triggers_awaiting"),
    "fan-in": (fan_in, "fan_ins_of_upstream"),
    "Backfill": (backfill, ""),
    "expectations": (watch_expectations, "expectations_pending expectations_by_writing"),
    "next due time": (lambda world: cursors.next_due_ms(world.db), "triggers_due"),
    "coming due times": (
        lambda world: cursors.count_coming(world.db, now_ms=world.now_ms, within_ms=1000, limit=32),
        "triggers_due",
    ),
    "retention": (
        retain,
        "runs_unreviewed runs_spare runs_spare_logged usage_by_spare_runs usage_by_spare_log_space "
        "skips_by_age audit_expiring",
    ),
    "Tasks": (
        call(catalog.search_tasks, after="idle-3000", limit=10),
        "triggers_of_task runs_of_task",
    ),
    "Tasks as the panel lists them": (
        call(catalog.search_tasks, order="name", pinned_first=True, limit=10),
        "tasks_by_name tasks_pinned runs_unfinished",
    ),
    "a later page of Tasks by name": (
        call(catalog.search_tasks, order="name", after='[false,"idle-3000","idle-3000"]', limit=10),
        "tasks_by_name",
    ),
    "disabled Tasks": (call(catalog.search_tasks, only="disabled"), "tasks_by_state"),
    "disabled Tasks with labels": (
        call(catalog.search_tasks, only="disabled", text="idle", labels=["team=data", "tier"]),
        "tasks_by_state",
    ),
    "stopped Tasks": (call(catalog.search_tasks, only="stopped", limit=10), "triggers_stopped"),
    "Tasks of a source": (
        lambda world: task_lists.ids_from(world.db, "default", "other"),
        "tasks_by_source",
    ),
    "crons": (
        lambda world: cron_list.page(world.db, cron_list.Crons("default"), 20, 20),
        "tasks_as_listed",
    ),
    "Triggers": (call(catalog.search_triggers, after="idle-3000", limit=10), ""),
    "changes": (call(histories.list_changes, task_id="idle-0007"), "triggers_of_task"),
    "Runs": (call(run_lists.list_runs, after="5000"), ""),
    "Runs of a Task": (call(run_lists.list_runs, task_id="idle-0007"), "runs_of_task"),
    "lost Runs": (call(run_lists.list_runs, state="lost"), "runs_unsuccessful"),
    "Runs of the last hour": (
        call(run_lists.list_runs, since="1h", state="succeeded"),
        "runs_ended",
    ),
    "running Runs": (call(run_lists.list_runs, state="running"), "attempts_running"),
    "queued Runs": (call(run_lists.list_runs, state="queued", after=str(2 * TASKS), limit=10), ""),
    "stats": (call(task_stats.stats, task_id="idle-0007"), "runs_of_task"),
    "measured Tasks": (
        lambda world: task_figures.measured(world.db, "default", 10),
        "runs_of_task",
    ),
    "record": (call(history.record, task_id="idle-0007"), "triggers_of_task runs_of_task"),
    "gaps": (call(gaps.list_gaps, task_id="idle-0007", since="2000d"), "triggers_of_task"),
    "tallies": (
        lambda world: due_runs.tallies(world.db, [("default", "idle-0007")], 0, world.now_ms),
        "triggers_of_task runs_by_due_time",
    ),
    "Runs by due time": (
        lambda world: due_runs.page(world.db, ("default", "idle-0007"), 0, world.now_ms),
        "triggers_of_task runs_by_due_time",
    ),
    "why": (call(explanations.why, task_id="idle-0007"), "triggers_of_task runs_of_task"),
    "timeline": (call(timelines.day), "triggers_stopped triggers_due attempts_running"),
    "calendar": (
        call(calendars.calendar, task_id="idle-0007", month="2026-07"),
        "runs_by_due_time",
    ),
    "status": (
        look_at_status,
        "tasks_by_state triggers_stopped triggers_due attempts_running missed_by_age",
    ),
}


def is_count(plan):
    return plan.sql.startswith("SELECT count(*)") and any(index in plan.sql for index in COUNTED)


def is_search_for_breaks(plan):
    """Tell whether a plan looks at each followed Task, as the search for stranded ones must."""
    return plan.sql.startswith("SELECT f.upstream_task_id")


def faults(world, name):
    act, wanted = PATHS[name]
    with planning(world) as plans:
        act(world)
    unused = set(wanted.split()).difference(*(plan.indexes for plan in plans))
    bounded = [plan for plan in plans if not (is_count(plan) or is_search_for_breaks(plan))]
    excessive = [plan for plan in bounded if plan.excessive]
    return [
        *(f"{index} is unused" for index in unused),
        *(f"too much work: {plan}" for plan in excessive),
    ]


def test_hot_paths_keep_to_their_indexes_and_fail_without_any_one(seeded):
    found = [f"{name}: {fault}" for name in PATHS for fault in faults(seeded, name)]
    assert not found, "\n".join(found)

    db = seeded.db
    made_by = (
        "indexdef FROM pg_indexes WHERE indexname"
        if seeded.url
        else "sql FROM sqlite_master WHERE name"
    )
    for index, name in {
        index: name for name, (_, wanted) in PATHS.items() for index in wanted.split()
    }.items():
        definition = db.value(f"SELECT {made_by} = $index", index=index)
        db.execute(f"DROP INDEX {index}")
        with suppress(Unavailable):  # SQLite refuses a statement that names a missing index.
            assert f"{index} is unused" in faults(seeded, name)
        db.execute(definition)


def test_a_long_line_for_a_lock_is_not_walked(world):
    declared = {f"locked-{n}": TaskOptions(command="true", locks=["a"]) for n in range(TASKS // 8)}
    world.call(manifests.apply, manifest=manifests.Manifest(tasks=declared))
    for _ in range(8):
        world.db.execute(_ADD_RUNS_WITH_A_LOCK, now_ms=world.now_ms)
    world.add("plain")
    world.call(runs.start, task_id="plain")
    if world.url:
        world.db.execute("ANALYZE")
    with planning(world) as plans:
        assert len(start_runs(world, slots=16)) == 2
        assert not queue.has_startable(world.db, world.node.capacity(running=2), world.now_ms)
        assert queue.next_start_ms(world.db, [], world.now_ms) is None
    assert not [plan for plan in plans if plan.excessive]


def test_a_list_by_state_is_whole_where_it_changes_from_one_index_to_another(world, monkeypatch):
    monkeypatch.setattr(run_list, "RECENT", 3)
    for task_id in ("a", "b"):
        world.add(task_id, overlap="allow")
    for _ in range(12):
        started = [world.call(runs.start, task_id=task_id).run for task_id in ("a", "b")]
        for run in started:
            if run.run_id % 3 == 0:
                world.call(runs.cancel, run_id=run.run_id)
            elif run.run_id % 5 < 2:
                attempts.begin(world.db, "here", [attempts.Claim(run=run)], world.now_ms)

    for task_id, state, limit in product(
        (None, "a"), ("queued", "running", "cancelled"), (1, 3, 50)
    ):
        listed, after = [], ""
        while after is not None:
            page = world.call(
                run_lists.list_runs, task_id=task_id, state=state, after=after, limit=limit
            )
            listed, after = listed + page.items, page.next
        assert listed == [run for run in world.runs(task_id)[::-1] if run.state == state] != []


def test_a_stale_trigger_of_another_project_stops_no_task_of_the_same_id(world):
    world.call(people.add_project, name="other")
    world.add("twin", "0 0 * * *")
    options = TaskOptions(command="true", cron=["0 0 * * *"], timezone="UTC")
    world.call(tasks.add, project_id="other", task_id="twin", options=options)
    world.call(
        tasks.edit,
        project_id="other",
        task_id="twin",
        options=TaskOptions(command="false"),
        repin=False,
    )
    stopped = [
        world.call(catalog.search_tasks, project_id=each, only="stopped").items
        for each in ("default", "other")
    ]
    assert [len(each) for each in stopped] == [0, 1]
