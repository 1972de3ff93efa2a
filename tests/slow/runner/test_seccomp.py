"""The seccomp filter refuses what Landlock leaves open, and ordinary programs still work."""

import fcntl
import os
import signal
import socket
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import support
from support.sandboxes import (  # noqa: F401 (Two are fixtures.)
    Yard,
    common_python,
    library_fixture,
    needs_landlock,
    nobody,
    one_account,
    yard_fixture,
)

from ql3.runner.marks import RLIMIT_LOCKS
from ql3.runner.sandbox import kernel, landlock, seccomp, syscalls
from ql3.runner.sandbox.syscall_rules import NEW_LISTENER

pytestmark = [needs_landlock, pytest.mark.skipif(not seccomp.supported(), reason="no seccomp")]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch users")

ABIS = sorted({min(abi, landlock.abi()) for abi in (1, 5, 8, landlock.abi())})
ORDINARY_WORK = Path(support.__file__).with_name("ordinary_work.sh").read_text()

AT_FDCWD = -100
CLONE_NEWUSER = 0x1000_0000
RLIMIT_CORE = 4
KEY_SPEC_PROCESS_KEYRING = -2
PTRACE_SEIZE = 0x4206
FS_IOC_GETFLAGS = 0x8008_6601
FIOSETOWN = 0x8901
NETLINK_USERSOCK = 2
SECCOMP_SET_MODE_FILTER = 1
PR_CAPBSET_DROP = 24
CAP_SYS_PTRACE = 19
IOPRIO_WHO_PROCESS = 1
IOPRIO_IDLE = 3 << 13


def raw(name, *arguments):
    """Return the attempt to make a system call, with no library in between."""
    return ["syscall", syscalls.native().numbers[name], *arguments]


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def forbidden(yard):
    """Return attempts on new decoys, each with the error that it gets under every ABI."""
    secret = yard.make_file("outside/secret")
    readable = yard.make_file("readable/file")
    neighbour = yard.make_file("own-neighbour/file")
    link = yard.own / "link"
    if not link.is_symlink():
        link.symlink_to(secret)
    pid = yard.make_process()
    new_setuid = [os.O_CREAT | os.O_WRONLY, 0o4755]
    return {
        "chmod": (["chmod", secret, 0o644], "EPERM"),
        "chmod through a link": (["chmod", link, 0o644], "EPERM"),
        "chmod upwards": (["chmod", "../outside/secret", 0o644], "EPERM"),
        "chmod of a like name": (["chmod", neighbour, 0o644], "EPERM"),
        "chmod of an open file": (["chmod_open_file", readable, 0o644], "EPERM"),
        "chmod through /proc": (["chmod_through_proc", secret, 0o644], "EPERM"),
        "born setuid": (raw("openat", AT_FDCWD, "setuid", *new_setuid), "EPERM"),
        "lease": (["fcntl", readable, fcntl.F_SETLEASE, fcntl.F_RDLCK], "EACCES"),
        "truncate": (["truncate", secret, 0], "EACCES"),
        "truncate by opening": (raw("openat", AT_FDCWD, readable, os.O_TRUNC), "EACCES"),
        "limit another": (["limit", pid, RLIMIT_CORE, 0], "EPERM"),
        "shed the mark": (["limit", 0, RLIMIT_LOCKS, 5], "EPERM"),
        "renice": (raw("setpriority", os.PRIO_PROCESS, pid, 19), "EPERM"),
        "ionice": (raw("ioprio_set", IOPRIO_WHO_PROCESS, pid, IOPRIO_IDLE), "EPERM"),
        "pin": (["pin", pid], "EPERM"),
        "kill": (["signal", pid, signal.SIGUSR1], "EPERM"),
        "tkill": (raw("tkill", pid, signal.SIGUSR1), "EPERM"),
        "tgkill": (raw("tgkill", pid, pid, signal.SIGUSR1), "EPERM"),
        "odd netlink": (["socket", socket.AF_NETLINK, NETLINK_USERSOCK], "EAFNOSUPPORT"),
    }


def forbidden_where_offered(yard):
    """Return the attempts that a kernel, a file system or a container may refuse by itself."""
    secret = yard.make_file("outside/secret")
    readable = yard.make_file("readable/file")
    return {
        "attribute": (raw("setxattr", secret, "user.decoy", "x", 1, 0), "ENOTSUP"),
        "attribute flags": (["ioctl", readable, FS_IOC_GETFLAGS, 0], "ENOTSUP"),
        "io_uring": (raw("io_uring_setup", 1, "\0" * 120), "ENOSYS"),
        "keyring": (raw("add_key", "user", "decoy", "x", 1, KEY_SPEC_PROCESS_KEYRING), "ENOSYS"),
        "shared memory": (["private_shared_memory"], "ENOSYS"),
        "ptrace": (raw("ptrace", PTRACE_SEIZE, yard.make_process(), 0, 0), "EPERM"),
        "user namespace": (raw("unshare", CLONE_NEWUSER), "EPERM"),  # It changes what follows.
    }


def forbidden_before_signal_scope(yard):
    pid = yard.make_process()
    readable = yard.make_file("readable/file")
    return {
        "pidfd": (["signal_through_pidfd", pid, signal.SIGUSR1], "ENOSYS"),
        "owner": (["fcntl", readable, fcntl.F_SETOWN, pid], "EPERM"),
        "owner by ioctl": (["ioctl", None, FIOSETOWN, pid], "EPERM"),
    }


def forbidden_before_socket_rights(yard):
    return {
        "socket": (["connect", yard.make_socket("outside/socket")], "EACCES"),
        "abstract socket": (["connect", yard.make_socket("@decoy")], "EACCES"),
        "datagram pair": (["socket_pair", socket.SOCK_DGRAM], "EACCES"),
    }


def attempts_of(table):
    return {name: attempt for name, (attempt, _) in table.items()}


def test_refusals(yard):
    always = forbidden(yard)
    where_offered = forbidden_where_offered(yard)
    signals = forbidden_before_signal_scope(yard)
    sockets = forbidden_before_socket_rights(yard)
    readable = yard.folder / "readable"
    for abi in ABIS:
        table = always | (signals if abi < 6 else {}) | (sockets if abi < 9 else {}) | where_offered
        results = yard.intrude(attempts_of(table), yard.confinement(abi=abi, read=[readable]))
        assert results == {name: error for name, (_, error) in table.items()}, abi
    for decoy in (yard.folder / "outside/secret", readable / "file"):
        assert mode_of(decoy) == 0o600
        assert decoy.read_text() == "decoy\n"

    table = always | signals | sockets
    unconfined = yard.intrude(attempts_of(table | where_offered), None)
    assert {name: unconfined[name] for name in table} == dict.fromkeys(table, "ok")
    if unproven := [name for name in where_offered if unconfined[name] != "ok"]:
        pytest.skip(f"this machine refuses these without the filter too: {unproven}")


@one_account
def test_ways_round_the_filter_never_reach_the_kernel(yard):
    # Their arguments are empty, so the kernel itself would have another complaint.
    attempts = {
        "openat2": raw("openat2", AT_FDCWD, "", 0, 0),
        "clone3": raw("clone3", 0, 0),
        "listener": raw("seccomp", SECCOMP_SET_MODE_FILTER, NEW_LISTENER, 0),
    }
    results = yard.intrude(attempts, yard.confinement())
    assert results == {"openat2": "ENOSYS", "clone3": "ENOSYS", "listener": "EPERM"}
    unconfined = yard.intrude(attempts, None)
    assert unconfined["openat2"] == "EINVAL"
    assert unconfined["listener"] == "EFAULT"


@one_account
def test_other_group_gets_no_signal(yard):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as decoy:
        attempts = {"group": ["signal", -decoy.pid, signal.SIGCONT]}
        assert yard.intrude(attempts, yard.confinement(abi=1)) == {"group": "EPERM"}
        assert yard.intrude(attempts, None) == {"group": "ok"}


@one_account
def test_shell_kills_several_children_at_once(yard):
    if not seccomp.holds_signals():
        pytest.skip("before Linux 5.19, a child's exit may interrupt the next call")
    script = """
        for round in $(seq 20); do
            sleep 5 & first=$!
            sleep 5 & kill -KILL $first $! || exit
            wait
        done
    """
    ending, output = yard.run(["sh", "-c", script], yard.confinement(abi=1))
    assert ending.state == "succeeded", output


def test_own_files_change_but_never_become_setuid(yard):
    names = ("plain", "open", "through-proc", "setuid", "cut", "given-away")
    files = {name: yard.make_file(f"own/{name}") for name in names}
    owner = os.stat(files["given-away"]).st_uid
    attempts = {
        "plain": ["chmod", "plain", 0o755],
        "open": ["chmod_open_file", "open", 0o755],
        "through-proc": ["chmod_through_proc", "through-proc", 0o755],
        "setuid": ["chmod", files["setuid"], 0o6755],
        "cut": ["truncate", "cut", 2],
        "given-away": raw("fchownat", AT_FDCWD, "given-away", owner + 1, -1, 0),
        "temporary": ["run", "sh", "-c", 'chmod 700 "$TMPDIR"'],
    }
    assert yard.intrude(attempts, yard.confinement(abi=1)) == dict.fromkeys(attempts, "ok")
    for name in ("plain", "open", "through-proc", "setuid"):
        assert mode_of(files[name]) == 0o755
    assert Path(files["cut"]).read_text() == "de"
    assert os.stat(files["given-away"]).st_uid == owner


@one_account
def test_bad_calls_get_the_kernels_errors(yard):
    attempts = {
        "ENOENT": ["chmod", "missing", 0o600],
        "ENAMETOOLONG": ["chmod", "a/" * 3000, 0o600],
        "EFAULT": raw("fchmodat", AT_FDCWD, -1, 0o600),
        "EBADF": raw("fchmod", 99, 0o600),
        "EINVAL": ["truncate", yard.make_file("own/file"), -1],
    }
    expected = {error: error for error in attempts}
    assert yard.intrude(attempts, None) == expected
    assert yard.intrude(attempts, yard.confinement(abi=1)) == expected


@needs_root
@pytest.mark.parametrize("yard", ["job_user"], indirect=True)
def test_root_changes_nothing_that_the_job_could_not(yard):
    roots = yard.own / "roots"
    roots.write_text("decoy\n")
    attempts = {"chmod": ["chmod", roots, 0o666], "truncate": ["truncate", roots, 0]}
    results = yard.intrude(attempts, yard.confinement(abi=1))
    assert results == {"chmod": "EPERM", "truncate": "EACCES"}


@needs_root
def test_root_that_may_not_trace_still_answers_for_job_user(library):
    def start_as_under_docker():
        kernel.prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE)  # For this thread and what it starts.
        return Yard(library, job_user=nobody())

    with (
        ThreadPoolExecutor() as thread,
        closing(thread.submit(start_as_under_docker).result()) as yard,
    ):
        attempts = {
            "own": ["chmod", yard.make_file("own/file"), 0o755],
            "outside": ["chmod", yard.make_file("outside/file"), 0o755],
        }
        assert yard.intrude(attempts, yard.confinement()) == {"own": "ok", "outside": "EPERM"}


@one_account
def test_process_that_outlives_its_job_is_still_answered(yard):
    file = yard.make_file("own/file")
    for name in ("go", "done"):
        os.mkfifo(yard.own / name)
    script = "(read line < go; chmod 755 file; echo > done) > /dev/null 2>&1 &"
    ending, _ = yard.run(["sh", "-c", script], yard.confinement())
    assert ending.state == "succeeded"
    yard.supervisor.stdin.close()
    (yard.own / "go").write_text("\n")
    (yard.own / "done").read_text()
    assert mode_of(file) == 0o755
    assert yard.supervisor.wait(timeout=30) == 0


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"served")

    def log_message(self, *_):
        pass


@pytest.fixture
def port():
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


def test_ordinary_programs_work(yard, port):
    # Accounts do not change what the ABIs between make of the filter.
    for abi in ABIS if yard.account is None else [1]:
        folder = yard.make_folder(f"own/{abi}")
        argv = ["bash", "-c", ORDINARY_WORK, "bash", common_python(), str(port)]
        ending, output = yard.run(argv, yard.confinement(abi=abi), folder=str(folder))
        assert ending.state == "succeeded", (abi, output)
