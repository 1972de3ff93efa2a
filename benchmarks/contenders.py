"""The schedulers that are compared. Each is made for an empty folder, and has:

load(count, cron, line)    store that many schedules, of six cron fields in UTC, for a shell line
start(admit_only=False)    start it, yielding each of its processes; after the last it is ready
admitted(due)              whether it has durably dealt with every schedule that was due at that second
lead                       about how many seconds it needs to load 10,000 schedules and start
"""

import pickle
import sqlite3
import sys
from datetime import UTC, datetime

import apscheduler_peer
from apscheduler.job import Job
from apscheduler.schedulers.blocking import BlockingScheduler
from apscheduler.triggers.cron import CronTrigger
from harness import Deployment, launch


class Ql3:
    name, lead = "ql3", 4

    def __init__(self, folder):
        self._deployment = Deployment(folder)
        self._reader = self._deployment.connect()

    def load(self, count, cron, line):
        self._count = count
        self._deployment.apply({f"job-{number}": {"command": line, "cron": cron} for number in range(count)})

    def start(self, admit_only=False):
        # The daemon always runs what it admits. With a single slot, the first job holds back the others.
        yield self._deployment.serve("--concurrency", "1" if admit_only else "16")

    def admitted(self, due):
        return self._reader.execute("SELECT max(run_id) FROM runs").fetchall()[0][0] == self._count


class APScheduler:
    name, lead = "APScheduler", 4

    def __init__(self, folder):
        self._log, self._url = folder / "log", f"sqlite:///{folder}/jobs.sqlite"
        self._create_store()
        self._reader = sqlite3.connect(folder / "jobs.sqlite", timeout=30)

    def _create_store(self):
        self._store = apscheduler_peer.job_store(self._url)
        self._store.jobs_t.create(self._store.engine)

    def load(self, count, cron, line):
        """The rows that add_job() would write, in one commit, since creating them is not what is measured."""
        fields = dict(zip(("second", "minute", "hour", "day", "month", "day_of_week"), cron.split(), strict=True))
        trigger = CronTrigger(timezone="UTC", **fields)
        due = trigger.get_next_fire_time(None, datetime.now(UTC))
        policy = {"executor": "default", "misfire_grace_time": 60, "coalesce": True, "max_instances": 1}
        call = {"func": "apscheduler_peer:shell", "args": [line], "kwargs": {}}
        state = Job(BlockingScheduler(), trigger=trigger, next_run_time=due, **call, **policy).__getstate__()
        state["func"] = "__main__:shell"
        rows = [
            {"id": job_id, "next_run_time": due.timestamp(), "job_state": pickle.dumps(state | {"id": job_id}, -1)}
            for job_id in map("job-{}".format, range(count))
        ]
        with self._store.engine.begin() as connection:
            connection.execute(self._store.jobs_t.insert(), rows)

    def start(self, admit_only=False):
        yield launch([sys.executable, apscheduler_peer.__file__, self._url, *["--admit-only"] * admit_only], self._log)

    def admitted(self, due):
        return self._reader.execute("SELECT min(next_run_time) FROM apscheduler_jobs").fetchall()[0][0] > due


CONTENDERS = [Ql3, APScheduler]
