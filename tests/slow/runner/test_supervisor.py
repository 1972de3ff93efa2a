"""A supervisor in trouble says why, and the trouble spreads to no other job."""

import os
import signal
import sys

import pytest
from support.jobs import alive, bench_fixture, gate_fixture, one_database  # noqa: F401
from support.runners import prepare_supervisors, rig_fixture  # noqa: F401
from support.site import until

from ql3.daemon import outcomes
from ql3.model.units import MINUTE
from ql3.runner import children
from ql3.runner.local import supervisor_link


def limit_descriptors(monkeypatch, *, soft, hard):
    code = f"""
import resource
from ql3.runner.supervisor import inheritance
inheritance._USUAL_SOFT_LIMITS[resource.RLIMIT_NOFILE] = {soft}
resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))
"""
    prepare_supervisors(monkeypatch, code)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        (
            "import gone",
            "the supervisor could not start it: ModuleNotFoundError: No module named 'gone'",
        ),
        ("exit(1)", "the supervisor died before it started the job, and left no message"),
    ],
)
def test_a_supervisor_that_cannot_start_gives_its_cause(rig, monkeypatch, code, error):
    prepare_supervisors(monkeypatch, code)
    outcome = outcomes.outcome_of(rig.event(rig.start("true")))
    assert (outcome.state, outcome.error) == ("withdrawn", error)
    rig.runner.warm_up()
    assert len(rig.supervisors) == 1


@one_database
def test_a_run_for_which_no_supervisor_starts_says_why_and_fails_in_the_end(
    world, bench, monkeypatch
):
    monkeypatch.setattr(sys, "executable", "/gone/python")
    error = "the supervisor could not start it: /gone/python: No such file or directory"
    world.add("job")
    run_id = bench.start("job")
    bench.settle()
    run = bench.show(run_id)
    assert (run.state, run.error, run.attempts[0].error) == ("queued", error, error)

    for _ in range(30):
        world.now_ms += MINUTE
        bench.settle()
    run = bench.show(run_id)
    assert (run.state, run.error, len(run.attempts)) == ("failed", error, 20)


def test_a_stalled_supervisor_is_replaced_and_its_running_job_is_kept(rig, gate, monkeypatch):
    running = rig.start(f"{gate.line}; exit 3")
    _, supervisor = gate.reached()
    os.kill(supervisor, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(supervisor_link, "_PING_AFTER", 0)
        patch.setattr(supervisor_link, "_STALLED_AFTER", 0)
        until(lambda: rig.runner.collect([running]) or not rig.runner.watched)
    assert rig.event(rig.start("true")).ending.state == "succeeded"
    gate.open()
    assert rig.event(running).ending.exit_code == 3


def test_a_supervisor_that_never_reads_is_killed(rig, monkeypatch):
    prepare_supervisors(monkeypatch, "import signal; signal.pause()")
    monkeypatch.setattr(supervisor_link, "_PING_AFTER", 0)
    monkeypatch.setattr(supervisor_link, "_STALLED_AFTER", 0)
    assert rig.event(rig.start("true")).problem.code == "supervisor_stalled"
    until(lambda: not alive(rig.supervisors[0]))


def test_jobs_get_the_usual_limit_on_open_files_though_the_supervisor_needs_more(
    rig, gate, monkeypatch
):
    limit_descriptors(monkeypatch, soft=20, hard=200)
    attempts = [rig.start(f"ulimit -n; {gate.line}") for _ in range(8)]
    gate.reached(8)
    gate.open()
    assert {rig.event(attempt).ending.state for attempt in attempts} == {"succeeded"}
    assert {rig.log(attempt) for attempt in attempts} == {"20\n"}


def test_at_its_hard_limit_a_supervisor_keeps_its_jobs_and_another_takes_the_next(
    rig, gate, monkeypatch
):
    limit_descriptors(monkeypatch, soft=32, hard=32)
    first, *_, last = [rig.start(f"echo hello; {gate.line}") for _ in range(12)]
    assert rig.event(last).problem.code == "supervisor_full"
    assert rig.event(rig.start("true")).ending.state == "succeeded"
    gate.open()
    assert (rig.event(first).ending.state, rig.log(first)) == ("succeeded", "hello\n")


def test_an_error_about_one_job_ends_only_that_job(rig, gate, monkeypatch):
    prepare_supervisors(monkeypatch, "from ql3.runner.logs import Writer; del Writer._write_some")
    silent = rig.start(gate.line)
    gate.reached()
    assert rig.event(rig.start("echo \0")).ending.error.code == "spawn_failed"
    ending = rig.event(rig.start(f"echo hello; {gate.line}")).ending
    assert (ending.state, ending.error.code) == ("lost", "supervision_failed")
    gate.open()
    assert rig.event(silent).ending.state == "succeeded"


WITHOUT_SETSID = """
import os
def posix_spawn(*arguments, **keywords):
    raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
os.posix_spawn = posix_spawn
"""
REPORT_OF_START = """
pwd; ls /proc/$$/fd; grep SigIgn /proc/$$/status | tail -c 8
test $(cut -d' ' -f6 /proc/$$/stat) = $$ && echo leader
"""


@pytest.mark.parametrize("code", ["", WITHOUT_SETSID], ids=["posix_spawn", "portable Python"])
def test_a_job_starts_alike_however_it_is_spawned(rig, gate, monkeypatch, code):
    prepare_supervisors(monkeypatch, code)
    rig.start(gate.line)  # The supervisor now has that job's files open.
    attempt = rig.event(rig.start(REPORT_OF_START)).attempt
    gate.open()
    assert rig.log(attempt).split() == [str(rig.folder), "0", "1", "2", "0000000", "leader"]


AGENT_THAT_STOPS_ONCE = """
import os, signal, socket, sys
if not os.path.exists(sys.argv[1]):
    os.mkdir(sys.argv[1])
    os.kill(os.getpid(), signal.SIGSTOP)
socket.socket(fileno=0).accept()[0].send(b"answered")
"""
CALLER = """
import os, socket
call = socket.create_connection(("127.0.0.1", int(os.environ["QL3_PORT"])))
print(call.recv(100).decode())
"""


def test_a_stopped_agent_is_replaced(rig, monkeypatch):
    rig.deployment.settings.job_user = ""
    rig.runner.warm_up()
    agent = [sys.executable, "-c", AGENT_THAT_STOPS_ONCE, str(rig.folder / "stopped")]
    monkeypatch.setattr(children, "arguments", lambda module: agent)
    attempt = rig.start(f"{sys.executable} -c '{CALLER}'", qinglong=True)
    assert (rig.event(attempt).ending.state, rig.log(attempt)) == ("succeeded", "answered\n")


def test_background_processes_share_one_supervisor_which_leaves_after_them(rig, gate):
    for _ in range(3):
        rig.event(rig.start(f"sh -c '{gate.line}' &"))
        rig.runner.rest()
    (supervisor,) = rig.supervisors
    gate.open()

    def has_left():
        rig.runner.collect([])
        rig.runner.rest()
        return not alive(supervisor)

    until(has_left)


def test_a_small_job_is_not_given_the_peak_memory_of_its_supervisor(rig):
    assert rig.event(rig.start("true")).ending.peak_memory_bytes is None
