"""Jobs outlive the daemon, none starts twice, and what cannot be known ends as lost."""

import errno
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.jobs import alive, bench_fixture, ended, gate_fixture, needs_root, rows  # noqa: F401
from support.site import BIN, until

from ql3.model.units import MINUTE
from ql3.operations.runs import runs
from ql3.runner import processes, receipts

DIES_AT = """
import os, runpy, signal, sys
from ql3.deployment.settings import Settings
from ql3.runner.local.runner import LocalRunner
from ql3.store import attempts, endings

when, function = sys.argv[1].split()
owner_name, name = function.split(".")
owner = globals()[owner_name]
real = getattr(owner, name)

def die(*arguments, **keywords):
    if when == "after":
        real(*arguments, **keywords)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, die)
os.environ.update(Settings.load({}, os.environ).for_child())
runpy.run_module("ql3.daemon")
"""


def kill(daemon):
    daemon.kill()
    daemon.wait()


@pytest.mark.parametrize(
    "instant",
    [
        "after attempts.begin",
        "before LocalRunner.start",
        "after LocalRunner.start",
        "after endings.finish",
        "before LocalRunner.forget",
    ],
)
def test_a_job_runs_exactly_once_whenever_the_daemon_is_killed(site, instant):
    site.ql3("init")
    site.ql3("task", "add", "job", "--", "echo ran >> starts; exit 3")
    site.ql3("task", "run", "job")
    doomed = subprocess.run(
        [sys.executable, "-c", DIES_AT, instant], env=site.environment, timeout=60
    )
    assert doomed.returncode == -signal.SIGKILL
    site.serve()
    assert ended(site) == [("failed", 3)]
    assert (site.folder / "starts").read_text() == "ran\n"


def test_the_next_daemon_finds_a_survivor_starts_no_second_copy_and_gets_its_exit_code(site, gate):
    first = site.serve()
    site.ql3("task", "add", "job", "--cron", "* * * * * *", "--", f"{gate.line}; exit 3")
    job, _ = gate.reached()
    kill(first)
    site.serve()
    ((since,),) = rows(site, "SELECT started_at_ms FROM nodes")
    until(lambda: rows(site, "SELECT 1 FROM skips WHERE reason = 'overlap' AND last_ms > ?", since))
    assert (len(gate.arrivals), alive(job)) == (1, True)
    site.ql3("task", "disable", "job")
    gate.open()
    assert ended(site) == [("failed", 3)]


def test_a_job_that_an_earlier_daemon_started_can_be_cancelled(world, bench, gate):
    world.add("job", command=gate.line)
    run_id = bench.start("job")
    bench.until(lambda: gate.arrivals)
    bench.dispatcher.runner.close()
    bench.dispatcher = bench.another()
    world.call(runs.cancel, run_id=run_id)
    bench.settle()
    assert (bench.show(run_id).state, alive(gate.reached()[0])) == ("cancelled", False)


@pytest.mark.parametrize(("retries", "states"), [(0, ["lost"]), (1, ["lost", "succeeded"])])
def test_when_the_supervisor_dies_its_job_is_ended_as_lost_and_repeated_only_by_policy(
    world, bench, gate, retries, states
):
    world.node.concurrency = 1
    world.add("job", command=gate.line, retries=retries)
    world.add("next")
    run_id = bench.start("job")
    receipt = Path(receipts.path_of(world.deployment.receipts, run_id, 1))
    bench.until(lambda: gate.arrivals and "started" in receipt.read_text())
    job, supervisor = gate.reached()
    os.kill(supervisor, signal.SIGKILL)

    assert bench.run("next").state == "succeeded"
    until(lambda: not alive(job))
    gate.open()
    world.now_ms += MINUTE
    bench.settle()
    assert [attempt.state for attempt in bench.show(run_id).attempts] == states


@pytest.mark.parametrize(
    ("left", "error"),
    [
        ("claimed", "the machine restarted"),
        ("started", "the machine restarted"),
        ("empty", "how it ended is not known: its receipt {} is damaged"),
        (
            "nothing",
            "how it ended is not known: its receipt {} cannot be read (No such file or directory)",
        ),
    ],
)
def test_after_a_reboot_a_run_is_lost_and_its_old_pid_is_left_alone(
    world, bench, monkeypatch, left, error
):
    world.add("job")
    run_id = bench.start("job")
    monkeypatch.setattr(bench.dispatcher.runner, "start", lambda specs, not_before_ms: None)
    bench.dispatcher.step()
    receipt = Path(receipts.path_of(world.deployment.receipts, run_id, 1))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        text = receipt.read_text().replace(receipts.kernel_boot(), "an earlier boot")
        started = (
            f"\nstarting null\nstarted [{bystander.pid}, {processes.start_ticks(bystander.pid)}]"
        )
        receipt.write_text({"claimed": text, "started": text + started}.get(left, ""))
        if left == "nothing":
            receipt.unlink()
        bench.dispatcher = bench.another()
        bench.settle()
    run = bench.show(run_id)
    assert (run.state, run.error, bystander.returncode) == ("lost", error.format(receipt), 0)


@pytest.mark.parametrize(
    ("ending", "state", "error"),
    [
        ({"state": "succeeded", "exit_code": 0, "cpu_ms": 3, "origin": None}, "succeeded", None),
        ({"state": "failed", "exit_code": 127, "error": "/{x}: gone"}, "failed", "/{x}: gone"),
    ],
)
def test_a_receipt_of_release_0_1_0_is_collected(world, bench, monkeypatch, ending, state, error):
    world.add("job")
    run_id = bench.start("job")
    monkeypatch.setattr(bench.dispatcher.runner, "start", lambda specs, not_before_ms: None)
    bench.dispatcher.step()
    with open(receipts.path_of(world.deployment.receipts, run_id, 1), "a") as receipt:
        receipt.write(f"\nstarting null\nended {json.dumps(ending)}")
    bench.settle()
    run = bench.show(run_id)
    assert (run.state, run.exit_code, run.error) == (state, ending["exit_code"], error)


def as_pid_1(site, *arguments):
    """Serve in a PID namespace that ends with its wrapper. Return that, and the daemon's pid."""
    wrapper = site.serve(*arguments, wrapper=["unshare", "--pid", "--kill-child", "--mount-proc"])
    (daemon,) = children_of(wrapper.pid)
    return wrapper, daemon


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@needs_root
def test_as_pid_1_the_daemon_leaves_no_zombie_and_gets_every_exit_code(site):
    site.ql3("init")
    tasks = {
        f"job{n}": {"command": f"sleep 0.1 >/dev/null 2>&1 & exit {n}", "boot": True}
        for n in range(200)
    }
    (site.folder / "tasks.json").write_text(json.dumps({"timezone": "UTC", "tasks": tasks}))
    site.ql3("apply", "tasks.json")
    wrapper, daemon = as_pid_1(site)
    ended(site, 200)
    assert dict(rows(site, "SELECT task_id, exit_code FROM runs")) == {
        f"job{n}": n for n in range(200)
    }
    until(lambda: not children_of(daemon))
    os.kill(daemon, signal.SIGTERM)
    assert wrapper.wait(30) == 0


@needs_root
def test_a_boot_trigger_fires_once_for_each_boot_of_a_machine_or_container(site):
    site.ql3("init")
    site.ql3("task", "add", "job", "--boot", "--", "true")
    first = site.serve()
    ended(site)
    kill(first)
    second = site.serve()
    site.ql3("task", "run", "job", "--wait")
    assert rows(site, "SELECT trigger_id IS NOT NULL FROM runs ORDER BY run_id") == [(1,), (0,)]
    kill(second)
    as_pid_1(site)
    assert ended(site, 3) == [("succeeded", 0)] * 3


def test_the_daemon_rides_out_a_locked_database(site, gate):
    daemon = site.serve()
    site.ql3("task", "add", "job", "--", f"{gate.line}; exit 3")
    site.ql3("task", "run", "job")
    gate.reached()
    with closing(sqlite3.connect(site.root / "ql3.sqlite", timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        gate.open()
        until(lambda: "ended" in (site.root / "receipts/1.1").read_text())
        # SQLite naps between tries, so this many outlast the daemon's lock timeout many times.
        before = naps(daemon.pid)
        until(lambda: naps(daemon.pid) > before + 40)
    assert ended(site) == [("failed", 3)]
    assert daemon.poll() is None


def naps(pid):
    """Return how many times a process has gone to sleep."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1])


@needs_root
def test_the_daemon_rides_out_a_full_disk(site, gate):
    disk = site.folder / "disk"
    disk.mkdir()
    site.environment["QL3_ROOT"] = str(disk / "root")
    # The mount is the daemon's alone, and goes with it.
    mount = f'mount -t tmpfs -o size=4m tmpfs {disk} && exec "$@"'
    daemon = site.serve(wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])

    def ql3(*arguments):
        command = [
            "nsenter",
            f"--target={daemon.pid}",
            "--mount",
            BIN / "ql3",
            "--json",
            *arguments,
        ]
        return json.loads(subprocess.check_output(command, env=site.environment, timeout=60))

    ql3("task", "add", "job", "--", f"{gate.line}; seq 100000; exit 3")
    ql3("task", "run", "job")
    gate.reached()
    filler = Path(f"/proc/{daemon.pid}/root{disk}/filler")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        filler.write_bytes(bytes(4 << 20))
    gate.open()
    until(lambda: "trying again" in daemon.log.read_text())
    filler.unlink()
    until(lambda: "working again" in daemon.log.read_text())

    assert [(run["state"], run["exitCode"]) for run in ql3("run", "list")] == [("failed", 3)]
    assert ql3("verify")["problems"] == []


def test_an_idle_daemon_writes_nothing(site):
    site.ql3("init")
    site.ql3("task", "add", "job", "--every", "30d", "--", "true")
    daemon = site.serve()

    def written():
        return {
            path: path.stat().st_mtime_ns
            for path in [*site.root.rglob("*"), daemon.log]
            if path.is_file()
        }

    until(lambda: "(sleeping)" in Path(f"/proc/{daemon.pid}/status").read_text())
    before = written()
    woken = naps(daemon.pid)
    # Its next wake-up is the first sweep of old history.
    until(lambda: naps(daemon.pid) > woken)
    assert written() == before
