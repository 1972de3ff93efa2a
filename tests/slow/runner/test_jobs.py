"""What a job starts with, and how it ends."""

import os
import pwd
import signal
import subprocess
import sys

import pytest
from support.jobs import (  # noqa: F401
    alive,
    bench_fixture,
    ended,
    gate_fixture,
    needs_root,
    one_database,
    rows,
)
from support.site import BIN, until

from ql3.model.units import MINUTE
from ql3.operations.runs import runs


@one_database
def test_a_job_starts_from_a_clean_environment(world, bench, monkeypatch):
    monkeypatch.setenv("OF_THE_DAEMON", "private")
    world.add("job", "* * * * *", command=["/usr/bin/env"], env={"MINE": "a b", "EMPTY": ""})
    world.tick(MINUTE)
    bench.settle()

    account = pwd.getpwuid(os.geteuid())
    assert dict(line.split("=", 1) for line in bench.log(1).splitlines()) == {
        "PATH": world.deployment.settings.job_path,
        "HOME": account.pw_dir,
        "USER": account.pw_name,
        "LOGNAME": account.pw_name,
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "TZ": "UTC",
        "QL3_RUN_ID": "1",
        "QL3_SCHEDULED_FOR": "2027-01-04T12:01:00Z",
        "MINE": "a b",
        "EMPTY": "",
    }


@one_database
@pytest.mark.parametrize(
    ("command", "state", "code", "log"),
    [
        ("echo out; echo err >&2; exit 3", "failed", 3, "out\nerr\n"),
        ("kill -9 $$", "failed", 137, ""),
        (["printf", "[%s]", "", "a b", "$HOME", "中"], "succeeded", 0, "[][a b][$HOME][中]"),
        ("cat; yes | head -1", "succeeded", 0, "y\n"),
        (["ls", "/proc/self/fd"], "succeeded", 0, "0\n1\n2\n3\n"),
    ],
)
def test_a_run_records_its_jobs_exit_and_output(world, bench, command, state, code, log):
    world.add("job", command=command)
    run = bench.run("job")
    assert (run.state, run.exit_code, bench.log(run.run_id)) == (state, code, log)


@one_database
@pytest.mark.parametrize(
    ("options", "code", "error"),
    [
        ({"command": ["/no/such/program"]}, 127, "/no/such/program: No such file"),
        ({"command": ["/etc/passwd"]}, 126, "/etc/passwd: Permission denied"),
        ({"cwd": "/no/such/folder"}, 127, "the working directory /no/such/folder"),
        ({"user": "no-such-user"}, None, "no account no-such-user"),
        ({"variables": ["UNSET"]}, None, "ql3 var set UNSET"),
    ],
)
def test_a_job_that_cannot_start_says_why_and_harms_no_other(world, bench, options, code, error):
    world.add("bad", **options)
    world.add("good")
    bad = bench.start("bad")
    assert bench.run("good").state == "succeeded"
    run = bench.show(bad)
    assert (run.state, run.exit_code) == ("failed", code)
    assert error in run.finding.sentence


@one_database
@pytest.mark.parametrize("state", ["timed_out", "cancelled"])
def test_stopping_sends_term_and_then_kill_to_a_grandchild_that_ignores_it(
    world, bench, gate, state
):
    world.deployment.settings.kill_grace = 300
    command = f"""trap 'echo TERM; exit 0' TERM; sh -c 'trap "" TERM; {gate.line}' & wait"""
    world.add("job", command=command, timeout="1s" if state == "timed_out" else None)
    run_id = bench.start("job")
    bench.dispatcher.step()
    grandchild, _ = gate.reached()
    if state == "cancelled":
        world.call(runs.cancel, run_id=run_id)
    bench.settle()

    run = bench.show(run_id)
    assert (run.state, bench.log(run_id), alive(grandchild)) == (state, "TERM\n", False)
    assert run.finished_at_ms - run.started_at_ms >= 300


@one_database
def test_a_run_ends_with_its_command_though_a_background_process_holds_its_output(
    world, bench, gate
):
    world.add("job", command=f"sh -c '{gate.line}' & echo done")
    assert bench.run("job").state == "succeeded"
    assert alive(gate.reached()[0])
    assert bench.log(1) == "done\n"


@one_database
def test_an_attempt_records_cpu_time_and_peak_memory(world, bench):
    script = "import time\nheld = b'x' * (80 << 20)\nwhile time.process_time() < 0.2: pass"
    world.add("job", command=[sys.executable, "-c", script])
    (attempt,) = bench.run("job").attempts
    assert 190 <= attempt.cpu_ms < 5000
    assert 80 << 20 < attempt.peak_memory_bytes < 160 << 20


@needs_root
@one_database
@pytest.mark.parametrize(("user", "expected"), [(None, "nobody"), ("daemon", "daemon")])
def test_under_root_a_job_runs_as_its_user_or_else_as_job_user(world, bench, user, expected):
    world.deployment.settings.job_user = "nobody"
    world.add(
        "job",
        command=f"id -un; id -G; echo $USER; cat {world.deployment.credential_file}",
        user=user,
    )
    assert bench.run("job").exit_code == 1
    *identity, refusal = bench.log(1).splitlines()
    assert identity == [expected, str(pwd.getpwnam(expected).pw_gid), expected]
    assert "Permission denied" in refusal


def test_manual_and_scheduled_runs_both_time_out(site, gate):
    site.serve()
    site.ql3("task", "add", "job", "--cron", "* * * * * *", "--timeout", "200ms", "--", gate.line)
    assert "its timeout" in site.ql3("task", "run", "job", "--wait", code=143).stderr
    until(
        lambda: rows(
            site, "SELECT 1 FROM runs WHERE trigger_id IS NOT NULL AND state = 'timed_out'"
        )
    )
    assert set(ended(site, 2)) == {("timed_out", 143)}


@pytest.mark.parametrize("served", [True, False])
def test_waiting_streams_every_attempt_and_exits_with_the_jobs_code(site, served):
    if served:
        site.serve()
    else:
        site.ql3("init")
    site.ql3(
        "task", "add", "job", "--retries", 1, "--retry-delay", "50ms", "--", "echo try; exit 7"
    )
    assert site.ql3("task", "run", "job", "--wait", code=7).stdout == "try\ntry\n"
    assert ended(site) == [("failed", 7)]


@pytest.mark.parametrize("served", [True, False])
def test_ctrl_c_while_waiting_cancels_the_run(site, gate, served):
    if served:
        site.serve()
    else:
        site.ql3("init")
    site.ql3("task", "add", "job", "--", f"echo begun; {gate.line}")
    command = [BIN / "ql3", "task", "run", "job", "--wait"]
    with subprocess.Popen(
        command, env=site.environment, stdout=subprocess.PIPE, process_group=0
    ) as waiter:
        try:
            assert waiter.stdout.readline() == b"begun\n"
            job, _ = gate.reached()
            os.killpg(waiter.pid, signal.SIGINT)
            assert waiter.wait(30) == 143
        finally:
            waiter.kill()
    assert (ended(site), alive(job)) == ([("cancelled", 143)], False)
