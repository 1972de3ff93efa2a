"""Other schedulers as contenders on PostgreSQL. contenders.py lists their methods.

Each gets a new database, and is spared running the jobs.
"""

from contenders import peer_command
from harness import launch, until, wait_for_rest
from postgres_server import Database
from sqlite_peers import APSchedulerBase, create_dbos_schedules


class APScheduler(APSchedulerBase):
    """Commits each job's next time, one at a time. It records no run.

    Only one process may use the store.
    """

    def __init__(self, folder):
        self._database = Database()
        super().__init__(folder, self._database.url.replace("postgresql:", "postgresql+psycopg:"))

    def has_admitted(self, due):
        return self._database.value("SELECT min(next_run_time) FROM apscheduler_jobs") > due


class Dbos:
    """Commits a workflow, its input and the schedule's last firing, 1,000 at a time.

    Only its leader fires.
    """

    name = "DBOS"
    lead_seconds = 10

    def __init__(self, folder):
        self._log = folder / "log"
        self._database = Database()

    def load(self, count, cron, line):
        """Have DBOS write one schedule, and copy it, since creation is not measured."""
        self._count = count
        create_dbos_schedules(self._database.url, [cron])
        self._database.execute(
            """
            INSERT INTO dbos.workflow_schedules
            SELECT copy.*
            FROM dbos.workflow_schedules original,
                generate_series(2, %(count)s) number,
                jsonb_populate_record(original, jsonb_build_object(
                    'schedule_id', number, 'schedule_name', 'copy-' || number)) copy
            """,
            count=count,
        )

    def start(self, admit_only):
        process = launch(peer_command("dbos_peer.py", self._database.url), self._log)
        yield process
        wait_for_rest(process)

    def has_admitted(self, due):
        return self._database.value(
            "SELECT EXISTS (SELECT 1 FROM dbos.workflow_status OFFSET %(others)s)",
            others=self._count - 1,
        )


class PgQueuer:
    """Marks all due schedules as picked and sets their next times, in one statement.

    It records no run. It looks a second after the due time, which no setting changes. The write
    that ends each job is not counted.
    """

    name = "PgQueuer"
    lead_seconds = 10

    def __init__(self, folder):
        self._log = folder / "log"
        self._database = Database()

    def load(self, count, cron, line):
        self._command = peer_command("pgqueuer_peer.py", self._database.url, count, cron)

    def start(self, admit_only):
        process = launch(self._command, self._log)
        yield process
        until(lambda: self._database.value("SELECT EXISTS (SELECT 1 FROM pgqueuer_schedules)"))
        # It stores times that are late by as long as it took to compute them all.
        self._database.execute(
            """
            UPDATE pgqueuer_schedules
            SET next_run = (SELECT min(next_run) FROM pgqueuer_schedules)
            """
        )
        wait_for_rest(process)

    def has_admitted(self, due):
        return not self._database.value(
            "SELECT EXISTS (SELECT 1 FROM pgqueuer_schedules WHERE status = 'queued')"
        )


PEERS = [APScheduler, Dbos, PgQueuer]
