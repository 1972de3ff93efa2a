"""Cases in which the obvious account of a Task is a false one."""

from contextlib import closing

import pytest
from support.simulation.host import Host
from support.simulation.scenario import add_tasks
from support.world import START

from ql3.model.tasks.options import TaskOptions
from ql3.model.units import MINUTE
from ql3.operations.health import status
from ql3.operations.runs import explanations
from ql3.operations.tasks import tasks
from ql3.store import waiting_events

FIRST_REPORT = START + 2 * MINUTE

on_sqlite = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)


@pytest.fixture
def host(new_world):
    with closing(Host(new_world(), concurrency=8, keep_runs=2)) as host:
        add_tasks(host)
        host.start()
        yield host


def reasons(host, task_id, at_ms=None):
    answer = host.call(explanations.why, task_id=task_id, at_ms=at_ms)
    return [finding.code for finding in answer.findings]


def problems(host, task_id=None):
    found = host.call(status.status).problems
    return [problem.code for problem in found if problem.values.get("task") == task_id]


def edit(host, task_id):
    host.call(tasks.edit, task_id=task_id, repin=True, options=TaskOptions(description="new"))


def test_a_daemon_that_cannot_renew_its_lease_is_not_called_down(host):
    host.set_fault("disk_full")
    host.live(70)
    assert problems(host)[0] == "daemon_disk_full"
    assert reasons(host, "crawl") == ["daemon_disk_full"]
    assert "daemon_down" not in reasons(host, "report")


@on_sqlite
def test_a_trouble_that_the_daemon_has_stopped_repeating_is_not_given_as_the_cause(host):
    host.set_fault("disk_full")
    host.live(70)
    host.ledger.stalled = True
    host.set_fault(None)
    host.live(10)
    assert problems(host) == ["daemon_silent"]


@on_sqlite
def test_a_daemon_that_hung_and_was_killed_is_not_said_to_have_been_down(host):
    host.ledger.stalled = True
    host.live(130)
    host.kill()
    host.start()
    assert reasons(host, "crawl", START + MINUTE) == ["missed_ended_unseen"]


@on_sqlite
def test_a_follower_does_not_say_that_a_forgotten_run_never_happened(host):
    host.live(11 * 60)
    assert reasons(host, "mail", FIRST_REPORT) == ["expired"]


def test_a_follower_is_explained_by_its_state_when_the_end_was_recorded(host):
    host.live(125)
    host.stop()
    host.live(20)
    host.call(tasks.disable, task_id="mail")
    host.live(5)
    host.start()
    assert reasons(host, "mail", FIRST_REPORT) == ["upstream_unfollowed", "paused"]


@on_sqlite
def test_a_follower_is_explained_by_the_run_that_took_over(host):
    host.runner.behaviours["report"] = "failed"
    host.live(140)
    edit(host, "report")
    host.runner.behaviours["report"] = "succeeded"
    host.live(5)
    assert reasons(host, "mail", FIRST_REPORT) == ["upstream_unfinished", "inherited_retry"]
    host.live(93)
    assert reasons(host, "mail", FIRST_REPORT) == ["succeeded", "followed"]


@on_sqlite
def test_a_failure_stands_if_a_newer_run_succeeded_before_it_and_both_are_recorded_at_once(host):
    host.runner.behaviours["crawl"] = "hanging"
    host.live(125)
    host.stop()
    older, newer = [job for job in host.runner.alive() if job.task_id == "crawl"]
    host.runner.end(newer, "succeeded")
    host.live(5)
    host.runner.end(older, "failed")
    host.start()
    assert problems(host, "crawl") == ["failed"]


def test_an_edit_hides_neither_a_missed_time_nor_a_run_that_is_in_the_way(host):
    host.runner.behaviours["report"] = "hanging"
    host.live(250)
    host.suspend(3 * 60)
    host.live(2)
    (job,) = [job for job in host.runner.alive() if job.task_id == "report"]
    host.runner.end(job, "failed")
    host.live(2)
    assert problems(host, "report") == ["now_missed", "blocking"]
    edit(host, "report")
    assert problems(host, "report") == ["now_missed", "blocking"]


@on_sqlite
def test_a_wait_is_reported_although_the_clock_was_set_back_during_it(host):
    host.runner.behaviours["crawl"] = "hanging"
    host.live(7 * 60 + 10)  # The seventh Run finds only reserved slots.
    host.set_clock_back(3 * 60)
    host.live(3 * 60)
    assert "behind_share" in problems(host, "crawl")


@on_sqlite
def test_a_follower_keeps_its_skips_when_the_clock_is_set_back(host, monkeypatch):
    host.runner.behaviours["mail"] = "hanging"
    host.live(160)
    monkeypatch.setattr(waiting_events, "MAX_EVENTS", 0)
    host.live(100)
    host.set_clock_back(2 * 60)
    host.live(2 * 60)
    assert reasons(host, "mail", START + 4 * MINUTE) == ["upstream_unfollowed", "overflow"]


@on_sqlite
def test_times_lost_to_a_lock_are_told_from_those_behind_a_waiting_run(host):
    host.runner.behaviours["crawl"] = "hanging"
    host.live(8 * 60 + 10)  # The seventh Run waits, so the eighth time is skipped.
    host.set_fault("locked")
    host.live(2 * 60)
    host.set_fault(None)
    host.live(2)
    found = [reasons(host, "crawl", START + minute * MINUTE) for minute in (8, 9, 10)]
    assert found == [["backlog"], ["missed_locked"], ["backlog"]]


def miss_a_crawl_and_set_the_clock_back_before_it(host):
    host.live(10)
    host.suspend(3 * 60)
    host.live(10)
    host.call(tasks.disable, task_id="crawl")
    host.set_clock_back(3 * 60)
    host.live(10)


def test_a_disabled_task_keeps_the_cause_of_a_miss_when_the_clock_is_set_back(host):
    miss_a_crawl_and_set_the_clock_back_before_it(host)
    host.live(3 * 60)
    assert reasons(host, "crawl", START + MINUTE) == ["missed_suspended"]


@on_sqlite
def test_no_cause_is_guessed_for_a_time_that_came_twice_in_different_outages(host):
    miss_a_crawl_and_set_the_clock_back_before_it(host)
    host.step_clock(3 * 60)
    host.live(2)
    assert reasons(host, "crawl", START + MINUTE) == ["missed"]


def test_a_time_that_came_again_after_a_repin_is_not_called_stale(host):
    host.live(10)
    host.call(tasks.edit, task_id="crawl", repin=False, options=TaskOptions(description="old"))
    host.live(2 * 60)
    edit(host, "crawl")
    host.set_clock_back(2 * 60)
    host.live(60)
    assert reasons(host, "crawl", START + MINUTE) == ["running"]
    host.live(6 * 60)
    assert reasons(host, "crawl", START + MINUTE) == ["expired"]


def test_a_run_that_is_dated_in_the_future_is_reported_as_in_the_way(host):
    host.call(tasks.disable, task_id="report")
    host.live(5 * 60)
    host.runner.behaviours["report"] = "hanging"
    host.call(tasks.enable, task_id="report")
    host.live(70)
    host.set_clock_back(5 * 60)
    host.live(5 * 60)
    assert problems(host, "report") == ["blocking"]
