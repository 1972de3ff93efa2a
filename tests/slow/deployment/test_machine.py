"""What `status` notices about the machine."""

import os
import subprocess

import pytest
from support.jobs import needs_root, one_database
from support.site import BIN
from support.world import at

from ql3.deployment import machine
from ql3.model.units import DAY
from ql3.operations.health import status
from ql3.operations.runs import runs

MOUNTS = """/dev/vda / ext4 rw 0 0
server:/export /srv/my\\040share nfs4 rw 0 0
/dev/vdb /srv/my\\040share/disk xfs rw 0 0
"""


def problems(world):
    return [
        (problem.code, problem.remedy)
        for problem in world.call(status.status).problems
        if problem.code != "daemon_down"
    ]


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/srv/my share", "nfs4"), ("/srv/my share/disk/ql3", "xfs"), ("/srv/my shared", "ext4")],
)
def test_a_path_lies_on_the_last_mount_above_it(path, kind):
    assert machine.file_system(path, MOUNTS) == kind


@one_database
def test_a_network_file_system_is_a_problem(world, monkeypatch):
    monkeypatch.setattr(machine, "file_system", lambda *_: "cifs")
    assert problems(world) == [("network_disk", None)]


@one_database
def test_loose_permissions_come_with_the_command_that_mends_them(world):
    os.chmod(world.deployment.keyrings["data"], 0o755)
    os.chmod(world.deployment.scripts, 0o777)
    found = problems(world)
    assert [code for code, _ in found] == ["loose_permissions"] * 2
    for _, remedy in found:
        subprocess.run(remedy, shell=True, check=True)
    assert problems(world) == []


def test_a_clock_that_is_unset_or_behind_the_record_is_doubtful(world):
    world.add("job")
    world.call(runs.start, task_id="job")
    world.now_ms -= DAY
    assert problems(world) == [("clock_behind", "date")]
    world.now_ms = at("1970-01-02T00:00:00Z")
    assert problems(world) == [("clock_unset", "date")]


def run_with_own_mounts(site, script):
    environment = site.environment | {"PATH": f"{BIN}:{site.environment['PATH']}"}
    return subprocess.run(
        ["unshare", "--mount", "sh", "-c", script],
        env=environment,
        capture_output=True,
        text=True,
    )


@needs_root
def test_a_nearly_full_disk_is_a_problem(site):
    site.root.mkdir()
    script = f"""
        mount -t tmpfs -o size=8m none {site.root} && ql3 init && ql3 status &&
        fallocate -l 7M {site.root}/x && ql3 status
    """
    done = run_with_own_mounts(site, script)
    assert (
        done.returncode,
        done.stdout.count("Nothing needs attention"),
        "is free" in done.stdout,
    ) == (1, 1, True)


@needs_root
def test_a_daemon_that_starts_on_a_full_disk_deletes_logs_to_make_room(site):
    site.root.mkdir()
    daemon_log = site.folder / "daemon-log"
    os.mkfifo(daemon_log)
    script = f"""
        mount -t tmpfs -o size=8m none {site.root} && ql3 init &&
        ql3 task add noisy -- 'head -c 3000000 /dev/zero' &&
        ql3 task run noisy --wait >/dev/null || exit
        cat /dev/zero >{site.root}/x
        ql3 status
        ql3 serve --listen none 2>{daemon_log} &
        grep -m 1 daemon.ready {daemon_log} && kill $!
        wait
        ql3 run logs 1
    """
    done = run_with_own_mounts(site, script)
    assert "its disk is full" in done.stderr
    assert "daemon.ready" in done.stdout
    assert "deleted to make room" in done.stdout + done.stderr
