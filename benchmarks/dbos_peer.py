"""DBOS as a process of its own, which enqueues and runs nothing: dbos_peer.py DATABASE_URL [--create]

With --create it stores a schedule for each line of standard input, prints the seconds that took, and leaves.
"""

import signal
import sys
import time

from dbos import DBOS, _scheduler

# For its first minute DBOS reads every schedule once a second. Measure it as it is after that.
_scheduler._STARTUP_FAST_POLL_DURATION_SEC = 0


@DBOS.workflow()
def job(scheduled_at, context):
    pass


url, *create = sys.argv[1:]
DBOS(
    config={
        "name": "peer",
        "system_database_url": url,
        "scheduler_polling_interval_sec": 600,
        "log_level": "ERROR",
    }
)
DBOS.listen_queues([])
DBOS.launch()
if create:
    DBOS.register_queue("jobs")
    common, crons = (
        {"workflow_fn": job, "context": None, "queue_name": "jobs"},
        sys.stdin.read().splitlines(),
    )
    started = time.perf_counter()
    DBOS.apply_schedules(
        [{"schedule_name": f"job-{n}", "schedule": cron, **common} for n, cron in enumerate(crons)]
    )
    print(time.perf_counter() - started)
    DBOS.destroy()
else:
    print("ready", flush=True)
    signal.pause()
