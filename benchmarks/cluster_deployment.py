"""A cluster of one node on PostgreSQL, with the methods of the harness's `Deployment`."""

import json
import re

import psycopg
from harness import QL3, Served
from postgres_server import free_address


class Cluster(Served):
    """A cluster in the database at `url`. Its commands work only while it is serving."""

    def __init__(self, folder, url, program=QL3):
        super().__init__(folder, program)
        self.folder.mkdir(exist_ok=True)
        self._url = url
        self._address = free_address()
        self._access = self.folder / "access.json"
        self.environment |= {
            "QL3_DATABASE_URL": url,
            "QL3_CLUSTER_KEY_FILE": str(self.folder / "key"),
            "QL3_LISTEN": self._address,
        }

    def adopt(self, deployment, flags=("--node", "any")):
        """Create it as a copy of a stopped deployment, which can still be served afterwards."""
        moved = self._on_database("adopt", deployment.root, *flags)
        self._access.write_text(json.dumps(moved["entry"]))
        (deployment.root / "moved-to-cluster").unlink()
        self.vacuum()

    def vacuum(self):
        """Do now what autovacuum would otherwise do during a measurement."""
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")

    def ql3(self, *arguments):
        """Run a command through the node, and return its JSON result."""
        return super().ql3(*self.client_flags(), *arguments)

    def client_flags(self):
        """Return the flags that aim a command at the node."""
        return [f"--server=http://{self._address}", f"--token={self.owner_token()}"]

    def owner_token(self):
        """Return a token that may change Tasks."""
        return json.loads(self._access.read_text())["token"]

    def sign_in_link(self):
        """Return a new link for the owner."""
        return self._on_database("recover")["link"]

    def workers(self):
        """Return the ids of the node's processes, and of their backends on this machine."""
        backends = self.rows("SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'ql3%%'")
        return super().workers() + [pid for (pid,) in backends]

    def rows(self, sql, **parameters):
        """Return the rows of a query, as tuples."""
        with psycopg.connect(self._url) as connection:
            return connection.execute(re.sub(r"\$(\w+)", r"%(\1)s", sql), parameters).fetchall()

    def _on_database(self, *arguments):
        """Run one of the `cluster` commands that need no node."""
        return super().ql3("cluster", *arguments)
