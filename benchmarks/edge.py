"""The edge profile as on a router: under a memory limit, on a small ext4 device whose writes are counted.

It needs root, for a control group below its own and for a loop device.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from harness import QL3, Deployment, launch, until

TRIGGERS = 1000
LIMIT = 64 << 20


@contextmanager
def device(scratch):
    """Yields a mount point, and a function that gives the bytes written to its device, the journal included."""
    image, mount = scratch / "image", scratch / "mount"
    mount.mkdir()
    image.touch()
    subprocess.run(
        ["mkfs.ext4", "-q", "-b4096", "-Elazy_itable_init=0,lazy_journal_init=0", image, "256M"],
        check=True,
    )
    subprocess.run(["mount", "-o", "loop,noatime", image, mount], check=True)
    number = mount.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}/stat")

    def written():
        subprocess.run(["sync", "--file-system", mount], check=True)
        return 512 * int(counters.read_text().split()[6])

    try:
        yield mount, written
    finally:
        subprocess.run(["umount", "--lazy", mount], check=True)


@contextmanager
def memory_limit():
    """Yields a new control group, of version 1 or 2."""
    own = dict(
        line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()
    )
    parent = f"memory{own['memory']}" if "memory" in own else f".{own['']}"
    (group := Path("/sys/fs/cgroup", parent, f"ql3-edge-{os.getpid()}")).mkdir()
    try:
        (group / ("memory.limit_in_bytes" if "memory" in own else "memory.max")).write_text(
            str(LIMIT)
        )
        yield group
    finally:
        until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


def _counter(group, names, key):
    lines = next(group / name for name in names if (group / name).exists()).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.split()[0] in key)


def measure(title, crons, line, seconds):
    with (
        tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch,
        device(Path(scratch)) as (mount, written),
        memory_limit() as group,
    ):
        deployment = Deployment(mount, "--profile", "edge", "--listen", "none")
        deployment.apply(
            {
                f"job-{n}": {"command": line, "cron": cron(time.time())}
                for n, cron in enumerate(crons)
            }
        )
        joining = [
            "sh",
            "-c",
            f'echo $$ > {group}/cgroup.procs && exec "$0" serve --listen none',
            QL3,
        ]
        daemon = launch(joining, Path(scratch, "log"), deployment.environment)
        try:
            count = "SELECT count(*) FROM runs WHERE state = 'succeeded'"
            runs, before, peak, end = deployment.value(count), written(), 0, time.time() + seconds
            while time.time() < end:
                peak = max(peak, _counter(group, ["memory.stat"], ("rss", "anon")))
                time.sleep(0.02)
            size, runs = written() - before, deployment.value(count) - runs
            killed = _counter(group, ["memory.oom_control", "memory.events"], ("oom_kill",))
            failed = deployment.value(
                "SELECT count(*) FROM runs WHERE finished_at_ms AND state <> 'succeeded'"
            )
        finally:
            family = [daemon, *daemon.children(recursive=True)]
            daemon.terminate()
            psutil.wait_procs(family, timeout=20)
    wear = f"{size / runs / 1024:.1f} KiB a Run" if runs else f"{size} bytes in all"
    print(
        f"{title}: {runs:,} Runs, {failed} failed, {killed} killed; {peak / 2**20:.1f} MiB anonymous at most; {wear}"
    )


def daily(offset):
    return lambda now: time.strftime("%S %M %H * * *", time.gmtime(now + offset))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="for each case")
    seconds = parser.parse_args().seconds
    measure("Idle", [daily(-3600)] * TRIGGERS, "true", seconds)
    measure(
        "One a second, each printing a line",
        [daily(3 + n) for n in range(TRIGGERS)],
        "date",
        seconds,
    )
    measure("All at once, each printing a line", [daily(5)] * TRIGGERS, "date", min(seconds, 20))


if __name__ == "__main__":
    main()
