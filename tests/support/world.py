"""A deployment in this process, on either database, with a clock that only the test moves."""

from datetime import datetime

from ql3.daemon.scheduler import Scheduler
from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.access.credentials import Assurance
from ql3.model.fields import MAX_INTEGER
from ql3.model.runs.run import Skip
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.operations.access import people
from ql3.operations.deployment import bootstrap
from ql3.operations.runs import run_lists
from ql3.operations.service import Service
from ql3.operations.tasks import tasks
from ql3.store import credential_records, nodes, schema
from ql3.store.database import columns
from ql3.store.dialects.postgres import Postgres
from ql3.store.dialects.sqlite import Sqlite


def at(text):
    """An ISO time with an offset, in milliseconds."""
    return int(datetime.fromisoformat(text).timestamp() * 1000)


START = at("2027-01-04T12:00:00Z")


class World:
    def __init__(self, root, url=None, content=b""):
        """The database at `url`, or else the file with `content`, is empty or has the schema."""
        self.url = url
        self.now_ms = START
        self.deployment = Deployment(Settings(root=str(root)))
        self.deployment.make_folders()
        private.write(self.deployment.database, content)
        self._connections = []
        self.db = self.connect()
        with self.db.transaction():
            if not schema.version(self.db):
                schema.create(self.db)
            bootstrap.populate(self.db, self.deployment)
            bootstrap.issue_console_credential(self.db, self.deployment)
        self.service = Service(self.db, self.deployment)
        self.node = nodes.Node(self.deployment.node_name, "first boot", "", 16, self.now_ms)

    def connect(self, lock_timeout_ms=10_000):
        """Another connection, as another process would have."""
        if self.url:
            db = Postgres(self.url, lambda: self.now_ms, lock_timeout_ms)
        else:
            db = Sqlite(
                self.deployment.database, self.deployment.wake, lambda: self.now_ms, lock_timeout_ms
            )
        self._connections.append(db)
        return db

    def close(self):
        for db in self._connections:
            db.close()

    def call(self, operation, token=None, **fields):
        """As the owner at the console, or with a token."""
        return self.service.call(token, operation, operation.request_type(**fields))

    def add(self, task_id, cron=None, **options):
        if cron:
            options = {"cron": [cron], "timezone": "UTC"} | options
        return self.call(
            tasks.add, task_id=task_id, options=TaskOptions(**{"command": "true"} | options)
        )

    def edit(self, task_id, repin=None, **options):
        return self.call(tasks.edit, task_id=task_id, repin=repin, options=TaskOptions(**options))

    def sign_in(self, user_id, role, assurance=Assurance.STRONG):
        """A user with this role in the default Project, and the token of a sign-in of theirs."""
        self.call(people.set_role, user_id=user_id, role=role)
        facts = {
            "created_at_ms": self.now_ms,
            "expires_at_ms": MAX_INTEGER,
            "assurance": int(assurance),
        }
        return credential_records.issue(
            self.db, self.service.keyring, kind="session", name="test", user_id=user_id, **facts
        )[1].text()

    def scheduler(self, db=None, schemas=None):
        return Scheduler(
            db or self.db, schemas or Schemas(), self.node, self.deployment.settings.misfire_grace
        )

    def tick(self, ms=0):
        """Move the clock, and admit all that is due."""
        self.now_ms += ms
        scheduler = self.scheduler()
        while scheduler.step():
            pass

    def runs(self, task_id=None):
        """Oldest first."""
        return self.call(run_lists.list_runs, task_id=task_id, limit=256).items[::-1]

    def skips(self):
        return self.db.records(
            Skip, f"SELECT {columns(Skip)} FROM skips ORDER BY trigger_id, first_ms"
        )

    def tamper(self, table, change, **parameters):
        """Alter rows that refuse it, as a bad disk or a careless hand would."""
        guard = f"{table}_immutable ON {table}" if self.url else f"{table}_no_update"
        self.db.execute(f"DROP TRIGGER IF EXISTS {guard}")
        assert self.db.execute(f"UPDATE {table} SET {change}", **parameters)
