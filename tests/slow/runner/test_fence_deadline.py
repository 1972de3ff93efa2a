"""A fenced job is gone by the deadline that its node last set."""

import time

from support.jobs import alive, gate_fixture  # noqa: F401
from support.runners import rig_fixture  # noqa: F401
from support.site import until

from ql3.runner.reports import Problem


def test_a_fenced_job_gets_term_then_kill_without_a_daemon_and_others_go_on(rig, gate):
    rig.runner.extend_fence(2)
    fenced = rig.start(f"trap 'echo got TERM' TERM; {gate.line}", fenced=True)
    fenced_pid, _ = gate.reached()
    free = rig.start(gate.line)
    gate.reached(2)
    rig.restart()

    ending = rig.event(fenced).ending
    assert (ending.state, ending.error) == ("lost", Problem("fenced", {}))
    assert not alive(fenced_pid)
    assert "got TERM" in rig.log(fenced)
    gate.open()
    assert rig.event(free).ending.state == "succeeded"


def test_a_later_daemon_extends_the_fence_of_an_earlier_one(rig, gate):
    first_deadline = time.monotonic() + 1
    rig.runner.extend_fence(1)
    attempt = rig.start(gate.line, fenced=True)
    rig.restart()
    rig.runner.extend_fence(60)
    until(lambda: time.monotonic() > first_deadline)
    gate.open()
    assert rig.event(attempt).ending.state == "succeeded"


def test_the_fence_cuts_short_the_grace_of_a_cancelled_job(rig, gate):
    rig.deployment.settings.kill_grace = 600_000
    rig.runner.extend_fence(60)
    attempt = rig.start(f"trap 'touch warned' TERM; {gate.line}", fenced=True)
    gate.reached()
    rig.runner.stop(attempt)
    until((rig.folder / "warned").exists)
    rig.runner.extend_fence(0)
    assert rig.event(attempt).ending.state == "cancelled"
