"""PgQueuer's scheduler as a process of its own, on asyncpg and uvloop: pgqueuer_peer.py DATABASE_URL COUNT CRON"""

import asyncio
import sys

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries
from pgqueuer.core.sm import SchedulerManager


async def job(schedule):
    await asyncio.Event().wait()  # A job that ended would cost another write.


async def main(url, count, cron):
    queries = Queries(AsyncpgDriver(await asyncpg.connect(url)))
    await queries.install()
    manager = SchedulerManager(queries)
    second, *others = cron.split()
    for number in range(int(count)):
        manager.schedule(f"job-{number}", " ".join([*others, second]), accepts_context=False)(job)
    print("ready", flush=True)
    await manager.run()


uvloop.run(main(*sys.argv[1:]))
