"""Huey as a process of its own, as durable as ql3: huey_peer.py FILE COUNT CRON LINE [--admit-only]

Huey looks at its schedules once a minute, counted from its start, so it is up to a minute late. Here it gets its
best phase: it looks at exactly the seconds that CRON's first field names.
"""

import subprocess
import sys
import threading
import time

from huey import SqliteHuey, crontab
from huey.consumer import Consumer, Scheduler

file, count, cron, line = sys.argv[1:5]
second, minute, hour = cron.split()[:3]
seconds = range(0, 60, int(second[2:])) if "/" in second else [int(second)]
huey = SqliteHuey(filename=file, fsync=True, results=False, timeout=60)


def shell():
    subprocess.run(["/bin/sh", "-c", line])


class Punctual(Scheduler):
    def loop(self, now=None):
        if not self.stop_flag.wait(min((each - time.time()) % 60 for each in seconds)):
            self.enqueue_periodic_tasks(now)


for number in range(int(count)):
    huey.periodic_task(
        crontab(minute=minute.lstrip("0") or "0", hour=hour.lstrip("0") or "0"),
        name=f"job-{number}",
    )(shell)
print("ready", flush=True)
if "--admit-only" in sys.argv:
    scheduler = Punctual(huey, threading.Event(), 1, True)
    while True:
        scheduler.loop()
Consumer.scheduler_class = Punctual
Consumer(huey, workers=16, initial_delay=0.05, max_delay=0.05, check_worker_health=False).run()
