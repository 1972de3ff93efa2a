"""APScheduler 3 as a process of its own, as durable as ql3: apscheduler_peer.py DATABASE_URL [--admit-only]"""

import subprocess
import sys

from apscheduler.events import EVENT_SCHEDULER_STARTED
from apscheduler.executors.base import BaseExecutor
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.blocking import BlockingScheduler
from sqlalchemy import create_engine, event


class Discard(BaseExecutor):
    """Runs nothing, so that admission costs APScheduler no thread and no job."""

    def _do_submit_job(self, job, run_times):
        pass


def shell(line):
    subprocess.run(["/bin/sh", "-c", line])


def job_store(url):
    engine = create_engine(url)

    @event.listens_for(engine, "connect")
    def configure(connection, _):
        if engine.name == "sqlite":
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    return SQLAlchemyJobStore(engine=engine)


if __name__ == "__main__":
    executor = Discard() if "--admit-only" in sys.argv else ThreadPoolExecutor(16)
    stores, executors = {"default": job_store(sys.argv[1])}, {"default": executor}
    scheduler = BlockingScheduler(jobstores=stores, executors=executors, timezone="UTC")
    scheduler.add_listener(lambda _: print("ready", flush=True), EVENT_SCHEDULER_STARTED)
    scheduler.start()
