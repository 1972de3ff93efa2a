"""ql3 and the bare loop as contenders: two of those that peers.py compares.

A contender is made for an empty folder, and has those of these that its measures need:

name                       its name in the results
lead_seconds               about how long it needs to load 10,000 schedules and start
load(count, cron, line)    store that many schedules, of six cron fields in UTC, for a shell line
load_backfill(count, line) prepare to run a shell line for that many past due times, one at a time
load_chain(count, line)    prepare that many steps, each of which follows the one before it
start(admit_only)          start it, yielding each of its processes; after the last it is ready
set_off()                  begin the backfill or the chain
has_admitted(due)          tell whether it has durably dealt with all that was due at that second
create(count)              store that many schedules through its own interface; return the seconds

ql3 is reached only through its commands, and through SQL that works on every release's schema.
So another installed release can be a contender too.
"""

import sys
import time
from pathlib import Path

import postgres_server
import spawn_loop
from harness import JOB_ENVIRONMENT, QL3, Commands, Deployment, launch

SLOTS = 16
"""How many jobs each contender may run at once."""

_PAST_MINUTE = 1_700_000_040
"""A whole minute, in seconds since 1970."""


class NotInstalled(Exception):
    """A contender is left out, which is no failure of the run."""


def past_minutes(count):
    """Return the first and the last of so many whole minutes in the past, as text."""
    ends = [_PAST_MINUTE - 60 * (count - 1), _PAST_MINUTE]
    return [time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end)) for end in ends]


def varied_cron(number):
    """Return one of 1,440 different daily schedules."""
    return f"{number % 60} {number // 60 % 24} * * *"


def read_value(connection, sql):
    """Return the single value of a query on SQLite."""
    [(value,)] = connection.execute(sql)
    return value


def peer_command(script, *arguments, admit_only=False):
    """Return the command that runs one of this folder's scripts."""
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    if admit_only:
        command.append("--admit-only")
    return command


def beside(kind, program):
    """Return a contender that is like `kind`, but runs another installed ql3."""
    attributes = {
        "name": kind.name.replace("ql3", "other ql3"),
        "program": program,
        "__doc__": f"The one at {program}.",
    }
    return type(kind.__name__, (kind,), attributes)


def _identical_tasks(count, cron, line):
    return {f"job-{number}": {"command": line, "cron": cron} for number in range(count)}


class BareLoop:
    """The limit: only sleeps, spawns and waits, and keeps no record."""

    name = "Bare loop"

    def __init__(self, folder):
        self._log = folder / "log"
        self._command = None

    def load(self, count, cron, line):
        """Take a schedule only by its seconds, which are `N` or `*/N`."""
        self._command = peer_command("spawn_loop.py", count, cron.split()[0], SLOTS, line)

    def load_backfill(self, count, line):
        self._count = count
        self._line = line

    load_chain = load_backfill

    def start(self, admit_only):
        if self._command:
            yield launch(self._command, self._log)

    def set_off(self):
        spawn_loop.run_jobs(self._line, JOB_ENVIRONMENT, count=self._count, slots=1)


class Ql3:
    """Checks the fence and both digests, and commits a Run with the cursor's advance.

    Each job gets an Attempt.
    """

    name = "ql3"
    lead_seconds = 4
    program = QL3

    def __init__(self, folder):
        self._deployment = Deployment(folder, program=self.program)
        self._reader = self._deployment.connect()

    def load(self, count, cron, line):
        self._count = count
        self._deployment.apply(_identical_tasks(count, cron, line))

    def load_backfill(self, count, line):
        self.load(1, "* * * * *", line)
        self._deployment.ql3("trigger", "disable", "job-0")
        first, last = past_minutes(count)
        self._setting_off = [
            "backfill",
            "start",
            "job-0",
            "--from",
            first,
            "--to",
            last,
            "--all",
            "--yes",
        ]

    def load_chain(self, count, line):
        tasks = {"job-0": {"command": line}}
        for number in range(1, count):
            tasks[f"job-{number}"] = {"command": line, "after": f"job-{number - 1}"}
        self._deployment.apply(tasks)
        self._setting_off = ["task", "run", "job-0"]

    def set_off(self):
        self._deployment.ql3(*self._setting_off)

    def create(self, count):
        """Time the whole command, from reading the file to committing revisions and audit rows."""
        tasks = {
            f"job-{number}": {"command": f"true {number}", "cron": varied_cron(number)}
            for number in range(count)
        }
        started = time.perf_counter()
        self._deployment.apply(tasks)
        return time.perf_counter() - started

    def start(self, admit_only):
        # A daemon always runs what it admits. With one slot, the first job holds back the others.
        slots = 1 if admit_only else SLOTS
        yield self._deployment.serve("--concurrency", str(slots))

    def has_admitted(self, due):
        return read_value(self._reader, "SELECT max(run_id) FROM runs") == self._count


class OneNode:
    """Admits on PostgreSQL as ql3 does on SQLite."""

    name = "ql3, 1 node"
    lead_seconds = 8
    program = QL3
    nodes = 1

    def __init__(self, folder):
        self._database = postgres_server.Database()
        self._commands = Commands(folder, self.program)
        self._commands.environment["QL3_DATABASE_URL"] = self._database.url
        self._commands.environment["QL3_CLUSTER_KEY_FILE"] = str(folder / "key")
        self._token = self._commands.ql3("cluster", "init")["token"]

    def load(self, count, cron, line):
        """Keep the Tasks for `start`, since a cluster is changed only through a running node."""
        self._tasks = _identical_tasks(count, cron, line)

    def start(self, admit_only):
        addresses = [postgres_server.free_address() for _ in range(self.nodes)]
        for number, address in enumerate(addresses):
            # A node always runs what it admits. With one slot, its first job holds back the others.
            yield self._commands.serve(
                "--concurrency=1", f"--node-name=node-{number}", f"--listen={address}"
            )
        self._commands.apply(
            self._tasks, f"--server=http://{addresses[0]}", f"--token={self._token}"
        )

    def has_admitted(self, due):
        # The cursors are cheap to poll, and the Runs are the proof.
        earliest_ms = self._database.value(
            "SELECT min(next_at_ms) FROM triggers WHERE state = 'active'"
        )
        if earliest_ms <= due * 1000:
            return False
        return self._database.value("SELECT count(*) FROM runs") == len(self._tasks)


class TwoNodes(OneNode):
    """Shares the due Triggers between two nodes."""

    name = "ql3, 2 nodes"
    nodes = 2


class ThreeNodes(OneNode):
    """Shares the due Triggers among three nodes."""

    name = "ql3, 3 nodes"
    nodes = 3
