"""DBOS as a process of its own, which enqueues and runs nothing: dbos_peer.py DATABASE_URL [CRON]

With CRON it stores one schedule and leaves.
"""

import signal
import sys

from dbos import DBOS, _scheduler

# For its first minute DBOS reads every schedule once a second. Measure it as it is after that.
_scheduler._STARTUP_FAST_POLL_DURATION_SEC = 0


@DBOS.workflow()
def job(scheduled_at, context):
    pass


url, *cron = sys.argv[1:]
DBOS(config={"name": "peer", "system_database_url": url, "scheduler_polling_interval_sec": 600, "log_level": "ERROR"})
DBOS.listen_queues([])
DBOS.launch()
if cron:
    DBOS.register_queue("jobs")
    DBOS.create_schedule(schedule_name="job", workflow_fn=job, schedule=cron[0], queue_name="jobs")
    DBOS.destroy()
else:
    print("ready", flush=True)
    signal.pause()
