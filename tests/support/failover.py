"""A primary with a synchronous standby, which change places."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psycopg

from ql3.operations.tasks import tasks
from support.cluster import children
from support.jobs import alive
from support.postgres import Server
from support.puts import new_id
from support.site import until

_REPLICATION = {
    "synchronous_commit": "remote_apply",
    "synchronous_standby_names": "'*'",
    "wal_log_hints": "on",
    "wal_keep_size": "256MB",
}


def ask(server, sql, *parameters):
    """Return the first value of a statement's first row, or None."""
    with psycopg.connect(server.url(), autocommit=True) as connection:
        cursor = connection.execute(sql, parameters or None)
        return next((row[0] for row in cursor), None) if cursor.description else None


class Pair:
    """Two servers behind one URL."""

    def __init__(self, **settings):
        self._settings = _REPLICATION | settings
        self.primary = Server()
        self.standby = Server()
        self.url = (
            f"postgresql://ql3@127.0.0.1:{self.standby.port},127.0.0.1:{self.primary.port}/postgres"
        )

    def start(self):
        # In the file, since pg_rewind runs the server itself to finish its crash recovery.
        with (self.primary.create().data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in self._settings.items())
        self.primary.start()
        self.standby.tool(
            "pg_basebackup",
            "-d",
            self.primary.url(),
            "-D",
            self.standby.data,
            "-R",
            "-N",
            "-c",
            "fast",
        )
        self._follow()

    def _follow(self):
        self.standby.start()
        until(
            lambda: ask(
                self.primary, "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
            ),
            60,
        )

    def kill_primary(self):
        lock = self.primary.data / "postmaster.pid"
        postmaster = int(lock.read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)  # So that it starts no process after they are listed.
        processes = [*children(postmaster), postmaster]
        for pid in processes:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        until(lambda: not any(map(alive, processes)))
        lock.unlink()

    def promote(self):
        self.standby.tool("pg_ctl", "promote", "-w", "-D", self.standby.data)
        self.primary, self.standby = self.standby, self.primary
        ask(self.primary, "CHECKPOINT")  # pg_rewind reads the new timeline from the control file.

    def rejoin(self):
        """Make the old primary a standby. Until then the new one confirms no commit."""
        self.standby.tool(
            "pg_rewind", "-D", self.standby.data, "--source-server", self.primary.url(), "-R", "-N"
        )
        self._follow()

    def close(self):
        self.standby.destroy()
        self.primary.destroy()


def fail_over(pair, cluster, task_id):
    """Kill the primary while it holds back the answer to a write that its standby has received.

    Returns the status of that answer, the answer to the same request afterwards, and the seconds
    without commits.
    """
    request = {"mutationId": new_id(), "taskId": task_id, "options": {"command": "true"}}
    headers = {"Authorization": f"Bearer {cluster.token}"}
    held = """
        SELECT pg_current_wal_flush_lsn()::text
        FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE wait_event = 'SyncRep'
            AND relation = 'task_revisions'::regclass AND mode = 'RowExclusiveLock'
    """
    with (
        httpx.Client(headers=headers, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        ask(pair.standby, "SELECT pg_wal_replay_pause()")
        until(lambda: ask(pair.standby, "SELECT pg_get_wal_replay_pause_state()") == "paused")
        first = thread.submit(client.post, cluster.nodes[0].url + tasks.add.path, json=request)
        position = until(lambda: ask(pair.primary, held))
        until(lambda: ask(pair.standby, "SELECT pg_last_wal_receive_lsn() >= %s::pg_lsn", position))
        killed_at = time.monotonic()
        pair.kill_primary()
        status = first.result().status_code
        pair.promote()
        pair.rejoin()
        outage = time.monotonic() - killed_at
        return (
            status,
            client.post(cluster.nodes[1].url + tasks.add.path, json=request).json(),
            outage,
        )
