"""Measure the edge profile as on a router: under a memory limit, on a small ext4 device.

It needs root, for a control group below its own and for a loop device whose writes are counted.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import (
    HOUR_SECONDS,
    MIB,
    QL3,
    Deployment,
    daily_at,
    launch,
    parse_with_measures,
    stop,
    until,
)

TRIGGERS = 1000
MEMORY_LIMIT = 64 * MIB
SECTOR_BYTES = 512
SECTORS_WRITTEN_FIELD = 6
"""Its place in a block device's `stat` file."""


class Load(NamedTuple):
    """Jobs that each print a line."""

    title: str
    offsets: Sequence[int]
    """When they are due, in seconds from the start."""
    seconds: int
    """How long they are watched. A short watch may miss the checkpoints, one in 120 Runs."""
    settling_seconds: int = 0
    """How long to wait before that, so that what only the first Run costs is left out."""


LOADS = {
    "idle": Load("Idle", offsets=[-HOUR_SECONDS] * TRIGGERS, seconds=60),
    "minute": Load(
        "One a minute", offsets=range(5, 5 + 60 * TRIGGERS, 60), seconds=300, settling_seconds=40
    ),
    "second": Load("One a second", offsets=range(5, 5 + TRIGGERS), seconds=600),
    "burst": Load("All at once", offsets=[5] * TRIGGERS, seconds=30),
}


class GroupFiles(NamedTuple):
    """The names that differ between the versions of control groups."""

    limit: str
    events: str
    anonymous_key: str


VERSION_1 = GroupFiles(
    limit="memory.limit_in_bytes", events="memory.oom_control", anonymous_key="rss"
)
VERSION_2 = GroupFiles(limit="memory.max", events="memory.events", anonymous_key="anon")


class Group(NamedTuple):
    """A control group."""

    folder: Path
    files: GroupFiles

    def anonymous_bytes(self):
        """Return the memory of its processes that no file backs."""
        return self._counter(file="memory.stat", key=self.files.anonymous_key)

    def kills(self):
        """Return how many of its processes were killed for lack of memory."""
        return self._counter(file=self.files.events, key="oom_kill")

    def _counter(self, *, file, key):
        lines = (self.folder / file).read_text().splitlines()
        counters = dict(line.split() for line in lines)
        return int(counters[key])


def current_group():
    """Return this process's control group for memory."""
    paths = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        paths[controllers] = path.lstrip("/")
    if "memory" in paths:
        return Group(folder=Path("/sys/fs/cgroup/memory", paths["memory"]), files=VERSION_1)
    return Group(folder=Path("/sys/fs/cgroup", paths[""]), files=VERSION_2)


@contextmanager
def limited_group():
    """Give a new control group with a router's memory."""
    parent = current_group()
    group = Group(folder=parent.folder / f"ql3-edge-{os.getpid()}", files=parent.files)
    group.folder.mkdir()
    try:
        (group.folder / group.files.limit).write_text(str(MEMORY_LIMIT))
        yield group
    finally:
        until(lambda: not (group.folder / "cgroup.procs").read_text())
        group.folder.rmdir()


@contextmanager
def small_device(scratch):
    """Give the mount point of a new file system."""
    image = scratch / "image"
    image.touch()
    mount = scratch / "mount"
    mount.mkdir()
    eager = "-Elazy_itable_init=0,lazy_journal_init=0"
    subprocess.run(["mkfs.ext4", "-q", "-b4096", eager, image, "256M"], check=True)
    subprocess.run(["mount", "-o", "loop,noatime", image, mount], check=True)
    try:
        yield mount
    finally:
        subprocess.run(["umount", "--lazy", mount], check=True)


def bytes_written(mount):
    """Return the bytes written to a mount point's device so far, the journal included."""
    subprocess.run(["sync", "--file-system", mount], check=True)
    device = mount.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return SECTOR_BYTES * int(counters.read_text().split()[SECTORS_WRITTEN_FIELD])


def count_succeeded(deployment):
    """Return how many Runs have succeeded."""
    return deployment.value("SELECT count(*) FROM runs WHERE state = 'succeeded'")


def observe(deployment, group, seconds):
    """Watch a running daemon, and return a line about its Runs, memory and writes."""
    runs_before = count_succeeded(deployment)
    written_before = bytes_written(deployment.folder)
    peak = 0
    end = time.time() + seconds
    while time.time() < end:
        peak = max(peak, group.anonymous_bytes())
        time.sleep(0.02)
    written = bytes_written(deployment.folder) - written_before
    runs = count_succeeded(deployment) - runs_before
    failed = deployment.value(
        "SELECT count(*) FROM runs WHERE finished_at_ms IS NOT NULL AND state <> 'succeeded'"
    )
    wear = f"{written / runs / 1024:.1f} KiB a Run" if runs else f"{written} bytes in all"
    return (
        f"{runs:,} Runs, {failed} failed, {group.kills()} killed; "
        f"{peak / MIB:.1f} MiB anonymous at most; {wear}"
    )


def measure(load, seconds):
    """Serve a daily Task for each of a Load's offsets, and print the cost."""
    with (
        tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch,
        small_device(Path(scratch)) as mount,
        limited_group() as group,
    ):
        deployment = Deployment(mount, "--profile", "edge", "--listen", "none")
        join_and_serve = f'echo $$ > {group.folder}/cgroup.procs && exec "$0" serve --listen none'
        log = Path(scratch, "log")
        daemon = launch(["sh", "-c", join_and_serve, QL3], log, deployment.environment)
        try:
            # Applied beside the daemon, they bring the write-ahead log to the length that it then
            # keeps. While it grows, after a start, each commit also commits ext4's journal.
            now = time.time()
            tasks = {
                f"job-{number}": {"command": "date", "cron": daily_at(now + offset)}
                for number, offset in enumerate(load.offsets)
            }
            deployment.apply(tasks)
            time.sleep(load.settling_seconds)
            print(f"{load.title}: {observe(deployment, group, seconds or load.seconds)}")
        finally:
            stop([daemon])


def main():
    """Measure the chosen Loads."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, help="watch each for this long")
    options = parse_with_measures(parser, LOADS)
    for name in options.measures:
        measure(LOADS[name], options.seconds)


if __name__ == "__main__":
    main()
