"""A real supervisor under any account, decoys for its jobs, and `intruder.py` to try them."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import msgspec
import pytest

import ql3
from ql3.runner import logs, receipts
from ql3.runner.process_settings import ProcessSettings
from ql3.runner.sandbox import landlock
from ql3.runner.sandbox.confinement import Confinement
from ql3.runner.supervisor.protocol import Identity, Launch, decode_reply

needs_landlock = pytest.mark.skipif(not landlock.abi(), reason="this kernel has no Landlock")

INTRUDER = Path(__file__).with_name("intruder.py").read_text()
"""The stand-in's source, for `python -c` or to be saved as a script."""

_START_SUPERVISOR = """
import runpy, sys
from ql3.runner.sandbox import system_paths

system_paths._CONFIGURATION += (sys.argv[1],)
system_paths.SHARED_MEMORY = sys.argv[2]
runpy.run_module("ql3.runner.supervisor", run_name="__main__")
"""
_LOG_LIMIT = 1 << 20
_PACKAGES_OF_SUPERVISOR = ("runner", "deployment", "model")


def nobody():
    """Return the ids of the account `nobody`."""
    entry = pwd.getpwnam("nobody")
    return Identity(uid=entry.pw_uid, gid=entry.pw_gid, groups=[])


def as_account(identity):
    """Return the options of `subprocess` that run a program under some ids, or under ours."""
    if identity is None:
        return {}
    return {"user": identity.uid, "group": identity.gid, "extra_groups": identity.groups}


@cache
def common_python():
    """Return a Python that the tests' accounts can all run. Ours may lie in root's home."""
    if os.geteuid() != 0:
        return os.path.realpath(sys.executable)
    check = "import ctypes, sys; sys.exit(sys.version_info < (3, 11))"
    for program in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([program, "-Ic", check], check=True, **as_account(nobody()))
            return program
    pytest.skip("`nobody` can run no Python 3.11 here")


class Yard:
    """A supervisor, and a folder with all that its jobs should and should not reach.

    `etc` counts as one of the system's configuration folders, and `shm` stands for /dev/shm.
    The supervisor runs as `daemon` and its jobs as `job_user`; None means no change of account.
    """

    def __init__(self, library, *, daemon=None, job_user=None):
        self._cleanup = ExitStack()
        # Only our account can enter pytest's folders.
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ql3-yard-"))
        self.folder = Path(folder).resolve()
        self.folder.chmod(0o755)
        self._daemon = daemon
        self._job_user = job_user
        self.account = job_user or daemon
        self.own = self.make_folder("own")
        self.etc = self.make_folder("etc")
        self.shm = self.make_folder("shm")
        self.programs = self.make_folder("programs")
        self.tmp = self.make_folder("tmp")
        self._spool = self.make_folder("spool")
        self._last_run_id = 0
        self.supervisor = self._cleanup.enter_context(
            subprocess.Popen(
                [common_python(), "-c", _START_SUPERVISOR, self.etc, self.shm],
                cwd=self.folder,
                env={"PYTHONPATH": library},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                **as_account(daemon),
            )
        )

    def make_folder(self, name):
        """Make a folder that the jobs' account owns, and those above it."""
        path = self.folder / name
        if not path.exists():
            self.make_folder(path.parent)
            path.mkdir()
            path.chmod(0o755)
            self._give(path, self.account)
        return path

    def make_file(self, name, mode=0o600):
        """Make a file that the jobs' account owns, and return its path as text."""
        path = self.folder / name
        self.make_folder(path.parent)
        path.write_text("decoy\n")
        path.chmod(mode)
        self._give(path, self.account)
        return str(path)

    def _give(self, path, identity):
        if identity:
            os.chown(path, identity.uid, identity.gid)

    def make_process(self):
        """Start a process of the jobs' account that ignores SIGUSR1, and return its pid.

        Its descriptor 3 is a decoy file.
        """
        held = self.make_file("held")
        process = subprocess.Popen(
            ["sh", "-c", f"trap '' USR1; exec 3< {held}; echo ready; read line"],
            cwd=self.folder,
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **as_account(self.account),
        )
        self._cleanup.enter_context(process)
        process.stdout.readline()
        return process.pid

    def make_socket(self, name):
        """Listen on a path in the yard, or an abstract `@name`. Return the address for a job."""
        server = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        if name.startswith("@"):
            address = f"{name}-{self.folder.name}"
            server.bind("\0" + address.removeprefix("@"))
        else:
            address = str(self.folder / name)
            server.bind(address)
            self._give(address, self.account)
        server.listen()
        return address

    def make_server(self):
        """Listen on the loopback, and return the port."""
        server = self._cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        _, port = server.getsockname()
        return port

    def confinement(self, *, abi=None, private=(), read=(), write=()):
        """Return the Confinement of a job that writes `own`."""
        installation = os.path.dirname(os.path.dirname(common_python()))
        return Confinement(
            abi=abi or landlock.abi(),
            programs=[installation, str(self.programs)],
            private=[str(path) for path in private],
            read=[str(path) for path in read],
            write=[str(path) for path in (self.own, *write)],
            temporary=str(self.tmp / os.urandom(8).hex()),
        )

    def run(self, argv, confinement, **changes):
        """Run a job in `own` to its end, and return its Ending and its output."""
        self._last_run_id += 1
        attempt = (self._last_run_id, 1)
        receipt = receipts.path_of(str(self.make_folder("spool/receipts")), *attempt)
        receipts.create(receipt)
        self._give(receipt, self._daemon)
        log = self._spool / f"{self._last_run_id}.log"
        environment = {"PATH": os.defpath}
        if confinement:
            environment["TMPDIR"] = confinement.temporary
        launch = Launch(
            attempt=attempt,
            receipt_path=receipt,
            log_path=str(log),
            log_limit=_LOG_LIMIT,
            argv=argv,
            environment=environment,
            secrets=[],
            folder=str(self.own),
            identity=self._job_user,
            agent=None,
            not_before_ms=None,
            process=ProcessSettings(timeout_ms=30_000),
            kill_grace_ms=100,
            confinement=confinement,
        )
        self.supervisor.stdin.write(msgspec.json.encode(launch._asdict() | changes) + b"\n")
        self.supervisor.stdin.flush()
        while attempt not in decode_reply(self.supervisor.stdout.readline()).released:
            pass
        piece, _ = logs.read(str(log), 0, _LOG_LIMIT)
        return receipts.read_path(receipt).ending, piece.data.decode()

    def intrude(self, attempts, confinement, **changes):
        """Have the stand-in make some attempts, and return "ok" or an error's name for each."""
        argv = [common_python(), "-ISc", INTRUDER, json.dumps(attempts, default=str)]
        ending, output = self.run(argv, confinement, **changes)
        assert ending.state == "succeeded", (ending, output)
        return json.loads(output)

    def close(self):
        """End the supervisor and the decoys, and remove the folder."""
        self._cleanup.close()


@pytest.fixture(name="library", scope="session")
def library_fixture():
    """Yield a folder from which any account can import the supervisor, which needs no library."""
    source = Path(ql3.__file__).parent
    with tempfile.TemporaryDirectory(prefix="ql3-library-") as folder:
        copy = Path(folder, "ql3")
        for package in _PACKAGES_OF_SUPERVISOR:
            shutil.copytree(source / package, copy / package)
        shutil.copy(source / "__init__.py", copy)
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o755)
        yield folder


@pytest.fixture(name="yard", params=["same account", "job_user", "daemon as nobody"])
def yard_fixture(request, library):
    """Yield a Yard for each way in which accounts are arranged. The first needs no root."""
    if request.param != "same account" and os.geteuid() != 0:
        pytest.skip("only root can switch users")
    yard = Yard(
        library,
        daemon=nobody() if request.param == "daemon as nobody" else None,
        job_user=nobody() if request.param == "job_user" else None,
    )
    yield yard
    yard.close()


one_account = pytest.mark.parametrize("yard", ["same account"], indirect=True)
"""For what does not depend on accounts."""
