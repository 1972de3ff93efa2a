"""Many jobs at once each start once, can be stopped, and are collected, whoever supervises them."""

import os
import signal
import sys
from pathlib import Path

import pytest
from support.jobs import alive, gate_fixture  # noqa: F401
from support.runners import rig_fixture  # noqa: F401
from support.site import until

from ql3.runner import children, processes, receipts
from ql3.runner.interface import BURST, JobLost, JobWithdrawn
from ql3.runner.job_spec import JobSpec
from ql3.runner.local import supervisors
from ql3.runner.process_settings import ProcessSettings

needs_two_cores = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="one core gets one supervisor"
)


def start_together(rig, lines, **changes):
    """Hand some shell lines over at once, and return their Attempts' keys."""
    usual = {
        "project_id": "default",
        "environment": {},
        "secrets": [],
        "account": None,
        "folder": str(rig.folder),
        "process": ProcessSettings(),
        "qinglong": False,
    }
    specs = [
        JobSpec(attempt=rig.reserve(), argv=["/bin/sh", "-c", line], **usual | changes)
        for line in lines
    ]
    rig.runner.start(specs)
    return [spec.attempt for spec in specs]


def read_receipt(rig, attempt):
    return receipts.read_path(str(rig.receipt(attempt)))


@needs_two_cores
def test_two_supervisors_share_a_burst_and_the_death_of_one_costs_only_its_jobs(rig, gate):
    rig.runner.warm_up(BURST)
    attempts = start_together(rig, [f"{gate.line}; exit 3"] * 4)
    gate.reached(4)
    first, second = rig.supervisors
    assert sorted(parent for _, parent in gate.arrivals) == sorted([first, second] * 2)

    rig.runner.stop(attempts[3])
    assert rig.event(attempts[3]).ending.state == "cancelled"
    os.kill(second, signal.SIGKILL)
    assert isinstance(rig.event(attempts[2]), JobLost)
    attempts[2:] = start_together(rig, ["exit 3"] * 2)
    gate.open()
    assert [rig.event(attempt).ending.exit_code for attempt in attempts] == [3] * 4
    assert (len(gate.arrivals), len(rig.supervisors), rig.runner.watched) == (4, 2, 0)


@needs_two_cores
def test_the_second_supervisor_comes_only_for_a_burst_and_leaves_after_it(rig, monkeypatch):
    rig.runner.warm_up(BURST - 1)
    assert len(rig.supervisors) == 1
    rig.runner.warm_up(BURST)
    first, second = rig.supervisors
    rig.runner.warm_up()
    assert len(rig.runner.readers) == 2

    monkeypatch.setattr(supervisors, "_KEEP_SECOND_FOR", 0)
    rig.runner.warm_up()
    until(lambda: not alive(second))
    assert alive(first)


def test_a_small_machine_gets_no_second_supervisor(rig):
    rig.deployment.settings.concurrency = 4
    rig.restart()
    rig.runner.warm_up(BURST)
    assert len(rig.supervisors) == 1


def test_a_job_that_is_cancelled_while_it_waits_for_its_turn_never_starts(rig):
    rig.event(rig.start("true"))
    (supervisor,) = rig.supervisors
    os.kill(supervisor, signal.SIGSTOP)
    *others, last = start_together(rig, [f"echo {number} >> starts" for number in range(20)])
    rig.runner.stop(last)
    os.kill(supervisor, signal.SIGCONT)
    assert rig.event(last).ending.state == "cancelled"
    assert {rig.event(attempt).ending.state for attempt in others} == {"succeeded"}
    assert sorted(map(int, (rig.folder / "starts").read_text().split())) == list(range(19))


def test_jobs_that_wait_for_their_turn_start_although_the_runner_has_gone(rig):
    attempts = start_together(rig, ["exit 3"] * 20)
    rig.restart()
    until(lambda: not alive(rig.supervisors[0]))
    assert [rig.event(attempt).ending.exit_code for attempt in attempts] == [3] * 20


def test_a_runner_that_reads_no_replies_holds_up_no_timeout(rig, gate):
    rig.deployment.settings.job_user = ""
    fills_the_pipe = (
        'for n in 1 2 3 4 5 6; do printf "t\\0%15000s\\0"; done >>/dev/fd/$QL3_MESSAGES_FD'
    )
    talker = rig.start(fills_the_pipe, qinglong=True)
    until(lambda: read_receipt(rig, talker).ending)
    (slow,) = start_together(rig, [gate.line], process=ProcessSettings(timeout_ms=50))
    assert until(lambda: read_receipt(rig, slow).ending).state == "timed_out"
    assert rig.event(talker).ending == read_receipt(rig, talker).ending
    assert len(rig.event(talker).ending.messages) == 6


def test_each_receipt_has_the_start_that_the_kernel_gives_its_job(rig):
    attempts = start_together(rig, ["exec sleep 60"] * 20)
    until(lambda: all(read_receipt(rig, attempt).leader for attempt in attempts))
    noted = dict(read_receipt(rig, attempt).leader for attempt in attempts)
    true = {pid: processes.start_ticks(pid) for pid in noted}
    for attempt in attempts:
        rig.runner.stop(attempt)
    assert noted == true
    assert {rig.event(attempt).ending.state for attempt in attempts} == {"cancelled"}


def test_a_supervisor_does_not_stay_in_the_folder_of_a_job(rig):
    assert rig.log(rig.event(rig.start("pwd")).attempt) == f"{rig.folder}\n"
    assert Path(f"/proc/{rig.supervisors[0]}/cwd").readlink() == Path.cwd()


AT_THE_FIRST_SPAWN = """
import os, runpy
from ql3.runner import receipts
spawn = os.posix_spawn
def interfere(*arguments, **keywords):
    os.posix_spawn = spawn
    {action}
    return spawn(*arguments, **keywords)
os.posix_spawn = interfere
runpy.run_module("ql3.runner.supervisor")
"""


def start_two_and_interfere(rig, monkeypatch, action):
    """Start two jobs in one turn, and act once both are taken and the first is about to spawn."""
    arguments = [sys.executable, "-c", AT_THE_FIRST_SPAWN.format(action=action)]
    monkeypatch.setattr(children, "arguments", lambda module: arguments)
    attempts = start_together(rig, ["true", "touch ran"])
    events = [rig.event(attempt) for attempt in attempts]
    assert not (rig.folder / "ran").exists()
    return events


def test_a_stop_is_heeded_until_the_moment_of_the_spawn(rig, monkeypatch):
    action = f"receipts.add({str(rig.receipt((2, 1)))!r}, 'stop')"
    events = start_two_and_interfere(rig, monkeypatch, action)
    assert [event.ending.state for event in events] == ["succeeded", "cancelled"]


def test_a_supervisor_that_dies_in_a_turn_loses_only_the_job_that_it_was_spawning(rig, monkeypatch):
    events = start_two_and_interfere(rig, monkeypatch, "os._exit(1)")
    assert [type(event) for event in events] == [JobLost, JobWithdrawn]


def test_a_job_does_not_start_unless_its_receipt_can_say_so(rig, monkeypatch):
    fill_the_disk = """
    append = receipts.append
    def refuse(file, word, value=None):
        if word == "starting":
            raise OSError("the disk is full")
        return append(file, word, value)
    receipts.append = refuse"""
    first, second = start_two_and_interfere(rig, monkeypatch, fill_the_disk)
    assert first.ending.state == "succeeded"
    assert second.problem == ("supervisor_failed", {"cause": "the disk is full"})
