"""Whatever troubles come, `why` gives the true reason, and `status` is healthy only if all is."""

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from support.simulation.scenario import Scenario

from ql3.model import findings
from ql3.operations.health.problems import daemon, runs
from ql3.store import failures

on_sqlite = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)


def explore(new_world, max_examples):
    """Run scenarios. One that fails is printed as it is, since shrinking it takes minutes."""
    chosen = settings(
        max_examples=max_examples,
        stateful_step_count=25,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: Scenario(new_world), settings=chosen)


def expect_complaint(new_world, words):
    with pytest.raises(AssertionError, match=words):
        explore(new_world, max_examples=200)


@pytest.mark.parametrize(
    ("new_world", "examples"), [("sqlite", 10), ("postgres", 2)], indirect=["new_world"]
)
def test_why_and_status_agree_with_what_happened(new_world, examples):
    explore(new_world, max_examples=examples)


@on_sqlite
def test_the_first_judge_notices_a_wrong_cause(new_world, monkeypatch):
    for cause in ("disk_full", "read_only", "stalled", "clock_stepped"):
        monkeypatch.setitem(findings._CODE_OF_CAUSE, cause, "missed_suspended")
    expect_complaint(new_world, "gives a false reason: missed_suspended")


@on_sqlite
def test_the_second_judge_notices_work_that_waits_in_silence(new_world, monkeypatch):
    monkeypatch.setattr(daemon, "find", lambda _: [])
    expect_complaint(new_world, "is healthy, although .*_work_waits")


@on_sqlite
def test_the_second_judge_notices_a_failure_that_vanishes(new_world, monkeypatch):
    monkeypatch.setattr(failures, "failing", lambda *_: [])
    expect_complaint(new_world, "_failure_stands|but those of .* stand")


@on_sqlite
def test_the_second_judge_notices_a_false_alarm(new_world, monkeypatch):
    monkeypatch.setattr(runs, "find", lambda _: [findings.Finding.of("daemon_down")])
    expect_complaint(new_world, "although all is well")
