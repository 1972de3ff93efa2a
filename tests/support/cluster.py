"""A cluster of real nodes on loopback, and a load whose every due time can be accounted for."""

import re
import signal
import subprocess
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psycopg

from ql3.client.remote import RemoteClient
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.tasks.options import TaskOptions
from ql3.operations.deployment import clusters
from ql3.operations.runs import run_details, runs
from ql3.operations.tasks import tasks
from support.jobs import Gate, alive
from support.site import BIN, Site, until

NOW = "(extract(epoch FROM clock_timestamp()) * 1000)"
SHORT_LEASE = "--lease", "3s"
_SHORT_LEASE_MS = 3000
SHORT_FENCE = "--fence-after", "500ms", "--kill-grace", "500ms"
NO_PORT = "--listen", "none"


def children(pid):
    """Return the ids of a process's children."""
    with suppress(OSError):
        return [
            int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ]
    return []


class Node(subprocess.Popen):
    """A daemon of the cluster. Its connections carry its name, and each start has its own log."""

    def __init__(self, cluster, name, arguments, environment):
        self.name = name
        self.log = cluster.folder / f"{name}-{len(cluster.nodes)}.log"
        self.offspring = []
        command = [BIN / "ql3", "serve", "--profile", "cluster", "--node-name", name]
        url = f"{cluster.url}?application_name={name}"
        with self.log.open("wb") as output:
            super().__init__(
                [*command, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=cluster.environment | {"QL3_DATABASE_URL": url} | environment,
                cwd=cluster.folder,
            )

    @property
    def output(self):
        return self.log.read_text()

    @property
    def url(self):
        return re.search(r"ready: .* at (http\S+)", self.output)[1]

    def ready(self):
        until(lambda: "ready: " in self.output or self.poll() is not None, 60)
        assert self.poll() is None, self.output
        return self

    def refused(self):
        assert self.wait(60) == 1, self.output
        return self.output

    def freeze(self):
        self.send_signal(signal.SIGSTOP)
        until(lambda: "State:\tT" in Path(f"/proc/{self.pid}/status").read_text())

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def end(self, number=signal.SIGKILL):
        if self.poll() is None:
            self.offspring = children(self.pid)
            self.send_signal(number)
        return self.wait(60)


class Cluster(Site):
    """`call` and `remote` go to the first node that was started, unless they name another."""

    def __init__(self, folder, url):
        super().__init__(folder)
        self.url = url
        self.key = self.folder / "cluster.key"
        self.token = None
        self.nodes = []
        self.environment |= {"QL3_DATABASE_URL": url, "QL3_CLUSTER_KEY_FILE": str(self.key)}
        settings = Settings(
            root=str(self.root), profile="cluster", database_url=url, cluster_key_file=str(self.key)
        )
        self.deployment = Deployment(settings)
        self.gate = Gate(self.folder)
        self._connection = None

    def create(self):
        self.token = clusters.create(self.deployment).token
        return self

    def launch(self, name, *arguments, **environment):
        self.nodes.append(Node(self, name, arguments, environment))
        return self.nodes[-1]

    def start(self, *nodes):
        """Start nodes together, each given as a name and its arguments."""
        launched = [self.launch(*node) for node in nodes]
        return [node.ready() for node in launched]

    def call(self, operation, via=None, token=None, **fields):
        settings = Settings(root="", server=(via or self.nodes[0]).url, token=token or self.token)
        with closing(RemoteClient(settings)) as client:
            return client.call(operation, operation.request_type(**fields))

    def remote(self, *arguments, via=None, **options):
        return self.ql3(
            "--server", (via or self.nodes[0]).url, "--token", self.token, *arguments, **options
        )

    def add(self, task_id, command, cron=None, **options):
        timing = {"cron": [cron], "timezone": "UTC"} if cron else {}
        return self.call(
            tasks.add, task_id=task_id, options=TaskOptions(command=command, **timing, **options)
        )

    def run(self, task_id, via=None):
        return self.call(runs.start, via, task_id=task_id).run.run_id

    def reaches(self, run_id, state):
        until(lambda: self.value("SELECT state FROM runs WHERE run_id = %s", run_id) == state, 60)
        return self.call(run_details.show, run_id=run_id)

    def rows(self, sql, *parameters):
        try:
            return self._query(sql, parameters)
        except psycopg.OperationalError:  # The server may have restarted since the last look.
            return self._query(sql, parameters)

    def _query(self, sql, parameters):
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(
                self.url, autocommit=True, target_session_attrs="read-write"
            )
        cursor = self._connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, sql, *parameters):
        """Return the first value of a statement's first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def now_ms(self):
        return int(self.value(f"SELECT {NOW}"))

    def outlast(self, node, leases):
        """Wait until a node with the short lease has renewed it for that many of its lengths."""
        sql = "SELECT lease_until_ms FROM nodes WHERE name = %s"
        goal = self.now_ms() + _SHORT_LEASE_MS * (leases + 1)
        until(lambda: self.value(sql, node.name) > goal, 60)

    def close(self):
        self.gate.open()
        for node in self.nodes:
            node.end()
        if self._connection:
            self._connection.close()
        until(lambda: not any(alive(pid) for node in self.nodes for pid in node.offspring), 60)
        for log in [*(node.log for node in self.nodes), *self.root.glob("nodes/*/supervisor.log")]:
            assert "Traceback" not in log.read_text(), log.read_text()
        super().close()


class Load:
    """Tasks that all fall due together.

    Each job adds a line to a file, which is a witness apart from the database.
    """

    def __init__(self, cluster, count, every, **options):
        self.cluster = cluster
        self.every_ms = every * 1000
        self._witness = cluster.folder / "witness"
        self.task_ids = [f"load-{number}" for number in range(count)]
        self._witness.touch()
        for task_id in self.task_ids:
            line = f"echo $QL3_RUN_ID {task_id} $QL3_SCHEDULED_FOR >> {self._witness}; sleep 0.3"
            cluster.add(task_id, line, f"*/{every} * * * * *", **{"overlap": "allow"} | options)

    def busy(self, node):
        """Wait until a node is in the middle of a burst."""
        sql = "SELECT 1 FROM attempts WHERE node = %s AND finished_at_ms IS NULL"
        until(lambda: self.cluster.value(sql, node.name), 60)

    def passes(self):
        """Wait until every Trigger has dealt with a due time that is still to come."""
        sql = "SELECT min(settled_ms) FROM triggers WHERE next_at_ms IS NOT NULL"
        due_ms = self._due_after(self.cluster.now_ms())
        until(lambda: self.cluster.value(sql) >= due_ms, 60)

    def _due_after(self, ms):
        return ms - ms % self.every_ms + self.every_ms

    def succeeds(self, count):
        """Wait for that many successes. How many bursts a fault costs depends on where it falls."""
        sql = "SELECT count(*) FROM runs WHERE state = 'succeeded'"
        until(lambda: self.cluster.value(sql) >= count, 60)

    def account(self):
        """Stop the load, and count the outcomes of its due times.

        Each due time must have one outcome, and each job one Attempt.
        """
        cluster = self.cluster
        self.passes()
        end_ms = cluster.value("SELECT min(next_at_ms) FROM triggers")
        unfinished = "SELECT 1 FROM runs WHERE finished_at_ms IS NULL AND scheduled_for_ms < %s"
        until(lambda: not cluster.value(unfinished, end_ms), 60)
        for task_id in self.task_ids:
            cluster.call(tasks.disable, task_id=task_id)
        until(lambda: not cluster.value("SELECT 1 FROM runs WHERE finished_at_ms IS NULL"), 60)
        outcomes = Counter()
        for task_id in self.task_ids:
            outcomes.update(self._outcomes(task_id, end_ms))
        self._check_witness()
        return outcomes

    def _outcomes(self, task_id, end_ms):
        """Yield, for each due time of a Task, its Run's state or its Skip's reason."""
        since_ms = self.cluster.value(
            "SELECT min(effective_at_ms) FROM trigger_revisions WHERE task_id = %s", task_id
        )
        spans = self.cluster.rows(
            """
            SELECT scheduled_for_ms, scheduled_for_ms, state FROM runs WHERE task_id = %s
            UNION ALL
            SELECT first_ms, last_ms, reason FROM skips WHERE task_id = %s
            """,
            task_id,
            task_id,
        )
        for due_ms in range(self._due_after(since_ms), end_ms, self.every_ms):
            found = [outcome for first, last, outcome in spans if first <= due_ms <= last]
            assert len(found) == 1, (task_id, due_ms, found)
            yield found[0]

    def _check_witness(self):
        witnessed = Counter(self._witness.read_text().splitlines())
        for line, succeeded, lost in self.cluster.rows(
            """
            SELECT
                concat_ws(' ', run_id, task_id, to_char(
                    to_timestamp(scheduled_for_ms / 1000) AT TIME ZONE 'UTC',
                    'YYYY-MM-DD"T"HH24:MI:SS"Z"'
                )),
                count(*) FILTER (WHERE a.state = 'succeeded'),
                count(*) FILTER (WHERE a.state = 'lost')
            FROM runs r JOIN attempts a USING (run_id)
            WHERE task_id = ANY(%s)
            GROUP BY run_id, 1
            """,
            self.task_ids,
        ):
            assert succeeded <= 1, line
            assert succeeded <= witnessed.pop(line, 0) <= succeeded + lost, line
        assert not witnessed, "jobs ran that the database knows nothing of"
