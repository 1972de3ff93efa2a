"""Other schedulers as contenders on SQLite. contenders.py lists their methods."""

import pickle
import sqlite3
import subprocess
import time
from datetime import UTC, datetime

import apscheduler_peer
from apscheduler.job import Job
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.blocking import BlockingScheduler
from apscheduler.triggers.cron import CronTrigger
from contenders import peer_command, read_value, varied_cron
from harness import launch, wait_for_rest
from temporal_contender import Temporal

_CRON_FIELDS = ("second", "minute", "hour", "day", "month", "day_of_week")


def create_dbos_schedules(url, crons):
    """Have DBOS store schedules, and return the seconds that its bulk call took."""
    command = peer_command("dbos_peer.py", url, "--create")
    done = subprocess.run(
        command, input="\n".join(crons), capture_output=True, text=True, check=True
    )
    return float(done.stdout.split()[-1])


class APSchedulerBase:
    """What APScheduler does alike on both databases."""

    name = "APScheduler"
    lead_seconds = 4

    def __init__(self, folder, url):
        self._log = folder / "log"
        self._url = url
        self._store = apscheduler_peer.job_store(url)
        self._store.jobs_t.create(self._store.engine)

    def load(self, count, cron, line):
        """Write the rows that add_job() would, in one commit, since creation is not measured."""
        fields = dict(zip(_CRON_FIELDS, cron.split(), strict=True))
        trigger = CronTrigger(timezone="UTC", **fields)
        due = trigger.get_next_fire_time(previous_fire_time=None, now=datetime.now(UTC))
        job = Job(
            BlockingScheduler(),
            trigger=trigger,
            next_run_time=due,
            func="apscheduler_peer:shell",
            args=[line],
            kwargs={},
            executor="default",
            misfire_grace_time=60,
            coalesce=True,
            max_instances=1,
        )
        state = job.__getstate__() | {"func": "__main__:shell"}
        rows = []
        for number in range(count):
            job_id = f"job-{number}"
            pickled = pickle.dumps(state | {"id": job_id}, pickle.HIGHEST_PROTOCOL)
            rows.append({"id": job_id, "next_run_time": due.timestamp(), "job_state": pickled})
        with self._store.engine.begin() as connection:
            connection.execute(self._store.jobs_t.insert(), rows)

    def start(self, admit_only):
        command = peer_command("apscheduler_peer.py", self._url, admit_only=admit_only)
        yield launch(command, self._log)


class APScheduler(APSchedulerBase):
    """Commits each job's next time, one at a time. It records no run."""

    def __init__(self, folder):
        file = folder / "jobs.sqlite"
        super().__init__(folder, f"sqlite:///{file}")
        self._reader = sqlite3.connect(file, timeout=30)

    def create(self, count):
        """Add the jobs one by one, since it has no way to add them in bulk."""
        scheduler = BackgroundScheduler(jobstores={"default": self._store}, timezone="UTC")
        scheduler.start(paused=True)
        started = time.perf_counter()
        for number in range(count):
            scheduler.add_job(
                apscheduler_peer.shell,
                trigger=CronTrigger.from_crontab(varied_cron(number), "UTC"),
                args=[f"true {number}"],
                id=f"job-{number}",
            )
        seconds = time.perf_counter() - started
        scheduler.shutdown()
        return seconds

    def has_admitted(self, due):
        return read_value(self._reader, "SELECT min(next_run_time) FROM apscheduler_jobs") > due


class Huey:
    """Commits a message for each due time, and deletes it when a worker takes it.

    Its schedules live in code.
    """

    name = "Huey"
    lead_seconds = 5

    def __init__(self, folder):
        self._log = folder / "log"
        self._file = folder / "huey.sqlite"

    def load(self, count, cron, line):
        self._count = count
        self._arguments = [self._file, count, cron, line]

    def start(self, admit_only):
        command = peer_command("huey_peer.py", *self._arguments, admit_only=admit_only)
        yield launch(command, self._log)
        self._reader = sqlite3.connect(self._file, timeout=30)

    def has_admitted(self, due):
        return read_value(self._reader, "SELECT max(id) FROM task") == self._count


class Dbos:
    """Commits a workflow, its input and the schedule's last firing."""

    name = "DBOS"
    lead_seconds = 12

    def __init__(self, folder):
        self._log = folder / "log"
        self._file = folder / "dbos.sqlite"
        self._url = f"sqlite:///{self._file}"

    def load(self, count, cron, line):
        self._count = count
        create_dbos_schedules(self._url, [cron] * count)

    def create(self, count):
        """Time only its bulk call, without its start."""
        return create_dbos_schedules(self._url, [varied_cron(number) for number in range(count)])

    def start(self, admit_only):
        self._reader = sqlite3.connect(self._file, timeout=30)
        process = launch(peer_command("dbos_peer.py", self._url), self._log)
        yield process
        wait_for_rest(process)

    def has_admitted(self, due):
        return read_value(self._reader, "SELECT max(rowid) FROM workflow_status") == self._count


PEERS = [APScheduler, Huey, Dbos, Temporal]
