"""A Temporal worker as a process of its own.

Usage: temporal_peer.py ADDRESS TASK_QUEUE
"""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

SLOTS = 16
TIMEOUT = timedelta(minutes=1)


@activity.defn
def shell(line):
    """Run a job's shell line."""
    subprocess.run(["/bin/sh", "-c", line])


@workflow.defn
class Job:
    """Runs each shell line as an activity, one after another."""

    @workflow.run
    async def run(self, lines):
        for line in lines:
            await workflow.execute_activity(shell, line, start_to_close_timeout=TIMEOUT)


async def main(address, task_queue):
    """Work until the process is ended."""
    worker = Worker(
        await Client.connect(address),
        task_queue=task_queue,
        workflows=[Job],
        activities=[shell],
        activity_executor=ThreadPoolExecutor(SLOTS),
        max_concurrent_activities=SLOTS,
        # The default would import this module afresh for each workflow.
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with worker:
        print("ready", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
