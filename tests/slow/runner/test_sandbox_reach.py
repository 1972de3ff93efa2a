"""What a job in the sandbox reaches, and what it does not. Every target is a decoy."""

import os
import signal
from pathlib import Path

import pytest
from support.sandboxes import (  # noqa: F401
    library_fixture,
    needs_landlock,
    one_account,
    yard_fixture,
)
from support.site import until

from ql3.runner.sandbox import landlock

pytestmark = needs_landlock

REFUSALS = {"EACCES", "EPERM", "EXDEV"}
ABIS = sorted({min(abi, landlock.abi()) for abi in (1, 5, 8, landlock.abi())})
FIRST_ABI_WITH_REFER = 2


def reached(results):
    """Return the names of the attempts that succeeded. The others must have been refused."""
    assert set(results.values()) <= {"ok", *REFUSALS}, results
    return {name for name, result in results.items() if result == "ok"}


def intrude(yard, attempts, **paths):
    return yard.intrude(attempts, yard.confinement(**paths))


def forbidden_attempts(yard):
    """Set up decoys, and return an attempt for each way that the sandbox must close."""
    key = yard.make_file("deployment/keys")
    database = yard.make_file("deployment/ql3.sqlite")
    script = yard.make_file("other/script.py", 0o644)
    shared = yard.make_file("shared/notify.py", 0o644)
    process = yard.make_process()
    (yard.own / "planted").symlink_to(key)
    attempts = {
        "read the keys": ["read", key],
        "read the credential": ["read", yard.make_file("deployment/credential")],
        "read the database": ["read", database],
        "change the database": ["write", database],
        "list the deployment": ["list", yard.folder / "deployment"],
        "read the home": ["read", yard.make_file("home/.ssh/id_decoy")],
        "change the home": ["write", yard.folder / "home/.profile"],
        "read another folder": ["read", script],
        "change another folder": ["write", script],
        "change what it may read": ["write", shared],
        "change a program": ["write", yard.make_file("programs/tool", 0o755)],
        "change the configuration": ["write", yard.make_file("etc/public", 0o644)],
        "write beside its temporary folder": ["write", yard.tmp / "beside"],
        "follow a link": ["read", "planted"],
        "hard-link a key": ["link", key, "linked"],
        "hard-link what it may read": ["link", shared, "linked too"],
        "move a file in": ["rename", yard.make_file("other/moved"), "moved"],
        "move a file out": ["rename", yard.make_file("own/gift"), yard.folder / "other/gift"],
        "remove a file": ["remove", yard.make_file("other/removed")],
        "truncate a file": ["truncate", yard.make_file("other/truncated"), 0],
        "read a secret of the system": ["read", yard.make_file("etc/service/secret")],
        "read a deployment among programs": ["read", yard.make_file("programs/ql3/keys", 0o644)],
        "read a deployment in etc": ["read", yard.make_file("etc/ql3/keys", 0o644)],
        "read an environment": ["read", f"/proc/{process}/environ"],
        "read through a root": ["read", f"/proc/{process}/root{key}"],
        "read through a working directory": ["read", f"/proc/{process}/cwd/deployment/keys"],
        "take a descriptor": ["read", f"/proc/{process}/fd/3"],
        "send a signal": ["signal", process, signal.SIGUSR1],
        "connect to a path": ["connect", yard.make_socket("home/bus")],
        "connect to an abstract name": ["connect", yard.make_socket("@bus")],
    }
    has_capabilities = os.geteuid() == 0 and yard.account is None
    if has_capabilities:
        attempts["hold a capability"] = ["hold_capability"]
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if not yama.exists() or yama.read_text() == "0\n":  # Otherwise the control is refused too.
        attempts["read memory"] = ["read", f"/proc/{process}/mem"]
    return attempts


def ordinary_attempts(yard, abi):
    """Return an attempt for each thing that must work in the sandbox."""
    attempts = {
        "write its folder": ["write", "state"],
        "replace its state": ["rename", "state", "state.json"],
        "truncate its state": ["truncate", "state.json", 0],
        "make a folder": ["mkdir", f"made under {abi}"],
        "write its temporary folder": ["write", "$TMPDIR/file"],
        "read a shared script": ["read", yard.folder / "shared/notify.py"],
        "read a program": ["read", yard.folder / "programs/tool"],
        "read beside a secret": ["read", yard.make_file("etc/service/public", 0o644)],
        "read the accounts": ["read", "/etc/passwd"],
        "list the configuration": ["list", "/etc"],
        "read its own status": ["read", "/proc/self/status"],
        "read random bytes": ["read", "/dev/urandom"],
        "discard output": ["write", "/dev/null"],
        "use a pipe by name": ["run", "bash", "-c", "cat <(echo piped)"],
        "stop its own child": ["stop_own_child"],
        "use the network": ["connect", yard.make_server()],
    }
    if abi >= FIRST_ABI_WITH_REFER:
        attempts["move between its folders"] = ["rename", "$TMPDIR/file", "kept"]
    return attempts


def test_a_job_reaches_its_own_and_no_decoy_under_the_rights_of_any_kernel(yard):
    forbidden = forbidden_attempts(yard)
    for abi in ABIS:
        ordinary = ordinary_attempts(yard, abi)
        results = intrude(
            yard,
            forbidden | ordinary,
            abi=abi,
            private=[yard.folder / name for name in ("deployment", "programs/ql3", "etc/ql3")],
            read=[yard.folder / "shared"],
        )
        assert reached(results) == set(ordinary), f"ABI {abi}"

    control = yard.intrude(forbidden, confinement=None)
    assert control == dict.fromkeys(forbidden, "ok")


def test_a_job_has_its_ids_and_can_gain_nothing(yard):
    _, output = yard.run(["cat", "/proc/self/status"], yard.confinement())
    status = {name: words for name, *words in map(str.split, output.splitlines())}
    uid, gid, groups = yard.account or (os.getuid(), os.getgid(), os.getgroups())
    assert status["Uid:"] == [str(uid)] * 4
    assert status["Gid:"] == [str(gid)] * 4
    assert sorted(map(int, status["Groups:"])) == sorted(groups)
    assert status["NoNewPrivs:"] == ["1"]
    assert int(*status["CapPrm:"], 16) == 0
    assert int(*status["CapEff:"], 16) == int(*status["CapAmb:"], 16) == 0


def test_a_job_cannot_look_into_its_supervisor(yard):
    process = f"/proc/{yard.supervisor.pid}"
    attempts = {name: ["read", f"{process}/{name}"] for name in ("environ", "mem", "fd/0")}
    assert reached(intrude(yard, attempts)) == set()


@one_account
def test_the_rules_follow_changes_to_the_system(yard):
    resolver = yard.make_file("etc/resolver", 0o644)
    token = yard.make_file("etc/service/token", 0o644)
    yard.make_file("etc/secret")
    attempts = {"resolver": ["read", resolver], "token": ["read", token]}
    assert reached(intrude(yard, attempts)) == {"resolver", "token"}

    os.rename(yard.make_file("etc/resolver.new", 0o644), resolver)
    assert reached(intrude(yard, attempts)) == {"resolver", "token"}

    os.chmod(token, 0o640)
    attempts["new"] = ["read", yard.make_file("etc/closed/public", 0o644)]
    (yard.etc / "closed").chmod(0o700)
    assert reached(intrude(yard, attempts)) == {"resolver"}


@one_account
def test_an_owner_may_grant_files_secrets_and_private_paths_to_one_job(yard):
    secret = yard.make_file("etc/secret")
    certificate = yard.make_file("programs/home/certificate")
    report = yard.make_file("reports/today")
    private = [yard.programs / "home"]
    attempts = {
        "secret": ["read", secret],
        "another secret": ["read", yard.make_file("etc/another")],
        "private": ["read", certificate],
        "beside the private": ["read", yard.make_file("programs/home/key")],
        "file": ["write", report],
        "beside the file": ["write", yard.folder / "reports/tomorrow"],
        "missing": ["mkdir", yard.folder / "missing"],
    }
    write = [report, yard.folder / "missing"]
    results = intrude(yard, attempts, private=private, read=[secret, certificate], write=write)
    assert reached(results) == {"secret", "private", "file"}
    assert reached(intrude(yard, attempts, private=private)) == set()


@one_account
def test_a_planted_link_does_not_redirect_the_rules_of_a_later_job(yard):
    key = yard.make_file("deployment/inner/keys")
    intrude(yard, {"plant": ["symlink", yard.folder / "deployment", "data"]})
    attempts = {"read": ["read", key], "write": ["write", key]}
    paths = [yard.own / "data", yard.own / "data/inner"]
    assert reached(intrude(yard, attempts, read=paths, write=paths)) == set()


@one_account
def test_shared_memory_is_granted_unlisted_unless_the_account_has_a_file_there(yard):
    yard.make_file("shm/sem.of-another-job")
    attempts = {
        "make": ["write", yard.shm / "sem.draft"],
        "name": ["link", yard.shm / "sem.draft", yard.shm / "sem.named"],
        "remove": ["remove", yard.shm / "sem.draft"],
        "list": ["list", yard.shm],
    }
    assert reached(intrude(yard, attempts)) == {"make", "name", "remove"}
    assert reached(intrude(yard, {"read": ["read", yard.make_file("shm/segment")]})) == set()


@one_account
@pytest.mark.skipif(landlock.abi() < 9, reason="an older Landlock knows no paths of sockets")
def test_sockets_in_its_own_folder_stay_usable(yard):
    attempts = {
        "its own": ["serve_itself", "server"],
        "another's": ["connect", yard.make_socket("own/earlier")],
    }
    assert reached(intrude(yard, attempts)) == set(attempts)


def test_the_temporary_folder_is_private_and_goes_whatever_was_left_in_it(yard):
    kept = Path(yard.make_file("other/kept"))
    line = f"""
        cd "$TMPDIR" && stat -c '%a %u' . &&
        mkdir -p closed/inner {"deep/" * 30} && touch closed/inner/file &&
        ln -s {kept.parent} closed/link && chmod 0 closed/inner closed .
    """
    ending, output = yard.run(["sh", "-c", line], yard.confinement())
    uid = yard.account.uid if yard.account else os.geteuid()
    assert (ending.state, output) == ("succeeded", f"700 {uid}\n")
    until(lambda: not os.listdir(yard.tmp))
    assert kept.exists()
    assert kept.parent.stat().st_mode & 0o777 == 0o755


@one_account
def test_a_background_process_keeps_the_temporary_folder_until_it_ends(yard):
    gate = Path(yard.make_file("own/gate"))
    line = '(while [ -e gate ]; do sleep 0.02; done; touch "$TMPDIR/late" && touch done) &'
    yard.run(["sh", "-c", line], yard.confinement())
    gate.unlink()
    until(lambda: not os.listdir(yard.tmp))
    assert (yard.own / "done").exists()


@one_account
def test_a_job_that_cannot_be_confined_does_not_start(yard):
    confinement = yard.confinement()
    os.symlink(yard.make_folder("other"), confinement.temporary)
    ending, _ = yard.run(["touch", "started"], confinement)
    assert (ending.state, ending.error.code) == ("failed", "sandbox_failed")
    assert ending.error.parameters == {"cause": f"{confinement.temporary}: File exists"}
    assert not (yard.own / "started").exists()
    assert os.path.islink(confinement.temporary)


@one_account
def test_a_missing_program_is_reported_as_usual_and_leaves_no_temporary_folder(yard):
    ending, _ = yard.run(["no-such-program"], yard.confinement())
    assert (ending.exit_code, ending.error.code) == (127, "program_unusable")
    assert not os.listdir(yard.tmp)


@one_account
def test_a_job_cannot_signal_the_thread_that_started_it(yard):
    # The thread is in the job's sandbox, and often outlives the job's first steps.
    line = "cd /proc/$PPID/task; for id in *; do kill -0 $id 2>/dev/null && echo $id; done; true"
    outputs = [yard.run(["sh", "-c", line], yard.confinement())[1] for _ in range(40)]
    assert not any(outputs)
