"""Overdue successes and long Runs: in `status`, on the channels, and when they end."""

import pytest
from support import manifest_texts
from support.scheduling import end_runs, reasons, restart, served, start_runs
from support.world import START

from ql3.daemon.duties.turn import Turn
from ql3.daemon.duties.watch_expectations import WatchExpectations
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Conflict, Forbidden
from ql3.model.outages import Outage
from ql3.model.runs.run import Outcome
from ql3.model.spans import iso_time
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import DAY, HOUR, MINUTE, SECOND
from ql3.model.zones import zone
from ql3.operations.access import people
from ql3.operations.blackouts import blackouts
from ql3.operations.health import dismissals, status
from ql3.operations.health.breaches import BREACH_CODES
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, exports, manifests, tasks
from ql3.store import channels, definitions, endings, outages, outbox, restoration, retention

DAILY = "0 13 * * *"
"""It is first due an hour after the start."""


@pytest.fixture(autouse=True)
def channel(world):
    ours = channels.Channel(
        project_id="default", name="ops", service="json", failures=0, not_before_ms=0
    )
    channels.save(world.db, world.service.keyring, ours, "json://127.0.0.1:9/")


def look(world, db=None):
    """Let a daemon that has just started look, and return how long it would then sleep."""
    db = db or world.db
    duty = WatchExpectations(db, world.deployment, Schemas())
    for second in range(0, 1000, 20):
        turn = Turn(db, world.node, second)
        turn.blocked = True  # No due time keeps it from looking.
        duty.step(turn)
        if turn.longest_sleep >= 1:
            return turn.longest_sleep
    raise AssertionError("the duty never rests")


def heard(world):
    """Let a daemon look, and return the effect and code of each notice since the last call."""
    look(world)
    message_ids = world.db.values("SELECT message_id FROM outbox")
    notices = outbox.notices(world.db, message_ids)
    outbox.remove(world.db, message_ids)
    ours = [notice for notice in notices if notice.topic in ("absence", "duration")]
    return [(notice.effect, *codes(notice.finding)) for notice in ours]


def codes(finding):
    return finding.code, *(cause.code for cause in finding.causes or ())


def breaches(world):
    problems = world.call(status.status).problems
    return [codes(problem) for problem in problems if problem.code in BREACH_CODES]


def deadline(world, task_id="job"):
    return world.call(catalog.show_task, task_id=task_id).success_due_at_ms - START


def run_by_hand(world, took_ms=0, state="succeeded", **fields):
    world.call(runs.start, task_id="job", **fields)
    start_runs(world)
    world.now_ms += took_ms
    end_runs(world, state, int(state != "succeeded"))


def hang(world, took_ms):
    world.call(runs.start, task_id="job")
    start_runs(world)
    world.now_ms += took_ms


def blackout(world, **options):
    world.call(blackouts.add, name="stop", options=BlackoutOptions(timezone="UTC", **options))


def test_an_absence_shows_without_a_daemon_and_is_announced_once_with_its_recovery(world):
    world.add("job", DAILY, expect_success="26h")
    world.tick(HOUR)
    end_runs(world)
    world.tick(DAY)
    end_runs(world, "failed", 3)
    world.now_ms += 2 * HOUR - 1
    assert (breaches(world), heard(world)) == ([], [])

    world.now_ms += 1
    assert breaches(world) == [("success_overdue", "failed")]
    (breach,) = world.call(catalog.show_task, task_id="job").breaches
    assert "expected every 1d2h. job ran as Run 2 and failed with exit code 3" in breach.sentence
    assert breach.remedy == "ql3 run logs 2"
    assert reasons(world)[-1] == "success_overdue"
    assert heard(world) == [("raises", "success_overdue", "failed")]

    world.now_ms += 2 * DAY
    look(world, world.connect())
    assert heard(world) == []
    run_by_hand(world)
    assert (breaches(world), heard(world)) == ([], [("resolves", "success_is_back")])
    assert deadline(world) == world.now_ms - START + 26 * HOUR


def disabled(world):
    world.call(tasks.disable, task_id="job")


def stale(world):
    world.edit("job", repin=False, command="false")


def damaged(world):
    world.tamper("task_revisions", "content = 'garbled'")


def disabled_at_its_time(world):
    disabled(world)
    world.tick(90 * MINUTE)
    world.call(tasks.enable, task_id="job")


def missed_in_an_outage(world):
    outage = Outage(node="local", cause="disk_full", began_ms=START, ended_ms=START + 2 * HOUR)
    outages.save(world.db, [outage])
    world.tick(2 * HOUR)


def running(world):
    world.tick(HOUR)
    start_runs(world)


def without_its_node(world):
    world.edit("job", repin=True, node="gpu")
    world.tick(HOUR)


def behind_a_lock(world):
    world.edit("job", repin=True, locks=["db"])
    world.add("holder", locks=["db"], expect_duration="1d")
    world.call(runs.start, task_id="holder")
    start_runs(world)
    world.tick(HOUR)


def never_due(world):
    world.edit("job", repin=True, cron=["0 0 1 7 *"], timezone="UTC")


def not_admitted(world):
    pass


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (disabled, "now_paused"),
        (stale, "now_stale"),
        (damaged, "now_damaged"),
        (disabled_at_its_time, "paused"),
        (missed_in_an_outage, "missed_disk_full"),
        (running, "running"),
        (without_its_node, "no_node"),
        (behind_a_lock, "behind_lock"),
        (never_due, "not_due_since"),
        (not_admitted, "overdue"),
    ],
)
def test_the_cause_is_the_same_in_status_and_in_the_notice(world, arrange, cause):
    world.add("job", DAILY, expect_success="3h")
    with served(world):
        arrange(world)
        world.now_ms = START + 3 * HOUR
        restart(world)
        assert breaches(world) == [("success_overdue", cause)]
        assert heard(world) == [("raises", "success_overdue", cause)]


def test_a_follower_is_explained_by_its_upstream(world):
    world.add("up", DAILY)
    world.add("job", after=["up"], expect_success="3h")
    world.tick(HOUR)
    end_runs(world, "failed", 1)
    world.tick(2 * HOUR)
    assert breaches(world) == [("success_overdue", "awaiting_success", "failed")]
    world.call(tasks.disable, task_id="up")
    assert breaches(world) == [("success_overdue", "stranded_disabled")]


def test_edits_keep_the_count_and_only_a_changed_expectation_ends_an_absence(world):
    world.add("job")
    run_by_hand(world)
    world.now_ms += 2 * HOUR
    world.edit("job", expect_success="1h")
    assert heard(world) == [("raises", "success_overdue", "unscheduled")]
    retention.delete_runs(world.db, [1])
    world.edit("job", command="false")
    world.edit("job", expect_success="90m")
    assert (deadline(world), heard(world)) == (90 * MINUTE, [])
    world.edit("job", expect_success="5h")
    assert (breaches(world), heard(world)) == ([], [("resolves", "no_longer_overdue")])

    world.now_ms += 3 * HOUR
    assert len(heard(world)) == 1
    world.edit("job", expect_success=None)
    assert (breaches(world), heard(world)) == ([], [("resolves", "no_longer_overdue")])
    assert not world.db.rows("SELECT * FROM expectations")


def test_archiving_ends_an_absence_and_the_way_back_counts_anew(world):
    world.add("job", expect_success="1h")
    world.now_ms += HOUR
    assert len(heard(world)) == 1
    world.call(tasks.archive, task_id="job")
    assert (breaches(world), [effect for effect, *_ in heard(world)]) == ([], ["resolves"])
    world.call(tasks.enable, task_id="job")
    assert deadline(world) == 2 * HOUR


def test_a_run_that_began_before_the_expectation_meets_it(world):
    world.add("job")
    hang(world, 0)
    world.edit("job", expect_success="2h")
    world.now_ms += HOUR
    end_runs(world)
    assert deadline(world) == 3 * HOUR


def test_a_success_for_an_old_due_time_does_not_count(world):
    world.add("job", expect_success="26h")
    world.now_ms += 2 * DAY
    run_by_hand(world, for_time=iso_time(START, zone("UTC")))
    assert len(breaches(world)) == 1
    run_by_hand(world, for_time=iso_time(START + DAY, zone("UTC")))
    assert breaches(world) == []


def test_a_dismissal_lasts_one_span_and_the_recovery_is_still_told(world):
    world.add("job", expect_success="1d")
    world.now_ms += DAY
    assert len(heard(world)) == 1
    with pytest.raises(Forbidden):
        world.call(dismissals.dismiss, world.sign_in("vi", "viewer"), task_id="job")
    assert world.call(dismissals.dismiss_all, seen_at_ms=START).status == "unchanged"
    assert world.call(dismissals.dismiss_all).status == "updated"
    world.edit("job", command="false")
    assert (breaches(world), heard(world)) == ([], [])
    world.now_ms += DAY
    assert heard(world) == [("raises", "success_overdue", "unscheduled")]
    world.call(dismissals.dismiss, task_id="job")
    run_by_hand(world)
    assert heard(world) == [("resolves", "success_is_back")]


def test_notify_never_leaves_it_to_status(world):
    world.add("job", expect_success="1h", expect_duration="1m", notify="never")
    hang(world, HOUR)
    assert (len(breaches(world)), heard(world)) == (2, [])
    end_runs(world)
    assert heard(world) == []


@pytest.mark.parametrize(
    ("terms", "overdue_at_ms"),
    [
        ({"cron": "30 12 5 * *", "lasting": "1h"}, 51 * HOUR),  # It skips the second due time.
        ({"cron": "0 20 * * *", "lasting": "8h"}, 27 * HOUR),  # It skips nothing.
        ({"cron": "0 14 5 * *", "lasting": "3h"}, 30 * HOUR),  # It is open at the deadline.
        ({"cron": "30 12 * * *", "lasting": "1h"}, 27 * HOUR),  # It leaves no due time, ever.
    ],
)
def test_a_blackout_excuses_the_time_that_it_cost(world, terms, overdue_at_ms):
    world.add("job", DAILY, expect_success="26h")
    world.tick(HOUR)
    end_runs(world)
    blackout(world, **terms)
    assert deadline(world) == overdue_at_ms
    world.now_ms = START + overdue_at_ms - 1
    assert (breaches(world), heard(world)) == ([], [])
    world.now_ms += 1
    assert (len(breaches(world)), len(heard(world))) == (1, 1)


def test_a_blackout_above_excuses_a_follower_until_it_is_ended(world):
    world.add("up", "0 * * * *")
    world.add("job", after=["up"], expect_success="90m")
    blackout(world, lasting="10d", tasks=["up"])
    world.tick(2 * HOUR + MINUTE)
    assert heard(world) == []
    assert deadline(world) > 10 * DAY
    world.call(blackouts.end, name="stop")
    assert deadline(world) == 3 * HOUR + 30 * MINUTE
    world.now_ms = START + deadline(world)
    assert len(heard(world)) == 1


def test_a_clock_that_is_set_back_neither_hides_nor_keeps_an_absence(world):
    world.add("job", expect_success="1h")
    world.add("other", expect_success="1h")
    world.now_ms += 300 * DAY
    run_by_hand(world)
    assert len(heard(world)) == 1
    world.now_ms = START + MINUTE
    assert heard(world) == [("resolves", "overdue_by_wrong_clock")]
    assert (deadline(world), deadline(world, "other")) == (HOUR + MINUTE, HOUR)


def test_a_restore_claims_nothing_about_the_time_since_the_backup(world):
    world.add("job", expect_success="1h")
    world.now_ms += 30 * DAY
    with world.db.transaction():
        restoration.settle(world.db, Schemas(), world.now_ms)
    assert (breaches(world), deadline(world)) == ([], 30 * DAY + HOUR)


@pytest.mark.parametrize("new_world", ["postgres"], indirect=True)
def test_a_task_that_another_node_holds_is_announced_by_the_next_look(world):
    world.add("job", expect_success="1h")
    world.now_ms += HOUR
    other = world.connect()
    with other.transaction():
        definitions.lock_tasks(other, [("default", "job")])
        assert heard(world) == []
    look(world, other)
    assert len(heard(world)) == 1


def test_a_storm_is_announced_whole_and_then_the_daemon_writes_nothing(world):
    declared = {f"t{n}": {"command": "true", "expectSuccess": "1h"} for n in range(70)}
    world.call(
        manifests.apply, manifest=manifest_texts.from_values({"name": "many", "tasks": declared})
    )
    assert look(world) == HOUR / SECOND + 0.001
    world.now_ms += HOUR
    assert len(heard(world)) == 70
    assert len(breaches(world)) == 10
    stored = world.db.rows("SELECT * FROM expectations ORDER BY task_id")
    world.now_ms += DAY
    assert heard(world) == []
    assert world.db.rows("SELECT * FROM expectations ORDER BY task_id") == stored


def overdue_storm(world, count):
    """Let many Tasks become overdue, and return the duty that has yet to announce them."""
    declared = {f"t{n}": {"command": "true", "expectSuccess": "1h"} for n in range(count)}
    world.call(
        manifests.apply, manifest=manifest_texts.from_values({"name": "many", "tasks": declared})
    )
    world.now_ms += HOUR
    return WatchExpectations(world.db, world.deployment, Schemas())


def test_a_storm_pauses_for_other_writers_only_now_and_then(world):
    duty = overdue_storm(world, 70)
    sleeps = []
    for started_at in (0, 0.03, 0.06, 0.12):
        turn = Turn(world.db, world.node, started_at)
        duty.step(turn)
        sleeps.append(turn.longest_sleep)
    assert sleeps == [0.02, 0, 0, 0.02]


def test_a_daemon_that_never_has_a_gap_comes_to_the_end_of_a_storm(world):
    world.add("always-due", every=["1s"])
    duty = overdue_storm(world, 70)
    for quarter in range(4 * 15):
        turn = Turn(world.db, world.node, quarter / 4)
        assert turn.gap() < 0
        duty.step(turn)
    assert world.db.value("SELECT count(*) FROM expectations WHERE is_overdue") == 70


def test_a_long_run_is_announced_once_and_goes_on(world):
    world.add("job", expect_duration="2h")
    with served(world):
        hang(world, 2 * HOUR)
        assert heard(world) == []
        world.now_ms += 1
        assert breaches(world) == [("runs_long",)]
        assert heard(world) == [("raises", "runs_long")]
        world.now_ms += 2 * DAY
        assert heard(world) == []
    assert breaches(world) == [("end_overdue", "unobserved")]
    assert world.runs()[0].stop_reason is None
    end_runs(world, "failed", 1)
    assert (breaches(world), heard(world)) == ([], [("resolves", "long_run_ended", "failed")])


def test_each_attempt_has_the_whole_duration(world):
    world.add("job", expect_duration="1h", retries=2)
    run_by_hand(world, 50 * MINUTE, "failed")
    world.now_ms += MINUTE
    start_runs(world)
    world.now_ms += 50 * MINUTE
    assert heard(world) == []
    world.now_ms += 11 * MINUTE
    assert len(heard(world)) == 1
    end_runs(world, "failed", 1)
    assert heard(world) == [("resolves", "long_run_ended", "retry_wait")]


def test_an_edit_or_a_dismissal_applies_to_the_running_run(world):
    world.add("job", expect_duration="1h")
    hang(world, 2 * HOUR)
    assert len(heard(world)) == 1
    world.edit("job", expect_duration="3h")
    assert (breaches(world), heard(world)) == ([], [("resolves", "no_longer_too_long")])
    world.now_ms += 2 * HOUR
    assert world.call(dismissals.dismiss, task_id="job").status == "updated"
    assert (breaches(world), heard(world)) == ([], [])


@pytest.mark.parametrize("options", [{}, {"expect_success": "30d"}])
def test_a_run_far_beyond_the_usual_is_reported_unasked(world, options):
    world.add("job", DAILY, **options)
    for minutes in (2, 5, 3):
        run_by_hand(world, minutes * MINUTE)
    with served(world):
        hang(world, 15 * MINUTE)
        assert heard(world) == []
        world.now_ms += 1
        assert heard(world) == [("raises", "runs_unusually_long")]
        retention.delete_runs(world.db, [1, 2])
        assert (breaches(world), heard(world)) == ([("runs_unusually_long",)], [])


@pytest.mark.parametrize(
    ("options", "successes"),
    [({"cron": DAILY}, 2), ({"cron": "* * * * *"}, 3), ({"boot": True}, 3)],
)
def test_a_task_without_history_or_one_that_is_kept_alive_is_left_alone(world, options, successes):
    world.add("job", **options)
    for _ in range(successes):
        run_by_hand(world, 5 * MINUTE)
    hang(world, 30 * DAY)
    assert (breaches(world), heard(world)) == ([], [])


def test_a_service_that_later_runs_find_alive_is_left_alone(world):
    world.add("job", "* * * * *", overlap="allow")
    for _ in range(3):
        run_by_hand(world, SECOND)
    hang(world, 0)
    world.tick(MINUTE)
    (check_id,) = start_runs(world)
    with world.db.transaction():
        outcomes = {(check_id, 1): Outcome(state="succeeded", exit_code=0)}
        endings.finish(world.db, Schemas(), world.node.name, outcomes, world.now_ms)
    world.now_ms += DAY
    assert (breaches(world), heard(world)) == ([], [])


def test_a_task_without_expectations_costs_its_runs_no_statement(world, monkeypatch):
    world.add("job", DAILY)
    world.add("other", expect_success="1d")
    statements = []
    run = world.db.run
    monkeypatch.setattr(
        world.db, "run", lambda sql, values: statements.append(sql) or run(sql, values)
    )
    world.tick(HOUR)
    end_runs(world)
    assert statements
    assert not [sql for sql in statements if "expectations" in sql or "long_runs" in sql]


def test_time_that_the_machine_slept_makes_no_run_long(world):
    world.add("job", expect_duration="1h")
    hang(world, DAY + MINUTE)
    asleep = Outage(node="local", cause="suspended", began_ms=START + 1, ended_ms=START + DAY)
    outages.save(world.db, [asleep])
    assert breaches(world) == []
    world.now_ms += HOUR
    assert len(breaches(world)) == 1


def test_a_holder_of_a_lock_hangs_by_its_stated_duration(world):
    world.add("job", locks=["db"], expect_duration="3h")
    world.add("next", locks=["db"])
    with served(world):
        hang(world, 0)
        world.call(runs.start, task_id="next")
        world.now_ms += 2 * HOUR
        assert reasons(world, task_id="next")[0] == "behind_lock"
        world.now_ms += 2 * HOUR
        assert reasons(world, task_id="next")[0] == "behind_lock_unexpected"


def test_an_expectation_that_cannot_work_is_warned_of(world):
    assert world.add("daily", DAILY, expect_success="26h").warnings == []
    (warning,) = world.add("job", "*/5 9-17 * * 1-5", expect_success="26h").warnings
    assert "has a gap of 2d15h5m" in warning
    assert world.edit("job", repin=True, cron=["0 * * * *"]).warnings == []
    (warning,) = world.edit("daily", repin=True, expect_success="24h").warnings
    assert "has a gap of 1d" in warning
    (warning,) = world.add("slow", timeout="1h", expect_duration="2h").warnings
    assert "stopped after 1h" in warning
    (warning,) = world.call(tasks.disable, task_id="job").warnings
    assert "still expects a success" in warning


def test_an_export_applies_without_a_change(world):
    world.add("job", DAILY, expect_success="26h", expect_duration="90m")
    exported = {item.task_id: item.options for item in world.call(exports.export).items}
    world.now_ms += HOUR
    world.call(manifests.apply, manifest=manifests.Manifest(name="all", tasks=exported))
    options = world.call(catalog.show_task, task_id="job").options
    assert (options.expect_success, options.expect_duration) == ("1d2h", "1h30m")
    assert deadline(world) == 26 * HOUR


def test_an_absence_names_the_blackout_that_skipped_every_due_time(world):
    world.add("job", DAILY, expect_success="3h")
    blackout(world, cron="30 12 * * *", lasting="1h")
    world.tick(HOUR)
    world.tick(2 * HOUR)
    assert heard(world) == [("raises", "success_overdue", "blackout_skipped")]


def test_no_project_is_archived_with_an_absence_ahead_that_nobody_could_dismiss(world):
    world.call(people.add_project, name="side")
    options = TaskOptions(command="true", expect_success="1h")
    world.call(tasks.add, project_id="side", task_id="job", options=options)
    world.call(tasks.disable, project_id="side", task_id="job")
    with pytest.raises(Conflict, match="job still expects a success"):
        world.call(people.archive_project, project_id="side", archived=True)

    world.call(tasks.archive, project_id="side", task_id="job")
    assert world.call(people.archive_project, project_id="side", archived=True).status == "updated"
