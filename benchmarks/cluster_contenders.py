"""The schedulers that are compared on PostgreSQL. They have the methods that contenders.py lists.

Each gets a new database on one server, commits with fsync, and is spared running the jobs.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import contenders
import psycopg
from harness import QL3, at_rest, launch, until

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))

from support.postgres import Server, free_port  # noqa: E402


@cache
def _server():
    return Server().create().start(fsync="on", synchronous_commit="on")


@contextmanager
def postgres():
    try:
        yield
    finally:
        _server().destroy()
        _server.cache_clear()


def _new_database():
    """In byte order, which is the quickest for everyone. The last one goes, so that nothing vacuums it meanwhile."""
    with psycopg.connect(_server().url(), autocommit=True) as connection:
        connection.execute("DROP DATABASE IF EXISTS bench WITH (FORCE)")
        connection.execute(
            "CREATE DATABASE bench TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C'"
        )
    return _server().url("bench")


class _OnPostgres:
    def __init__(self, folder):
        self._folder, self._log, self._url = folder, folder / "log", _new_database()
        self._db = psycopg.connect(self._url, autocommit=True)

    def _none(self, rows, *parameters):
        return not self._db.execute(f"SELECT 1 FROM {rows} LIMIT 1", parameters).fetchone()


class Ql3(_OnPostgres):
    """Checks the fence and both digests, and commits a Run with the cursor's advance."""

    name, nodes, lead = "ql3, 1 node", 1, 8

    def __init__(self, folder):
        super().__init__(folder)
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith("QL3_")
        }
        self._environment |= {
            "QL3_ROOT": str(folder / "root"),
            "QL3_CLUSTER_KEY_FILE": str(folder / "key"),
        }
        self._environment["QL3_DATABASE_URL"] = self._url
        self._token = self._ql3("cluster", "init")["token"]

    def _ql3(self, *arguments):
        return json.loads(
            subprocess.check_output([QL3, "--json", *arguments], env=self._environment)
        )

    def load(self, count, cron, line):
        self._count, self._manifest = count, self._folder / "tasks.json"
        tasks = {f"job-{number}": {"command": line, "cron": cron} for number in range(count)}
        self._manifest.write_text(json.dumps({"timezone": "UTC", "tasks": tasks}))

    def start(self, admit_only):
        """A node always runs what it admits. With a single slot, its first job holds back the others."""
        addresses = [f"127.0.0.1:{free_port()}" for _ in range(self.nodes)]
        serve = QL3, "serve", "--concurrency", "1", "--node-name"
        for number, address in enumerate(addresses):
            yield launch(
                [*serve, f"node-{number}", "--listen", address], self._log, self._environment
            )
        self._ql3(
            "apply", self._manifest, "--server", f"http://{addresses[0]}", "--token", self._token
        )

    def admitted(self, due):
        # The cursors are cheap to poll, and the Runs are the proof.
        cursor = self._db.execute(
            "SELECT min(next_at_ms) FROM triggers WHERE state = 'active'"
        ).fetchone()[0]
        return (
            cursor > due * 1000
            and self._db.execute("SELECT count(*) FROM runs").fetchone()[0] == self._count
        )


class TwoNodes(Ql3):
    name, nodes = "ql3, 2 nodes", 2


class ThreeNodes(Ql3):
    name, nodes = "ql3, 3 nodes", 3


class APScheduler(_OnPostgres, contenders.APScheduler):
    """Commits each job's next time, one at a time. It records no run, and only one process may use the store."""

    name = "APScheduler"

    def __init__(self, folder):
        super().__init__(folder)
        self._url = self._url.replace("postgresql:", "postgresql+psycopg:")
        self._create_store()

    def admitted(self, due):
        return (
            self._db.execute("SELECT min(next_run_time) FROM apscheduler_jobs").fetchone()[0] > due
        )


class Dbos(_OnPostgres):
    """Commits a workflow, its input and the schedule's last firing, 1,000 at a time. Only its leader fires."""

    name, lead = "DBOS", 10

    def load(self, count, cron, line):
        """DBOS writes one schedule and the others are copies, since creating them is not what is measured."""
        self._count, self._command = count, [sys.executable, HERE / "dbos_peer.py", self._url]
        subprocess.run(
            [*self._command, "--create"], input=cron, capture_output=True, text=True, check=True
        )
        self._db.execute(
            """INSERT INTO dbos.workflow_schedules SELECT copy.*
            FROM dbos.workflow_schedules s, generate_series(2, %s) n,
                jsonb_populate_record(s, jsonb_build_object('schedule_id', n, 'schedule_name', 'copy-' || n)) copy""",
            [count],
        )

    def start(self, admit_only):
        yield (process := launch(self._command, self._log))
        at_rest(process)

    def admitted(self, due):
        return not self._none("dbos.workflow_status OFFSET %s", self._count - 1)


class PgQueuer(_OnPostgres):
    """Marks all due schedules as picked and sets their next times, in one statement. It records no run.

    It looks a second after the due time, which no setting changes. The write that ends each job is not counted.
    """

    name, lead = "PgQueuer", 10

    def load(self, count, cron, line):
        self._command = [sys.executable, HERE / "pgqueuer_peer.py", self._url, str(count), cron]

    def start(self, admit_only):
        yield (process := launch(self._command, self._log))
        until(lambda: not self._none("pgqueuer_schedules"))
        # It stores times that are late by as long as it took to compute them all.
        self._db.execute(
            "UPDATE pgqueuer_schedules SET next_run = (SELECT min(next_run) FROM pgqueuer_schedules)"
        )
        at_rest(process)

    def admitted(self, due):
        return self._none("pgqueuer_schedules WHERE status = 'queued'")


CONTENDERS = [Ql3, TwoNodes, ThreeNodes, APScheduler, Dbos, PgQueuer]
