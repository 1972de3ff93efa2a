"""The schedulers that are compared. Each is made for an empty folder, and has:

load(count, cron, line)    store that many schedules, of six cron fields in UTC, for a shell line
start(admit_only=False)    start it, yielding each of its processes; after the last it is ready
admitted(due)              whether it has durably dealt with every schedule that was due at that second
create(count)              store that many schedules through its own interface, and return the seconds that it took
lead                       about how many seconds it needs to load 10,000 schedules and start
"""

import pickle
import sqlite3
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import apscheduler_peer
from apscheduler.job import Job
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.blocking import BlockingScheduler
from apscheduler.triggers.cron import CronTrigger
from harness import Deployment, at_rest, launch

HERE = Path(__file__).parent


def spread_cron(number):
    """Each of 1,440 schedules is another."""
    return f"{number % 60} {number // 60 % 24} * * *"


class Ql3:
    """Checks the fence and both digests, and commits a Run with the cursor's advance. Each job gets an Attempt."""

    name, lead = "ql3", 4

    def __init__(self, folder):
        self._deployment = Deployment(folder)
        self._reader = self._deployment.connect()

    def load(self, count, cron, line):
        self._count = count
        self._deployment.apply(
            {f"job-{number}": {"command": line, "cron": cron} for number in range(count)}
        )

    def create(self, count):
        """The whole command, from reading the file to the commit of revisions and audit rows."""
        tasks = {
            f"job-{number}": {"command": f"true {number}", "cron": spread_cron(number)}
            for number in range(count)
        }
        started = time.perf_counter()
        self._deployment.apply(tasks)
        return time.perf_counter() - started

    def start(self, admit_only=False):
        # The daemon always runs what it admits. With a single slot, the first job holds back the others.
        yield self._deployment.serve("--concurrency", "1" if admit_only else "16")

    def admitted(self, due):
        return self._reader.execute("SELECT max(run_id) FROM runs").fetchall()[0][0] == self._count


class APScheduler:
    """Commits each job's next time, one at a time. It records no run."""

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
        fields = dict(
            zip(
                ("second", "minute", "hour", "day", "month", "day_of_week"),
                cron.split(),
                strict=True,
            )
        )
        trigger = CronTrigger(timezone="UTC", **fields)
        due = trigger.get_next_fire_time(None, datetime.now(UTC))
        policy = {
            "executor": "default",
            "misfire_grace_time": 60,
            "coalesce": True,
            "max_instances": 1,
        }
        call = {"func": "apscheduler_peer:shell", "args": [line], "kwargs": {}}
        state = Job(
            BlockingScheduler(), trigger=trigger, next_run_time=due, **call, **policy
        ).__getstate__()
        state["func"] = "__main__:shell"
        rows = [
            {
                "id": job_id,
                "next_run_time": due.timestamp(),
                "job_state": pickle.dumps(state | {"id": job_id}, -1),
            }
            for job_id in map("job-{}".format, range(count))
        ]
        with self._store.engine.begin() as connection:
            connection.execute(self._store.jobs_t.insert(), rows)

    def create(self, count):
        """It has no way to add jobs in bulk."""
        scheduler = BackgroundScheduler(jobstores={"default": self._store}, timezone="UTC")
        scheduler.start(paused=True)
        started = time.perf_counter()
        for number in range(count):
            trigger = CronTrigger.from_crontab(spread_cron(number), "UTC")
            scheduler.add_job(
                apscheduler_peer.shell, trigger, [f"true {number}"], id=f"job-{number}"
            )
        took = time.perf_counter() - started
        scheduler.shutdown()
        return took

    def start(self, admit_only=False):
        yield launch(
            [sys.executable, apscheduler_peer.__file__, self._url, *["--admit-only"] * admit_only],
            self._log,
        )

    def admitted(self, due):
        return (
            self._reader.execute("SELECT min(next_run_time) FROM apscheduler_jobs").fetchall()[0][0]
            > due
        )


class Huey:
    """Commits a message for each due time, and deletes it when a worker takes it. Its schedules live in code."""

    name, lead = "Huey", 5

    def __init__(self, folder):
        self._log, self._file = folder / "log", folder / "huey.sqlite"

    def load(self, count, cron, line):
        self._count, self._command = (
            count,
            [sys.executable, HERE / "huey_peer.py", self._file, str(count), cron, line],
        )

    def start(self, admit_only=False):
        process = launch([*self._command, *["--admit-only"] * admit_only], self._log)
        self._reader = sqlite3.connect(self._file, timeout=30)
        yield process

    def admitted(self, due):
        return self._reader.execute("SELECT max(id) FROM task").fetchall()[0][0] == self._count


class Dbos:
    """Commits a workflow, its input and the schedule's last firing."""

    name, lead = "DBOS", 12

    def __init__(self, folder):
        self._log, self._file = folder / "log", folder / "dbos.sqlite"
        self._command = [sys.executable, HERE / "dbos_peer.py", f"sqlite:///{self._file}"]

    def load(self, count, cron, line):
        self._count = count
        self._apply([cron] * count)

    def create(self, count):
        """Only its bulk call, without its start."""
        return self._apply([spread_cron(number) for number in range(count)])

    def _apply(self, crons):
        done = subprocess.run(
            [*self._command, "--create"],
            input="\n".join(crons),
            capture_output=True,
            text=True,
            check=True,
        )
        return float(done.stdout.split()[-1])

    def start(self, admit_only=False):
        self._reader = sqlite3.connect(self._file, timeout=30)
        yield (process := launch(self._command, self._log))
        at_rest(process)

    def admitted(self, due):
        return (
            self._reader.execute("SELECT max(rowid) FROM workflow_status").fetchall()[0][0]
            == self._count
        )
