"""The Tasks that every deployment of the soak runs."""

from pathlib import Path
from typing import NamedTuple

JOB = Path(__file__).with_name("job.bash")
CONCURRENCY = 8
RESERVED_SLOTS = 2
RETRY_DELAY = 4


class Task(NamedTuple):
    """A Task of the workload. Its job ends at once, unless the soak makes it hang."""

    period: int | None
    """The seconds between its due times, if it has a calendar."""
    options: dict
    retries: int = 0


TASKS = {
    "tick": Task(period=2, options={}),
    "slow": Task(period=5, options={}),
    "flood": Task(period=3, options={"overlap": "allow"}),
    "flaky": Task(period=20, options={"retryDelay": f"{RETRY_DELAY}s"}, retries=1),
    "rescue": Task(period=None, options={"afterFailure": "flaky"}),
    "service": Task(period=None, options={"boot": True}),
    "manual": Task(period=None, options={}),
}
PERIODS = {name: task.period for name, task in TASKS.items() if task.period}


def manifest_tasks(folder):
    """Return the Tasks as a manifest has them, with jobs that write to `folder`."""
    tasks = {}
    for name, task in TASKS.items():
        command = f"exec bash {JOB} {folder} {name}"
        tasks[name] = {"command": command, "retries": task.retries, **task.options}
        if task.period:
            tasks[name]["every"] = f"{task.period}s"
    return tasks


def due_times(task, after, until):
    """Return the due times of a Task with a calendar, in whole seconds."""
    period = PERIODS[task]
    first = (int(after) // period + 1) * period
    return range(first, int(until) + 1, period)
