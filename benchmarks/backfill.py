"""Times a Backfill of 200 due times against a bare loop, and weighs the daemon under a huge one.

Usage: python benchmarks/backfill.py
"""

import statistics
import subprocess
import tempfile
import time

import psutil
from harness import Deployment, allow_bytecode, anonymous_mib, describe_spread, until

TIMES = 200
ROUNDS = 3
JOBS = {"true": ["/bin/sh", "-c", "/bin/true"], "python": ["/usr/bin/python3", "-c", "pass"]}
LAST_MINUTE = 1_700_000_040
"""A whole minute in the past, in seconds."""


def start(deployment, count):
    """Start a Backfill of so many minutes, and return its id."""
    ends = [LAST_MINUTE - 60 * (count - 1), LAST_MINUTE]
    first, last = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end)) for end in ends)
    arguments = ("job", "--from", first, "--to", last, "--all", "--yes")
    return deployment.ql3("backfill", "start", *arguments)["backfill"]["backfillId"]


def with_task(folder, argv):
    """Return a deployment whose Task `job` was due each minute, and fires no more."""
    deployment = Deployment(folder)
    deployment.ql3("task", "add", "job", "--cron", "* * * * *", "--", *argv)
    deployment.ql3("trigger", "disable", "job")
    return deployment


def bare_ms(argv):
    """Run the jobs one after another, and return how long that took."""
    began = time.monotonic()
    for _ in range(TIMES):
        subprocess.run(argv, check=True)
    return (time.monotonic() - began) * 1000


def backfill_ms(deployment):
    """Return how long a Backfill took, from its start to its end."""
    sql = "SELECT finished_at_ms - created_at_ms FROM backfills WHERE backfill_id = :id"
    backfill_id = start(deployment, TIMES)
    return until(lambda: deployment.value(sql, id=backfill_id), every=0.25)


def compare(name, argv):
    """Print the times of a Backfill and of a bare loop, measured in turns."""
    bare = []
    backfilled = []
    with tempfile.TemporaryDirectory() as folder:
        deployment = with_task(folder, argv)
        with deployment.serving():
            for _ in range(ROUNDS):
                bare.append(bare_ms(argv))
                backfilled.append(backfill_ms(deployment))
    ratio = statistics.median(backfilled) / statistics.median(bare)
    print(f"{name}: bare loop {describe_spread(bare)} ms")
    print(f"{name}: Backfill {describe_spread(backfilled)} ms, {ratio:.1f} times the loop")


def weigh(count):
    """Print the daemon's memory after the first ten Runs of a Backfill of so many due times."""
    with tempfile.TemporaryDirectory() as folder:
        deployment = with_task(folder, ["sleep", "0.1"])
        with deployment.serving() as daemon:
            start(deployment, count)
            until(lambda: deployment.value("SELECT succeeded FROM backfills") >= 10)
            print(f"{count:,} due times: {anonymous_mib([psutil.Process(daemon.pid)]):.1f} MiB")


def main():
    """Measure both."""
    allow_bytecode()
    for name, argv in JOBS.items():
        compare(name, argv)
    for count in (10, 1_000_000):
        weigh(count)


if __name__ == "__main__":
    main()
