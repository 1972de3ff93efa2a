"""What a Blackout does to due times and waiting Runs, and what `why` says of it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from support import manifest_texts
from support.scheduling import end_runs, fired, restart, skipped, start_runs
from support.site import until
from support.world import START

from ql3.model.access.credentials import Assurance
from ql3.model.blackouts import cover
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Conflict, Forbidden
from ql3.model.runs.admission import MAX_WAITING
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.operations.access import credentials
from ql3.operations.blackouts import blackouts
from ql3.operations.health import status
from ql3.operations.runs import explanations, run_details, runs
from ql3.operations.service import Service
from ql3.operations.tasks import catalog, exports, manifests
from ql3.store import attempts, audit, definitions, queue, restoration, retention


def add(world, name="stop", token=None, replace=False, **options):
    options = BlackoutOptions(**options)
    return world.call(blackouts.add, token, name=name, options=options, replace=replace)


def why(world, at_ms=None):
    found = world.call(explanations.why, task_id="job", at_ms=at_ms).findings
    return " ".join(finding.sentence for finding in found)


def hook_token(world):
    return world.call(credentials.add_token, name="hook", role="operator", task_id="job").token


def states(world):
    return [run.state for run in world.runs("job")]


def test_due_times_inside_are_skipped_and_why_outlives_the_name(world):
    world.add("job", "0 * * * *")
    add(world, lasting="150m", reason="failover")
    assert world.call(catalog.show_task, task_id="job").next_at_ms == START + 3 * HOUR
    assert world.call(catalog.show_trigger, trigger_id="job").next_at_ms == START + 3 * HOUR
    assert world.call(catalog.search_triggers).items[0].next_at_ms == START + 3 * HOUR
    for _ in range(3):
        world.tick(HOUR)
    add(world, lasting="1h", reason="another")
    assert skipped(world) == [("blackout", HOUR, 2 * HOUR)]
    assert fired(world) == [3 * HOUR]
    assert "Blackout stop (owner: failover)" in why(world, START + HOUR)


def test_a_blackout_that_commits_after_the_scan_fences_the_commit(world):
    world.add("job", "0 * * * *")
    world.now_ms += HOUR
    scheduler = world.scheduler()
    scanned = scheduler.scan()
    add(world, lasting="1h")
    scheduler.admit(scanned)
    assert skipped(world) == [("blackout", HOUR, HOUR)]
    assert world.runs() == []


@pytest.mark.parametrize(("misfire", "run_hours"), [("skip", [6]), ("fire_once", [2])])
def test_a_daemon_that_was_down_misses_only_the_times_outside(world, misfire, run_hours):
    world.add("job", "0 * * * *", misfire=misfire)
    add(world, cron="0 13,16 * * *", lasting="1h")
    world.tick(6 * HOUR)
    covered = [first for reason, first, _ in skipped(world) if reason == "blackout"]
    assert covered == [HOUR, 4 * HOUR]
    assert fired(world) == [hours * HOUR for hours in run_hours]


def test_times_before_it_was_made_stay_missed(world):
    world.add("job", "0 * * * *")
    world.now_ms += 90 * MINUTE
    add(world, start="2027-01-01", until="2027-01-05")
    world.tick(HOUR)
    assert skipped(world) == [("missed", HOUR, HOUR), ("blackout", 2 * HOUR, 2 * HOUR)]


@pytest.mark.parametrize("lift", ["end", "edit"])
def test_a_skip_that_was_written_ahead_is_taken_back(world, lift):
    world.add("job", "* * * * * *", labels={"env": "prod"})
    add(world, lasting="1h", labels={"env": "prod"})
    world.tick(SECOND)
    world.now_ms += 4 * SECOND
    assert world.scheduler().scan() == []
    if lift == "end":
        world.now_ms += 1
        world.call(blackouts.end, name="stop")
    else:
        world.edit("job", repin=True, labels={"env": "dev"})
    world.tick(SECOND)
    assert skipped(world) == [("blackout", SECOND, 5 * SECOND)]
    assert fired(world) == [6 * SECOND]
    assert "Blackout stop" in why(world, START + 3 * SECOND)


def test_a_queued_run_waits_out_of_the_scan_until_the_end(world):
    world.add("job")
    world.call(runs.start, task_id="job")
    world.now_ms += SECOND
    add(world, lasting="1h")
    start_runs(world)
    world.now_ms += 10 * MINUTE
    assert states(world) == ["queued"]
    assert not queue.has_startable(world.db, world.node.capacity(0), world.now_ms)
    assert queue.next_start_ms(world.db, [], world.now_ms) == START + SECOND + HOUR
    assert "waiting until 2027-01-04 13:00:01 UTC, for the Blackout stop" in why(world)
    report = world.call(status.status)
    assert [finding.code for finding in report.blackouts] == ["blackout_of_all"]
    assert not any("run" in problem.values for problem in report.problems)

    world.call(blackouts.end, name="stop")
    start_runs(world)
    assert states(world) == ["running"]


def test_a_start_by_hand_goes_ahead_but_its_retry_waits(world):
    world.add("job", retries=1)
    add(world, lasting="1h")
    assert "goes ahead" in world.call(runs.start, task_id="job").warnings[0]
    start_runs(world)
    assert [job.task_id for job in add(world, "second", lasting="1m").running] == ["job"]
    end_runs(world, "failed", 1)
    world.now_ms += 30 * MINUTE
    start_runs(world)
    assert states(world) == ["retry_wait"]
    world.now_ms += 30 * MINUTE
    start_runs(world)
    assert states(world) == ["running"]


def test_a_start_by_hand_that_is_still_queued_in_the_next_window_waits(world):
    world.add("job")
    add(world, cron="0 * * * *", lasting="10m", timezone="UTC")
    world.call(runs.start, task_id="job")
    world.now_ms += HOUR
    assert start_runs(world) == []
    world.now_ms += 10 * MINUTE
    assert start_runs(world) == [1]


def test_a_clock_set_back_does_not_lift_a_stop(world):
    world.add("job")
    world.now_ms -= HOUR
    world.call(runs.start, task_id="job")
    world.now_ms += HOUR
    add(world, lasting="1h")
    world.now_ms -= 30 * MINUTE
    start_runs(world)
    assert states(world) == ["queued"]


def test_a_webhook_waits_for_the_end_and_a_person_does_not(world):
    world.add("job")
    hook = hook_token(world)
    plain = world.call(credentials.add_token, name="plain", role="operator").token
    add(world, lasting="1h")
    add(world, "other", lasting="1m")
    queued = world.call(runs.start, hook, task_id="job")
    assert queued.run.unattended is True
    assert "waits for the end" in queued.warnings[0]
    assert start_runs(world) == []
    world.call(blackouts.end, name="other")
    assert "goes ahead" in world.call(runs.start, plain, task_id="job").warnings[0]
    end_runs(world)
    assert states(world) == ["queued", "succeeded"]
    world.now_ms += HOUR
    assert start_runs(world) == [queued.run.run_id]


def test_held_webhooks_leave_room_for_a_person(world):
    world.add("job")
    hook = hook_token(world)
    add(world, lasting="1h")
    for _ in range(MAX_WAITING):
        world.call(runs.start, hook, task_id="job")
    with pytest.raises(Conflict, match="waiting already"):
        world.call(runs.start, hook, task_id="job")
    by_hand = world.call(runs.start, task_id="job").run
    assert start_runs(world) == [by_hand.run_id]


def test_a_held_webhook_replaces_no_running_job(world):
    world.add("job", overlap="replace")
    hook = hook_token(world)
    world.call(runs.start, task_id="job")
    start_runs(world)
    add(world, lasting="1h")
    world.call(runs.start, hook, task_id="job")
    world.call(runs.start, hook, task_id="job")
    assert states(world) == ["running", "cancelled", "queued"]
    assert world.runs("job")[0].stop_reason is None


def test_a_damaged_run_with_locks_is_held_and_stops_no_other(world):
    world.add("job", locks=["disk"])
    world.add("free", locks=["tape"])
    world.call(runs.start, task_id="job")
    world.db.execute("UPDATE runs SET parameters = $text", text="{")
    world.now_ms += MINUTE
    add(world, lasting="1h", tasks=["job"])
    free = world.call(runs.start, task_id="free").run
    assert queue.has_startable(world.db, world.node.capacity(running=0), world.now_ms)
    assert start_runs(world) == [free.run_id]


def test_a_held_follower_is_explained_by_its_due_time(world):
    world.add("first", "0 * * * *")
    world.add("job", after=["first"])
    add(world, lasting="3h", tasks=["job"])
    world.tick(HOUR)
    world.now_ms += 5 * MINUTE
    end_runs(world)
    world.tick(SECOND)
    (run,) = world.runs("job")
    finding = world.call(run_details.show, run_id=run.run_id).finding
    assert run.scheduled_for_ms > START + HOUR
    assert (finding.code, finding.due_at_ms) == ("held_by_blackout", START + HOUR)


def test_a_weak_operator_may_stop_and_resume_but_no_viewer(world):
    operator = world.sign_in("olga", "operator", Assurance.WEAK)
    viewer = world.sign_in("vic", "viewer")
    assert add(world, token=operator, lasting="1h").blackout.author == "olga"
    with pytest.raises(Conflict, match="olga"):
        add(world, lasting="1m")
    with pytest.raises(Forbidden):
        add(world, "other", token=viewer, lasting="1h")
    with pytest.raises(Forbidden):
        world.call(blackouts.end, viewer, name="stop")
    assert world.call(blackouts.end, operator, name="stop").status == "updated"
    assert world.call(blackouts.end, operator, name="stop").status == "unchanged"
    retention.delete_leftovers(world.db, START + DAY)
    assert world.call(blackouts.list_blackouts, all=True).items == []


def test_a_manifest_prunes_only_its_own(world):
    def apply(**stated):
        document = {"name": "home", "timezone": "UTC", "tasks": {}, "blackouts": stated}
        result = world.call(
            manifests.apply, manifest=manifest_texts.from_values(document), prune=True
        )
        return [(change.action, change.id) for change in result.changes]

    add(world, lasting="1h")
    holidays = {"dates": ["2027-01-04", "2027-12-24..2027-12-26"]}
    assert apply(holidays=holidays) == [("create", "holidays")]
    assert world.call(exports.export).sections.blackouts["holidays"].dates == holidays["dates"]
    with pytest.raises(Conflict, match="by hand"):
        apply(stop={"cron": "0 3 * * *", "lasting": "1h"})
    assert apply(holidays=holidays) == []
    assert apply() == [("remove", "holidays")]
    assert [view.name for view in world.call(blackouts.list_blackouts).items] == ["stop"]


def test_a_blackout_belongs_to_the_manifest_that_it_moved_to(world):
    def apply(name, **stated):
        document = {"name": name, "timezone": "UTC", "tasks": {}, "blackouts": stated}
        result = world.call(
            manifests.apply, manifest=manifest_texts.from_values(document), prune=True
        )
        return [(change.action, change.fields) for change in result.changes]

    patching = {"cron": "0 2 * * SUN", "lasting": "3h"}
    apply("old", patching=patching)
    assert apply("new", patching=patching) == [("update", ["source"])]
    assert apply("old") == []
    assert apply("new") == [("remove", [])]


@pytest.mark.parametrize("misfire", ["skip", "fire_once"])
def test_a_long_outage_is_told_apart_in_steps_and_gets_one_run(world, monkeypatch, misfire):
    monkeypatch.setattr(cover, "MOST_STEPS", 4)
    world.add("job", "0 * * * *", misfire=misfire, overlap="allow")
    add(world, cron="0 1-23/2 * * *", lasting="1h")
    world.tick(12 * HOUR)
    assert len(skipped(world)) == 4
    while world.scheduler().scan():
        world.tick()
    covered = [(first, last) for reason, first, last in skipped(world) if reason == "blackout"]
    assert covered == [(hours * HOUR, hours * HOUR) for hours in range(1, 12, 2)]
    assert (len(skipped(world)), len(fired(world))) == (11, 1)


def test_a_stop_outlasts_a_restore_and_holds_a_boot_run(world):
    world.add("job", "* * * * *")
    world.add("boot", boot=True)
    restart(world)
    add(world, lasting="1h")
    world.tick(MINUTE)
    with world.db.transaction():
        restoration.settle(world.db, Schemas(), world.now_ms)
    restart(world, boot="second boot")
    world.tick(MINUTE)
    assert start_runs(world) == []
    assert {reason for reason, _, _ in skipped(world)} == {"blackout"}

    world.call(blackouts.end, name="stop")
    start_runs(world)
    assert [run.state for run in world.runs("boot")] == ["cancelled", "running"]


def stop_from(world, db):
    """Add an emergency stop as another process would."""
    request = blackouts.add.request_type(name="stop", options=BlackoutOptions(lasting="1h"))
    return Service(db, world.deployment).call(None, blackouts.add, request)


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_task_made_while_a_stop_commits_is_neither_admitted_nor_claimed(world, monkeypatch):
    append = audit.append

    def race_before_the_commit(db, events):
        if db is not world.db:
            world.add("job", "* * * * *")
            world.add("queued")
            world.call(runs.start, task_id="queued")
            world.tick(MINUTE)
            assert (world.runs("job"), start_runs(world)) == ([], [])
        append(db, events)

    monkeypatch.setattr(audit, "append", race_before_the_commit)
    stop_from(world, world.connect())
    world.tick()
    assert world.runs("job") == []
    assert {reason for reason, _, _ in skipped(world)} == {"blackout"}


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_stop_waits_for_a_claim_and_names_its_job_but_not_for_a_head(world):
    world.add("job")
    world.add("edited")
    world.call(runs.start, task_id="job")
    db = world.db
    editor = world.connect()
    waiters = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor() as threads, editor.transaction():
        definitions.lock_tasks(editor, [("default", "edited")])
        with db.transaction():
            (claimable,) = queue.lock_startable(db, world.node.capacity(0), world.now_ms)
            stop = threads.submit(stop_from, world, world.connect())
            until(lambda: db.value(waiters))
            attempts.begin(db, world.node.name, [attempts.Claim(run=claimable.run)], world.now_ms)
        assert [job.task_id for job in stop.result().running] == ["job"]


def test_a_blackout_in_an_unknown_zone_covers_its_project_and_stops_no_admission(world):
    world.add("job", "0 * * * *")
    world.call(
        blackouts.add, name="nightly", options=BlackoutOptions(cron="0 3 * * *", lasting="1h")
    )
    world.db.execute("UPDATE blackouts SET terms = replace(terms, '\"UTC\"', '\"Mars/Olympus\"')")
    world.tick(HOUR)
    assert [skip.reason for skip in world.skips()] == ["blackout"]


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_status_shares_its_search_for_a_free_due_time_among_the_triggers(world, monkeypatch):
    for number in range(64):
        world.add(f"job-{number}", f"{number % 30} 3 * * *")
    world.add("yearly", "0 9 1 7 *")
    add(world, cron="0 3 * * *", lasting="1h", timezone="UTC")
    yearly_ms = world.call(catalog.show_task, task_id="yearly").next_at_ms

    asked = []
    window_from = cover.Cover.window_from
    monkeypatch.setattr(
        cover.Cover, "window_from", lambda self, ms: asked.append(ms) or window_from(self, ms)
    )
    assert world.call(status.status).next_at_ms == yearly_ms
    world.call(catalog.search_triggers)
    assert len(asked) <= 4096


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_a_month_of_windows_hides_no_next_due_time_of_a_full_page(world):
    for number in range(256):
        world.add(f"job-{number}", "0 3 * * *")
    add(world, cron="0 3 * * *", lasting="1h", timezone="UTC")
    assert world.call(status.status).next_at_ms is None

    first = datetime.fromtimestamp(START / SECOND, UTC)
    months = f"{first.month},{first.month % 12 + 1}"
    add(world, replace=True, cron=f"0 3 * {months} *", lasting="1h", timezone="UTC")
    free_ms = world.call(catalog.show_task, task_id="job-0").next_at_ms
    assert world.call(status.status).next_at_ms == free_ms > START + 20 * DAY
