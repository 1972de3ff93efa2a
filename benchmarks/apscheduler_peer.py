"""APScheduler 3 as a process of its own, as durable as ql3.

Usage: apscheduler_peer.py DATABASE_URL [--admit-only]
"""

import subprocess
import sys

from apscheduler.events import EVENT_SCHEDULER_STARTED
from apscheduler.executors.base import BaseExecutor
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.blocking import BlockingScheduler
from sqlalchemy import create_engine, event

SLOTS = 16


class Discard(BaseExecutor):
    """Runs nothing, so that admission costs APScheduler no thread and no job."""

    def _do_submit_job(self, job, run_times):
        pass


def shell(line):
    """Run a job's shell line."""
    subprocess.run(["/bin/sh", "-c", line])


def job_store(url):
    """Return a job store whose commits are as durable as ql3's."""
    engine = create_engine(url)

    @event.listens_for(engine, "connect")
    def configure(connection, _):
        if engine.name == "sqlite":
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    return SQLAlchemyJobStore(engine=engine)


def main(url, *flags):
    """Run the scheduler until the process is ended."""
    executor = Discard() if "--admit-only" in flags else ThreadPoolExecutor(SLOTS)
    scheduler = BlockingScheduler(
        jobstores={"default": job_store(url)}, executors={"default": executor}, timezone="UTC"
    )
    scheduler.add_listener(lambda _: print("ready", flush=True), EVENT_SCHEDULER_STARTED)
    scheduler.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
