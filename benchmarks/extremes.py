"""Time single features at sizes far beyond the usual, through commands, the API and the panel."""

import argparse
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

from browser import Browser
from cluster_deployment import Cluster
from commands import Metered
from harness import Deployment, allow_bytecode, cpu_seconds, parse_with_measures, until
from large_deployment import fill, insert_runs, task_name
from postgres_server import Database
from sampler import Sampler

from ql3.client.local import ServiceClient
from ql3.deployment import folder as deployment_folder
from ql3.deployment.settings import Settings
from ql3.model.tasks.options import TaskOptions
from ql3.operations.service import Service
from ql3.operations.tasks import manifests
from ql3.store.dialects.sqlite import Sqlite

FIRST_RELEASE = Path(__file__).parent.parent / "tests/stored/0.1.0/ql3-0.1.0-py3-none-any.whl"
MINUTES_A_YEAR = 525_600
LONGEST_WAIT_SECONDS = 3600

_ADVANCE_CURSOR = """
    UPDATE triggers SET settled_ms = $last_ms, next_at_ms = $last_ms + 60000 WHERE task_id = 'job'
"""


class Bench:
    """A deployment to fill on SQLite, and the way to serve it on the chosen database."""

    def __init__(self, folder, options):
        self.folder = folder
        self.options = options
        self.source = Deployment(folder)

    def sized(self, count):
        """Return a count, divided as the command line asks."""
        return count // self.options.divide

    def target(self):
        """Return the deployment to measure, once the source is filled."""
        if not self.options.postgres:
            return self.source
        cluster = Cluster(self.folder / "cluster", Database().url)
        cluster.adopt(self.source)
        return cluster

    def ask(self, deployment, commands, paths):
        """Time some commands and some paths of a deployment that is serving."""
        with closing(Browser(deployment)) as browser:
            sampler = Sampler(browser, deployment, goal=None, rounds=1)
            sampler.read(paths)
            sampler.run(commands)


def instant(seconds):
    """Return a time as commands take it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def time_work(title, deployment, count, is_done):
    """Wait for the end of what a daemon is doing, and print what it took."""
    began = time.monotonic()
    cpu_before = cpu_seconds(deployment.workers())
    until(is_done, LONGEST_WAIT_SECONDS, every=0.25)
    cpu_ms = 1000 * (cpu_seconds(deployment.workers()) - cpu_before)
    print(f"  {title}: {time.monotonic() - began:.1f} s; {cpu_ms / count:.2f} ms of CPU for each")


def gaps(bench):
    """Ask about a year of two Tasks that are due each minute: `job` ran, and `idle` never did."""
    count = bench.sized(MINUTES_A_YEAR)
    print(f"\nGaps among {count:,} due times, of which one in a hundred failed, ms")
    last = int(time.time() // 60) * 60
    first = last - 60 * (count - 1)
    _add_tasks_in_the_past(bench.source, ["job", "idle"], at_ms=1000 * first - 1)
    with closing(bench.source.connect()) as connection, connection:
        connection.execute("PRAGMA cache_size = -400000")
        connection.execute(_ADVANCE_CURSOR, {"last_ms": 1000 * last})
        insert_runs(connection, "job", runs_per_task=count, last_ms=1000 * last, step_ms=60_000)
    since = instant(first)
    commands = [
        f"gaps idle --since {since}",
        f"gaps job --since {since}",
        f"backfill start job --from {since} --to {instant(last)} --dry-run",
        f"why job --at {instant(first + 60)}",
    ]
    paths = [
        f"/api/v1/gap/list?taskId=job&since={since}",
        "/api/v1/task/calendar?taskId=job",
        "/gaps",
        "/task/calendar?id=job",
        "/task?id=job",
    ]
    deployment = bench.target()
    with deployment.serving("--keep-history", "1000d"):
        bench.ask(deployment, commands, paths)


def _add_tasks_in_the_past(deployment, task_ids, *, at_ms):
    """Add Tasks that are due each minute, in this process, since a command takes no clock."""
    folder = deployment_folder.Deployment(Settings.load(flags={}, environ=deployment.environment))
    with closing(Sqlite(folder.database, folder.wake, lambda: at_ms)) as db:
        client = ServiceClient(Service(db, folder), token=None, project_id="default")
        options = TaskOptions(command="true", cron=["* * * * *"], timezone="UTC")
        manifest = manifests.Manifest(tasks=dict.fromkeys(task_ids, options))
        client.call(manifests.apply, manifests.Apply(manifest=manifest))


def backfill(bench):
    """Run a Backfill to its end, and ask about it."""
    count = bench.sized(100_000)
    print(f"\nA Backfill of {count:,} due times, ms")
    bench.source.apply({"job": {"command": "true", "cron": "* * * * *", "overlap": "allow"}})
    bench.source.ql3("trigger", "disable", "job")
    last = int(time.time() // 60) * 60 - 60
    start = f"backfill start job --from {instant(last - 60 * (count - 1))} --to {instant(last)}"
    deployment = bench.target()
    with deployment.serving():
        deployment.ql3(*start.split(), "--parallel", "8", "--yes")
        for tenth in range(1, 11):
            sql = f"SELECT succeeded >= {count * tenth // 10} FROM backfills"
            is_done = lambda sql=sql: deployment.value(sql)  # noqa: E731
            time_work(f"tenth {tenth}", deployment, count // 10, is_done)
        commands = ["backfill show 1", f"{start} --dry-run", "gaps job --since 70d", "status"]
        paths = ["/api/v1/backfill/show?backfillId=1", "/backfills/1", "/task/calendar?id=job"]
        bench.ask(deployment, commands, paths)


def lock(bench):
    """Ask about Tasks that wait for one lock, and then let them all run."""
    count = bench.sized(1000)
    print(f"\n{count:,} Tasks on one lock, ms")
    waiter = {"command": "true", "locks": ["one"], "labels": {"kind": "waiter"}}
    tasks = {task_name(number): waiter for number in range(count)}
    bench.source.apply(tasks | {"holder": {"command": "sleep 300", "locks": ["one"]}})
    last = task_name(count - 1)
    deployment = bench.target()
    with deployment.serving():
        deployment.ql3("task", "run", "holder")
        deployment.ql3("task", "run", "--label", "kind=waiter")
        paths = [
            "/api/v1/lock/list",
            f"/api/v1/why?taskId={last}",
            "/api/v1/status",
            "/",
            "/locks",
            "/tasks",
            "/runs?state=queued",
        ]
        bench.ask(deployment, ["lock list", f"why {last}", "status"], paths)
        deployment.ql3("task", "stop", "holder")
        sql = "SELECT NOT EXISTS (SELECT 1 FROM runs WHERE finished_at_ms IS NULL)"
        time_work("running them all", deployment, count, lambda: deployment.value(sql))


def expectations(bench):
    """Start a daemon that finds every Task's success overdue, and ask about that."""
    count = bench.sized(100_000)
    print(f"\n{count:,} overdue successes, ms")
    task = {"command": "true", "cron": "0 0 29 2 *", "expectSuccess": "1m"}
    bench.source.apply({task_name(number): task for number in range(count)})
    deployment = bench.target()
    sql = (
        "SELECT min(deadline_ms) FROM expectations WHERE NOT is_overdue AND deadline_ms IS NOT NULL"
    )
    time.sleep(max(0, deployment.value(sql) / 1000 - time.time()))
    with deployment.serving():
        time_work("announcing them", deployment, count, lambda: not deployment.value(sql))
        paths = ["/api/v1/status", f"/api/v1/why?taskId={task_name(7)}", "/metrics", "/", "/tasks"]
        bench.ask(deployment, ["status"], paths)


def upgrade(bench):
    """Upgrade what release 0.1.0 has stored."""
    count = bench.sized(100_000)
    print(f"\nThe upgrade of {count:,} Tasks and {10 * count:,} Runs")
    folder = bench.folder / "old"
    old = Deployment(folder, program=_unpack_first_release(folder))
    fill(old, count, varied=True, is_first_release=True)
    if bench.options.postgres:
        url = Database().url
        Cluster(folder / "cluster", url, program=old.program).adopt(old, flags=())
        began = time.monotonic()
        Cluster(folder / "cluster", url).sign_in_link()  # `cluster recover` migrates first.
        print(f"  {time.monotonic() - began:.1f} s")
    else:
        wall, cpu, peak = Metered.measure(old, "init")  # The present command, on the old folder.
        print(f"  {wall:.1f} s; {cpu:.1f} s of CPU; {peak:.0f} MiB")


def _unpack_first_release(folder):
    """Return a program that is the command of release 0.1.0."""
    with zipfile.ZipFile(FIRST_RELEASE) as wheel:
        wheel.extractall(folder)
    program = folder / "ql3-0.1.0"
    program.write_text(f"#!{sys.executable}\nfrom ql3.cli.main import main\nmain()\n")
    program.chmod(0o755)
    return program


MEASURES = {measure.__name__: measure for measure in (gaps, backfill, lock, expectations, upgrade)}


def main():
    """Take each of the chosen measures in a deployment of its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="measure a cluster of one node")
    parser.add_argument("--divide", type=int, default=1, help="divide every size by this")
    options = parse_with_measures(parser, MEASURES)
    allow_bytecode()
    for name in options.measures:
        with tempfile.TemporaryDirectory(prefix="ql3-bench-") as folder:
            MEASURES[name](Bench(Path(folder), options))


if __name__ == "__main__":
    main()
