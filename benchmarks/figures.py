"""Time Tasks' statistics, a scrape and the status of all Projects, on both databases.

The operations are called in this process, so a command's start and HTTP are left out.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from postgres_server import Database  # This also puts the tests' `support` on the path.
from support.scheduling import served
from support.world import World

from ql3.client.local import ServiceClient
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import HOUR
from ql3.operations.access import people
from ql3.operations.health import figures, status
from ql3.operations.runs import task_stats
from ql3.operations.tasks import manifests, tasks
from ql3.web import metrics

_OTHER_PROJECTS = 100
_REPEATS = 3
_ADD_RUNS = """
    INSERT INTO runs (
        project_id, task_id, task_revision, task_content_digest, cause, exclusive, state, attempt,
        due_at_ms, created_at_ms, not_before_ms, started_at_ms, finished_at_ms)
    SELECT project_id, task_id, 1, content_digest, 'manual', TRUE, $state, 1,
        $at_ms, $at_ms, $at_ms, $at_ms, $end_ms
    FROM tasks
"""
_ADD_TOTALS = """
    INSERT INTO tallies (node, project_id, name, value)
    SELECT '', project_id, task_id || ' ' || $counter, 12345 FROM tasks
"""


def fill(world, task_count, runs_per_task):
    """Add Tasks whose hourly Runs lie interleaved, as real ones do. A tenth have failed."""
    options = TaskOptions(command="true", cron=["0 0 1 7 *"], timezone="UTC", expect_success="400d")
    declared = {f"task-{number:06}": options for number in range(task_count)}
    world.call(manifests.apply, manifest=manifests.Manifest(tasks=declared))
    with world.db.transaction():
        for hours_ago in range(runs_per_task, 0, -1):
            at_ms = world.now_ms - hours_ago * HOUR
            state = "succeeded" if hours_ago % 10 else "failed"
            world.db.execute(_ADD_RUNS, state=state, at_ms=at_ms, end_ms=at_ms + 900 + hours_ago)
        for counter in ("successes", "failures", "success_ms"):
            world.db.execute(_ADD_TOTALS, counter=counter)
    for number in range(_OTHER_PROJECTS):
        world.call(people.add_project, name=f"project-{number}")
        world.call(tasks.add, project_id=f"project-{number}", task_id="job", options=options)
    if world.url:
        world.db.execute("ANALYZE")


def measure(world):
    """Print the median time of each request, and this process's share of it."""
    client = ServiceClient(world.service, None, "default")
    requests = {
        "stats, one Task": lambda: world.call(task_stats.stats, task_id="task-000000"),
        "stats, a page": lambda: world.call(task_stats.stats),
        "stats, all Tasks": lambda: list(client.every(task_stats.stats, task_stats.StatsRequest())),
        "scrape": lambda: metrics.exposition(world.call(figures.figures)),
        "scrape, tasks=0": lambda: metrics.exposition(world.call(figures.figures, tasks=0)),
        "status": lambda: world.call(status.status),
        "status of all Projects": lambda: world.call(status.status_of_all),
    }
    for name, request in requests.items():
        wall_ms = []
        cpu_ms = []
        for _ in range(_REPEATS):
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            request()
            wall_ms.append(1000 * (time.perf_counter() - wall_start))
            cpu_ms.append(1000 * (time.process_time() - cpu_start))
        wall, cpu = statistics.median(wall_ms), statistics.median(cpu_ms)
        print(f"{world.db.DIALECT:9} {name:24} {wall:8.1f} ms, CPU {cpu:8.1f} ms", flush=True)


def main():
    """Fill and measure each database in turn."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=100, help="for each Task")
    arguments = parser.parse_args()
    for is_postgres in (False, True):
        url = Database().url if is_postgres else None
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(World(Path(folder) / "root", url)) as world,
        ):
            fill(world, arguments.tasks, arguments.runs)
            with served(world):
                measure(world)


if __name__ == "__main__":
    main()
