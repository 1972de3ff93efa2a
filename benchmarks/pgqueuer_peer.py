"""PgQueuer's scheduler as a process of its own, on asyncpg and uvloop.

Usage: pgqueuer_peer.py DATABASE_URL COUNT CRON
"""

import asyncio
import sys

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries
from pgqueuer.core.sm import SchedulerManager


async def job(schedule):
    """Wait forever, since a job that ended would cost another write."""
    await asyncio.Event().wait()


async def main(url, count, cron):
    """Run the scheduler until the process is ended."""
    connection = await asyncpg.connect(url)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    manager = SchedulerManager(queries)
    # PgQueuer takes the seconds as the last field.
    second, *other_fields = cron.split()
    expression = " ".join([*other_fields, second])
    for number in range(int(count)):
        manager.schedule(f"job-{number}", expression, accepts_context=False)(job)
    print("ready", flush=True)
    await manager.run()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
