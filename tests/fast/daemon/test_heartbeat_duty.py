"""When the daemon has its heartbeat sent, and what it says when that fails."""

import errno
import os
from types import SimpleNamespace

import pytest
from support.scheduling import served

from ql3.daemon import loop
from ql3.daemon.duties import heartbeat
from ql3.deployment.settings import Settings
from ql3.model.errors import Invalid, Ql3Error, Unavailable
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import HOUR
from ql3.operations.health import status
from ql3.store import nodes
from ql3.words.language import Language

URL = "https://monitor.invalid/private-token"


class Host:
    """A daemon with a heartbeat, whose clock and children are the test's to move."""

    def __init__(self, world, monkeypatch):
        self.world = world
        self.uptime = 100.0
        self.requests = 0
        self.killed = []
        self._output = None
        world.deployment.settings.heartbeat_url = URL
        monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: self.uptime))
        monkeypatch.setattr(loop.children, "spawn", self._spawn)
        monkeypatch.setattr(heartbeat.os, "kill", lambda pid, _: self.killed.append(pid))
        monkeypatch.setattr(loop.Dispatcher, "_has_startable", lambda _: False)
        self.db = world.connect(lock_timeout_ms=1)
        self.daemon = loop.Daemon(self.db, world.deployment, Schemas())
        self.daemon.step()

    def _spawn(self, module, environment, descriptors):
        assert (module, environment["QL3_HEARTBEAT_URL"]) == ("ql3.notify.heartbeat", URL)
        self.requests += 1
        self._output = os.dup(descriptors[1])
        return self.requests

    def end_request(self, reason="", exit_code=0):
        os.write(self._output, reason.encode())
        os.close(self._output)
        self.daemon._heartbeat.reaped({self.requests: exit_code})

    def wait(self, seconds):
        """Let time pass, take a turn, and return how many requests there have been."""
        self.daemon._clock.expect_sleep(seconds)
        self.uptime += seconds
        self.world.now_ms += seconds * 1000
        self.daemon.step()
        return self.requests

    def complaint(self):
        """Return what `status` says of the heartbeat."""
        with served(self.world):
            problems = self.world.call(status.status).problems
        return "".join(problem.sentence for problem in problems if "heartbeat" in problem.sentence)


@pytest.fixture
def host(world, monkeypatch):
    made = Host(world, monkeypatch)
    made.end_request()
    return made


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_one_is_sent_at_the_start_and_then_at_each_interval(host):
    assert [host.wait(0), host.wait(59), host.wait(1)] == [1, 1, 2]
    host.end_request()
    assert host.complaint() == ""


def test_a_failure_shows_with_its_latest_reason_until_a_retry_succeeds(host):
    host.wait(60)
    host.end_request("No answer.", exit_code=1)
    assert host.wait(14) == 2
    assert host.complaint().endswith(". No answer.")
    assert host.wait(1) == 3
    host.end_request(exit_code=-11)
    host.wait(15)
    assert host.complaint().endswith(". Its process failed with code -11.")
    host.end_request()
    host.wait(1)
    assert host.complaint() == ""


def test_a_request_that_hangs_is_killed_and_none_starts_beside_it(host):
    host.wait(60)
    assert [host.wait(60), host.wait(60)] == [2, 2]
    assert set(host.killed) == {2}
    assert "Its process stalled" in host.complaint()
    host.end_request(exit_code=-9)
    assert host.wait(1) == 3
    host.end_request()


def assert_withheld(host, cause):
    assert [host.wait(60), host.wait(5)] == [1, 1]
    assert f"It is withheld, because {cause}" in host.complaint()


@pytest.mark.parametrize("duty", ["_attend", "_admit", "_dispatch"])
def test_none_is_sent_while_a_duty_that_starts_work_fails(host, monkeypatch, duty):
    with monkeypatch.context() as patch:
        error = OSError(errno.EIO, "Input/output error")
        patch.setattr(getattr(host.daemon, duty), "step", raising(error))
        assert [host.wait(60), host.wait(5)] == [1, 1]
    assert host.wait(1) == 2
    host.end_request()


def test_none_is_sent_while_the_database_is_unreachable(host, monkeypatch):
    monkeypatch.setattr(host.db, "woken", raising(Unavailable("gone")))
    assert [host.wait(60), host.wait(60)] == [1, 1]


def test_none_is_sent_while_a_run_is_stuck(host, monkeypatch):
    monkeypatch.setattr(loop.Dispatcher, "step", lambda *_, **__: False)
    host.daemon._dispatcher.stuck = Ql3Error("Run 1 cannot be started")
    assert_withheld(host, "a Run cannot be started")


def test_none_is_sent_while_the_daemon_is_far_behind(world, host, monkeypatch):
    world.add("job", "0 * * * *")
    monkeypatch.setattr(loop.Scheduler, "step", lambda *_, **__: False)
    host.wait(2 * HOUR // 1000)
    assert_withheld(host, "the daemon is over a minute behind")


def test_an_idle_daemon_finds_a_full_disk(host, monkeypatch):
    full = SimpleNamespace(f_blocks=1000, f_bavail=0, f_frsize=4096, f_flag=0)
    monkeypatch.setattr(os, "statvfs", lambda _: full)
    assert_withheld(host, "the disk is full")


def test_an_idle_daemon_finds_a_read_only_folder(host, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    assert_withheld(host, "the deployment's folder is read-only")


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_an_idle_daemon_finds_a_locked_file_and_writes_nothing_to_find_it(world, host):
    with world.connect().transaction():
        assert [host.wait(60), host.wait(5)] == [1, 1]
    assert "withheld, because another process keeps the database locked" in host.complaint()
    commits = world.db.foreign_commits()
    assert host.wait(1) == 2
    host.end_request()
    assert world.db.foreign_commits() == commits


def test_the_panel_can_say_it_in_chinese(world, host):
    host.wait(60)
    host.end_request("The service did not answer in time.", exit_code=1)
    host.wait(1)
    with served(world):
        (problem,) = world.call(status.status).problems
    assert "service" not in Language("zh", "UTC", world.now_ms).finding(problem)


def test_a_drained_node_is_silent_and_that_is_no_problem(world, host):
    nodes.drain(world.db, world.deployment.node_name, True)
    host.daemon._node.draining = True
    assert [host.wait(60), host.wait(60)] == [1, 1]
    assert host.complaint() == ""
    nodes.drain(world.db, world.deployment.node_name, False)
    host.daemon._node.draining = False
    assert host.wait(1) == 2
    host.end_request()


@pytest.mark.parametrize(
    ("flags", "environ", "advice"),
    [
        ({"heartbeat_url": URL}, {}, "put it into ql3.toml"),
        ({}, {"QL3_HEARTBEAT_URL": "monitor.invalid/private-token"}, "begins with https://"),
        ({}, {"QL3_HEARTBEAT_URL": f"{URL} more"}, "has no spaces"),
        ({"heartbeat_every": "0"}, {}, "from 1s to 1d"),
    ],
)
def test_a_wrong_setting_is_refused_without_quoting_the_url(tmp_path, flags, environ, advice):
    with pytest.raises(Invalid, match=advice) as refusal:
        Settings.load({"root": str(tmp_path), **flags}, environ)
    assert "private-token" not in str(refusal.value)


def test_only_the_daemon_inherits_the_url(tmp_path, monkeypatch):
    monkeypatch.setenv("QL3_HEARTBEAT_URL", URL)
    settings = Settings.load({"root": str(tmp_path)}, os.environ)
    assert URL in str(settings.for_daemon())
    assert URL not in str(settings.for_child())


def test_none_is_sent_while_the_clock_is_too_early_for_any_due_time(world, host):
    world.add("job", "* * * * *")
    world.now_ms = HOUR
    assert_withheld(host, "the clock shows a date before 2026")
