"""What sandboxed Tasks reach among the scripts, and what ql3 says of that."""

import shlex
from pathlib import Path

import pytest
from support.jobs import bench_fixture, needs_root, one_database  # noqa: F401

from ql3.deployment import script_files
from ql3.operations.tasks import catalog
from ql3.qinglong.v2 import runtime
from ql3.runner.sandbox import landlock

pytestmark = [one_database, pytest.mark.skipif(not landlock.abi(), reason="needs Landlock")]

_TRY_EACH = """
for path in {paths}; do
    (: <"{top}/$path") 2>/dev/null && echo "reads $path"
    (: >>"{top}/$path") 2>/dev/null && echo "writes $path"
done
echo . >>state && wc -l <state
echo . >>"$HOME/state" && wc -l <"$HOME/state"
"""
_DECOYS = (
    "loose.txt",
    "notify.py",
    "tools/file",
    "first/file",
    "second/file",
    "raw_a_b.sh",
    "ql-config/config.sh",
    ".ql3/bin/task",
    ".ql3-packages/pip/file",
    ".ql3-pulls/first/written.json",
    "projects/other/file",
    "../credential.json",
)
_FOR_QINGLONG = {".ql3/bin/task", ".ql3-packages/pip/file"}
_OF_THE_USER = {"loose.txt", "notify.py", "tools/file"}


@pytest.fixture
def top(world):
    runtime.install(world.deployment)
    top = Path(world.deployment.scripts)
    for path in _DECOYS:
        if not (top / path).exists():
            script_files.write(str(top), path, b"")
    for folder in ("first", "second", "raw_a_b.sh"):
        script_files.write(str(top), f".ql3-pulls/{folder}/origins", b"")
    return top


def reached(bench, top, script, **options):
    """Run a script twice that tries each decoy. Return what it reads, and what it writes."""
    script_files.write(
        str(top), script, _TRY_EACH.format(paths=" ".join(_DECOYS), top=top).encode()
    )
    bench.world.add(script, command=f"task {script}", **options)
    bench.run(script)
    *lines, state, home_state = bench.log(bench.run(script).run_id).splitlines()
    assert (state, home_state) == ("2", "2")
    reads = {line.removeprefix("reads ") for line in lines if line.startswith("reads ")}
    writes = {line.removeprefix("writes ") for line in lines if line.startswith("writes ")}
    return reads - _FOR_QINGLONG, writes


def test_each_script_keeps_to_its_own_folder(bench, top):
    assert reached(bench, top, "first/job.sh", variables=["SIGN_*"]) == (
        {"first/file", "notify.py"},
        {"first/file"},
    )
    assert reached(bench, top, "tools/job.sh") == (
        {*_OF_THE_USER, "ql-config/config.sh"},
        {"tools/file"},
    )
    assert reached(bench, top, "job.sh") == ({*_OF_THE_USER, "ql-config/config.sh"}, set())
    assert reached(bench, top, "raw_a_b.sh") == (
        {"raw_a_b.sh", "notify.py", "ql-config/config.sh"},
        set(),
    )

    copied = {path.name for path in (top / "ql-work/top").iterdir()}
    assert copied == {
        ".ql3-pulls",
        "job.sh",
        "loose.txt",
        "notify.py",
        "sendNotify.js",
        "state",
        "tools",
    }


def test_a_widened_loose_script_shares_nothing_that_others_write(bench, top, tmp_path):
    reached(bench, top, "job.sh")
    reached(bench, top, "wide.sh", read=[str(tmp_path)])
    assert len(list((top / "ql-work").iterdir())) == 2


@needs_root
def test_a_task_with_an_account_of_its_own_shares_no_home(world, bench, top):
    for task_id, options in (("plain", {}), ("other", {"user": "root"})):
        world.add(task_id, command="echo $HOME", sandbox=True, folders=["tools"], **options)
    assert bench.log(bench.run("plain").run_id) != bench.log(bench.run("other").run_id)


def test_the_hint_grants_what_was_denied(world, bench, top, tmp_path):
    data = tmp_path / "my data"
    data.mkdir()
    (data / "in").write_text("text")
    line = f"cat '{data}/in' && echo >'{data}/out' && echo >$TOP/tools/out"
    world.add("job", command=line, sandbox=True, env={"TOP": str(top)})

    granted = {"read": [], "write": [], "folders": []}
    for option, value in (("read", f"{data}/in"), ("write", str(data)), ("folder", "tools")):
        remedy = bench.run("job").finding.remedy
        assert shlex.split(remedy) == [
            "ql3",
            "task",
            "edit",
            "job",
            f"--{option}",
            value,
            "--repin",
        ]
        granted["folders" if option == "folder" else option].append(value)
        world.edit("job", **granted)

    run = bench.run("job")
    assert run.state == "succeeded"
    assert run.reach.writes == ["its own HOME and TMPDIR", "scripts:/tools", str(data)]
    assert run.reach == world.call(catalog.show_task, task_id="job").reach


@pytest.mark.parametrize("start", ["", "cd {data} && "])
def test_the_hint_completes_a_relative_path(world, bench, tmp_path, start):
    data = tmp_path / "data"
    data.mkdir()
    (data / "in.txt").write_text("text")
    line = start.format(data=data) + "cat in.txt"
    world.add("job", command=line, sandbox=True, cwd="/" if start else str(data))
    assert bench.run("job").finding.remedy == f"ql3 task edit job --read {data}/in.txt --repin"


def test_the_hint_grants_one_file_beside_the_deployment(world, bench):
    log = Path(world.deployment.root).parent / "job.log"
    world.add("job", command=f"echo text >>{log}", sandbox=True)
    grant = f"ql3 task edit job --write {log} --repin"
    assert bench.run("job").finding.remedy == f"{grant} && touch {log}"

    log.touch()
    assert bench.run("job").finding.remedy == grant

    world.edit("job", write=[str(log)])
    assert bench.run("job").state == "succeeded"


def test_no_hint_offers_the_deployment(world, bench):
    world.add("job", command=["cat", world.deployment.credential_file], sandbox=True)
    finding = bench.run("job").finding
    assert (finding.code, finding.remedy) == ("denied_for_good", "ql3 run logs 1")


def test_no_hint_offers_a_key_outside_the_root(world, bench, tmp_path):
    key = tmp_path / "tls.key"
    key.write_text("decoy")
    world.deployment.settings.tls_key = str(key)
    world.add("job", command=["cat", str(key)], sandbox=True)
    assert bench.run("job").finding.code == "denied_for_good"


def test_the_hint_offers_a_folder_that_could_not_be_listed(world, bench, top):
    world.add("job", command="ls $TOP/tools", sandbox=True, env={"TOP": str(top)})
    assert bench.run("job").finding.remedy == "ql3 task edit job --folder tools --repin"


def test_a_granted_path_is_never_reached_through_a_link(world, bench, tmp_path):
    world.add("job", sandbox=True, write=[str(tmp_path / "out")])
    (tmp_path / "out").symlink_to(world.deployment.root)
    assert "leads through a link" in bench.run("job").error


def test_without_landlock_a_job_starts_only_if_an_owner_says_so(world, bench):
    world.add("job", sandbox=True)
    world.deployment.settings.landlock_abi = 0
    refused = bench.run("job")
    assert (refused.state, refused.reach) == ("failed", None)
    assert "job_user" in refused.error
    assert "does not start" in world.call(catalog.show_task, task_id="job").reach.summary

    world.deployment.settings.sandbox = "off"
    run = bench.run("job")
    assert (run.state, run.attempts[0].containment) == ("succeeded", "none")

    world.deployment.settings.sandbox = "on"
    assert not bench.show(run.run_id).reach.sandboxed


@needs_root
def test_without_landlock_job_user_stands_in(world, bench):
    world.add("job", sandbox=True)
    world.deployment.settings.landlock_abi = 0
    world.deployment.settings.job_user = "nobody"
    run = bench.run("job")
    assert (run.state, run.attempts[0].containment) == ("succeeded", "account")
    assert not run.reach.sandboxed
