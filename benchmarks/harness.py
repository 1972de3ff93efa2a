"""What the benchmarks share: a throw-away deployment, and readings of real processes."""

import ctypes
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

QL3 = Path(sys.executable).with_name("ql3")
MIB = 2**20
HOUR_SECONDS = 3600

SETTLING_SECONDS = 6
"""Longer than ql3's longest sleep, so that its periodic work has happened once."""

JOB_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "TZ": "UTC",
    "LANG": os.environ.get("LANG") or "C.UTF-8",
}
"""What ql3 gives a job. A peer's get the same, since these change what `date` costs."""

_RESTING_CPU_PERCENT = 5
_LIBC = ctypes.CDLL(None)


def until(condition, seconds=120, every=0.05):
    """Poll `condition`, and return its first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} is still false after {seconds} s")
        time.sleep(every)
    return result


def daily_at(instant):
    """Return a six-field cron expression that is due each day at this instant's time in UTC."""
    return time.strftime("%S %M %H * * *", time.gmtime(instant))


def launch(command, log, environment=JOB_ENVIRONMENT):
    """Start a scheduler, and return its process once it has printed "ready"."""
    with log.open("ab") as output:
        start = output.tell()
        process = psutil.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )

    def is_ready():
        if process.poll() is not None:
            raise RuntimeError(f"{command} ended: {log.read_text()[-2000:]}")
        return b"ready" in log.read_bytes()[start:]

    until(is_ready, every=0.003)
    return process


def stop(processes):
    """Terminate processes, and wait for them and for their descendants."""
    children = [child for process in processes for child in process.children(recursive=True)]
    for process in processes:
        process.terminate()
    psutil.wait_procs(processes)
    psutil.wait_procs(children, timeout=10)


def wait_for_rest(process):
    """Wait until a process uses next to no CPU."""
    until(lambda: process.cpu_percent(interval=0.3) < _RESTING_CPU_PERCENT, every=0)


def anonymous_mib(processes):
    """Return the resident memory that no file backs, which the kernel cannot simply drop."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total / MIB


def family_mib(process):
    """Return the anonymous memory of a process and all its descendants."""
    return anonymous_mib([process, *process.children(recursive=True)])


def cpu_seconds(pids):
    """Return the CPU time of those of these processes that live, more finely than psutil does."""
    seconds = 0
    clock = ctypes.c_int()
    for pid in pids:
        if _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            with suppress(OSError):
                seconds += time.clock_gettime(clock.value)
    return seconds


def read_stamps(path):
    """Return the instants that jobs appended to a file with `date +%s.%N`."""
    return [float(line) for line in path.read_text().split()]


def describe_spread(samples):
    """Return the range and the number of some samples, as text."""
    return f"{min(samples):,.1f} to {max(samples):,.1f}, n={len(samples)}"


def parse_with_measures(parser, measures):
    """Parse a command line that names some of `measures`, or none to mean all."""
    parser.add_argument(
        "measures",
        nargs="*",
        metavar="MEASURE",
        help=f"any of {', '.join(measures)}; by default all",
    )
    options = parser.parse_args()
    for name in options.measures:
        if name not in measures:
            parser.error(f"there is no measure {name}")
    options.measures = options.measures or list(measures)
    return options


def allow_bytecode():
    """Let the measured programs cache their bytecode, which an installed product has."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Commands:
    """The commands of one installed ql3, aimed at a root inside `folder`."""

    def __init__(self, folder, program=QL3):
        self.folder = Path(folder)
        self.program = program
        self.log = self.folder / "daemon.log"
        self.root = self.folder / "root"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("QL3_")
        }
        self.environment["QL3_ROOT"] = str(self.root)
        self.environment["QL3_LISTEN"] = "127.0.0.1:0"

    def ql3(self, *arguments):
        """Run a command, and return its JSON result."""
        command = [self.program, "--json", *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"ql3 {arguments[0]} failed: {done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def apply(self, tasks, *arguments):
        """Apply a manifest of these Tasks, in UTC."""
        manifest = self.folder / "tasks.json"
        manifest.write_text(json.dumps({"timezone": "UTC", "tasks": tasks}))
        self.ql3("apply", manifest, *arguments)

    def serve(self, *arguments):
        """Start a daemon, and return its process once it is ready."""
        return launch([self.program, "serve", *arguments], self.log, self.environment)


class Served(Commands):
    """What a deployment on SQLite and a cluster share. Each has its own `rows`."""

    @contextmanager
    def serving(self, *arguments):
        """Run a daemon that keeps every Run, unless `arguments` say otherwise."""
        keep_all = () if "--keep-runs" in arguments else ("--keep-runs", "1000000000")
        self._daemon = self.serve(*keep_all, *arguments)
        try:
            yield self._daemon
        finally:
            stop([self._daemon])

    def workers(self):
        """Return the ids of the processes that serve it."""
        return [self._daemon.pid, *(child.pid for child in self._daemon.children())]

    def run(self, *arguments):
        """Run a command as a person would, and drop its output."""
        command = [self.program, *self.client_flags(), *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        # `status` exits with 1 when something needs a person.
        if done.returncode and done.stderr:
            raise RuntimeError(f"ql3 {arguments[0]} failed: {done.stderr}")

    def client_flags(self):
        """Return the flags that aim a command at it, beyond its environment."""
        return []

    def value(self, sql, **parameters):
        """Return the single value of a query."""
        [(value,)] = self.rows(sql, **parameters)
        return value


class Deployment(Served):
    """A deployment on SQLite, which is created unless `folder` already holds one."""

    def __init__(self, folder, *settings, program=QL3):
        super().__init__(folder, program)
        self.ql3("init", *settings)

    def owner_token(self):
        """Return a token that may change Tasks."""
        name = f"bench-{time.time_ns()}"
        return self.ql3("token", "add", name, "--role", "owner", "--manage")["token"]

    def sign_in_link(self):
        """Return a new link for the owner."""
        return self.ql3("login")["url"]

    def connect(self):
        """Open the database."""
        return sqlite3.connect(self.root / "ql3.sqlite", timeout=30)

    def rows(self, sql, **parameters):
        """Return the rows of a query, as tuples.

        No connection stays open: it would spare a killed daemon's successor the WAL's recovery.
        """
        with closing(self.connect()) as connection:
            return connection.execute(sql, parameters).fetchall()
