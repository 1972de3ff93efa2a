"""Huey as a process of its own, as durable as ql3.

Usage: huey_peer.py FILE COUNT CRON LINE [--admit-only]

Huey looks at its schedules once a minute, counted from its start, so it is up to a minute late.
Here it gets its best phase: it looks at exactly the seconds that CRON's first field names.
"""

import subprocess
import sys
import threading
import time

from huey import SqliteHuey, crontab
from huey.consumer import Consumer, Scheduler

SLOTS = 16
POLL_SECONDS = 0.05


def parse_seconds(field):
    """Return the seconds that a cron field names, as `N` or as `*/N`."""
    if field.startswith("*/"):
        return range(0, 60, int(field.removeprefix("*/")))
    return [int(field)]


def punctual_scheduler(seconds):
    """Return a Scheduler class that looks at these seconds of each minute."""

    class Punctual(Scheduler):
        def loop(self, now=None):
            delay = min((second - time.time()) % 60 for second in seconds)
            if not self.stop_flag.wait(delay):
                self.enqueue_periodic_tasks(now)

    return Punctual


def without_leading_zeros(field):
    """Return a cron field in the form that Huey accepts."""
    return field.lstrip("0") or "0"


def main(file, count, cron, line, *flags):
    """Run the scheduler, and unless told otherwise the workers, until the process is ended."""
    huey = SqliteHuey(filename=file, fsync=True, results=False, timeout=60)
    second, minute, hour, *_ = cron.split()

    def shell():
        subprocess.run(["/bin/sh", "-c", line])

    for number in range(int(count)):
        schedule = crontab(minute=without_leading_zeros(minute), hour=without_leading_zeros(hour))
        huey.periodic_task(schedule, name=f"job-{number}")(shell)
    scheduler_class = punctual_scheduler(parse_seconds(second))
    print("ready", flush=True)

    if "--admit-only" in flags:
        scheduler = scheduler_class(huey, threading.Event(), interval=1, periodic=True)
        while True:
            scheduler.loop()
    Consumer.scheduler_class = scheduler_class
    consumer = Consumer(
        huey,
        workers=SLOTS,
        initial_delay=POLL_SECONDS,
        max_delay=POLL_SECONDS,
        check_worker_health=False,
    )
    consumer.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
