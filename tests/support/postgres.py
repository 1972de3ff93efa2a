"""A throw-away PostgreSQL server on loopback."""

import glob
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def binaries():
    """Return the folder of a PostgreSQL server's programs, or None.

    It is the one that POSTGRES_BIN names, or else the newest that is installed.
    """
    if chosen := os.environ.get("POSTGRES_BIN"):
        return Path(chosen).resolve()
    initdb = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))
    return Path(initdb).resolve().parent if initdb else None


def name_of(url):
    return url.rpartition("/")[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """A server in a temporary folder, on a port of its own."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ql3-postgres-"))
        self.data = self.folder / "data"
        self.port = free_port()
        self._databases = 0
        self._settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "''",
        }
        # PostgreSQL refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if self._account:
            os.chown(self.folder, self._account.pw_uid, self._account.pw_gid)

    def tool(self, name, *arguments):
        account = self._account
        switch = (
            {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
        )
        command = [binaries() / name, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **switch)
        assert done.returncode == 0, done.stderr

    def create(self):
        # A collation that is not byte order shows any query that relies on the server's default.
        locale = "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en"
        self.tool(
            "initdb",
            "-D",
            self.data,
            "-U",
            "ql3",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            *locale,
        )
        return self

    def start(self, **settings):
        """Start the server. Settings last through later starts."""
        self._settings |= settings
        options = " ".join(f"-c {name}={value}" for name, value in self._settings.items())
        self.tool(
            "pg_ctl", "start", "-w", "-D", self.data, "-l", self.folder / "log", "-o", options
        )
        return self

    def stop(self, mode="immediate"):
        self.tool("pg_ctl", "stop", "-w", "-D", self.data, "-m", mode)

    def destroy(self):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://ql3@127.0.0.1:{self.port}/{database}"

    def drop(self, url):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name_of(url)} WITH (FORCE)")

    def new_database(self, template="template1"):
        self._databases += 1
        name = f"test{self._databases}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self.url(name)
