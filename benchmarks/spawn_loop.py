"""The limit of lateness: a process that only sleeps and spawns.

Usage: spawn_loop.py COUNT SECONDS SLOTS LINE

SECONDS is a cron field, `N` or `*/N`. At those it starts COUNT jobs of the line, SLOTS at once.
"""

import os
import sys
import time


def run_jobs(line, environment, *, count, slots):
    """Start each job as soon as a slot is free, and wait for them all."""
    running = 0
    for _ in range(count):
        if running == slots:
            os.wait()
            running -= 1
        os.posix_spawn("/bin/sh", ["/bin/sh", "-c", line], environment)
        running += 1
    for _ in range(running):
        os.wait()


def main(count, seconds, slots, line):
    """Run the jobs at each due time, until the process is ended."""
    period, offset = (int(seconds[2:]), 0) if seconds.startswith("*/") else (60, int(seconds))
    # A plain copy, since each spawn would decode and encode os.environ again.
    environment = dict(os.environb)
    print("ready", flush=True)
    while True:
        time.sleep((offset - time.time()) % period)
        run_jobs(line, environment, count=int(count), slots=int(slots))


if __name__ == "__main__":
    main(*sys.argv[1:])
