"""DBOS as a process of its own, which enqueues and runs nothing.

Usage: dbos_peer.py DATABASE_URL [--create]

With --create it stores a schedule for each line of standard input, prints the seconds that this
took, and exits.
"""

import signal
import sys
import time

from dbos import DBOS, _scheduler

# For its first minute DBOS reads every schedule once a second. Measure it as it is after that.
_scheduler._STARTUP_FAST_POLL_DURATION_SEC = 0


@DBOS.workflow()
def job(scheduled_at, context):
    """Do nothing. No queue is served, so this never runs."""


def create_schedules(crons):
    """Store a schedule for each expression, and return the seconds that this took."""
    DBOS.register_queue("jobs")
    common = {"workflow_fn": job, "context": None, "queue_name": "jobs"}
    schedules = [
        {"schedule_name": f"job-{number}", "schedule": cron, **common}
        for number, cron in enumerate(crons)
    ]
    started = time.perf_counter()
    DBOS.apply_schedules(schedules)
    return time.perf_counter() - started


def main(url, *flags):
    """Create the schedules, or fire them until the process is ended."""
    config = {
        "name": "peer",
        "system_database_url": url,
        "scheduler_polling_interval_sec": 600,
        "log_level": "ERROR",
    }
    DBOS(config=config)
    DBOS.listen_queues([])
    DBOS.launch()
    if "--create" in flags:
        print(create_schedules(sys.stdin.read().splitlines()))
        DBOS.destroy()
    else:
        print("ready", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
