"""Warnings of the Variables, programs and folders that a Task names, and that do not exist."""

import os
import tempfile
from pathlib import Path

import pytest
from support.qinglong import write

from ql3.model.tasks.commands import Command, Shell
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks import manifests
from ql3.operations.variables import variables
from ql3.runner.local import accounts, containment
from ql3.runner.local.preflight import Preflight


@pytest.fixture
def public():
    """A folder that every account may search, unlike pytest's."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def program(path, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n")
    path.chmod(mode)
    return str(path)


def manifest(**tasks):
    options = {key: TaskOptions(**{"command": "true"} | value) for key, value in tasks.items()}
    return manifests.Manifest(name="file", tasks=options)


def warnings(world, token=None, **options):
    return world.call(manifests.preview, token, manifest=manifest(a=options)).warnings


def test_a_missing_variable_is_named_with_the_nearest(world):
    world.call(variables.set_variables, values={"SYNC_TOKEN": "a", "RESTIC_PASSWORD": "b"})
    assert warnings(world, variables=["SYNC_TOKEN", "RESTIC_*", "*_TOKEN", "*"]) == []
    assert warnings(world, variables=["SYNC_TOKN", "RESTC_*", "AWS_*"], secrets={"K": "OTHER"}) == [
        "a: no Variable matches AWS_*; see `ql3 var list`",
        "a: no Variable matches RESTC_*; the nearest is RESTIC_PASSWORD",
        "a: there is no Variable SYNC_TOKN; did you mean SYNC_TOKEN?",
        "a: there is no Variable OTHER; set it with `ql3 var set OTHER`",
    ]


def test_a_qinglong_tasks_pattern_may_match_what_config_sh_exports(world):
    config = "export SMTP_EMAIL=a@example.org\r\nLOCAL_NAME=1"
    write(Path(world.deployment.scripts), {"ql-config/config.sh": config})
    assert warnings(world, qinglong=True, variables=["SMTP_E*", "LOCAL_*", "SMTP_EMAIL"]) == [
        "a: no Variable matches LOCAL_*; see `ql3 var list`",
        "a: there is no Variable SMTP_EMAIL; set it with `ql3 var set SMTP_EMAIL`",
    ]
    assert warnings(world, variables=["SMTP_E*"]) == [
        "a: no Variable matches SMTP_E*; see `ql3 var list`"
    ]


def test_every_way_of_stating_a_task_warns_even_if_nothing_changes(world):
    expected = ["a: there is no folder /no/such yet"]
    assert world.add("a", cwd="/no/such").warnings == expected
    assert world.edit("a", timeout="1m").warnings == expected
    file = manifest(a={"cwd": "/no/such"}, off={"cwd": "/no/other", "enabled": False})
    world.call(manifests.apply, manifest=file)
    again = world.call(manifests.apply, manifest=file)
    assert (again.status, again.warnings) == ("unchanged", expected)


def test_programs_are_looked_for_as_the_job_would(world, tmp_path):
    tool = program(tmp_path / "bin/tool")
    world.call(variables.set_variables, values={"PATH": "/opt"})
    plain = program(tmp_path / "plain", 0o644)
    home = accounts.find("").start_folder.rstrip("/")
    program(Path(world.deployment.scripts) / "own/run")
    for options in (
        {"command": f"A=1 {tool} | cat"},
        {"command": ["tool"], "env": {"PATH": f"{tmp_path}/bin"}},
        {"command": "./tool", "cwd": f"{tmp_path}/bin"},
        {"command": f"cd {tmp_path} && bin/tool"},
        {"command": ["./run"], "cwd": "scripts:/own"},
        {"command": "task x.py"},
        {"command": "./in-its-home", "sandbox": True},
        {"command": "tool", "variables": ["PATH"]},
    ):
        assert warnings(world, **options) == [], options
    for options, expected in (
        ({"command": "cat | tool"}, "tool is not on the job's PATH"),
        ({"command": ["cat"], "env": {"PATH": f"{tmp_path}/bin"}}, "cat is not on the job's PATH"),
        ({"command": [f"{tool}s"]}, f"there is no program {tool}s"),
        ({"command": "./no-such.sh"}, f"there is no program {home}/no-such.sh"),
        ({"command": plain}, f"{plain} is not executable"),
        ({"command": "./tool", "cwd": plain}, f"there is no folder {plain}"),
        ({"command": "cd /no/such && ./tool"}, "there is no folder /no/such"),
        ({"cwd": "scripts:/other"}, "/scripts/other yet"),
    ):
        (warning,) = warnings(world, **options)
        assert expected in warning


def test_a_program_outside_the_sandbox_is_named(world, tmp_path):
    if not containment.landlock_abi(world.deployment.settings):
        pytest.skip("this kernel has no Landlock")
    tool = program(tmp_path / "bin/tool")
    (warning,) = warnings(world, command=tool, sandbox=True)
    assert f"{tool} lies outside the job's sandbox" in warning
    assert warnings(world, command=f"{tool} | cat", sandbox=True, read=[f"{tmp_path}/bin"]) == []


def test_another_role_learns_nothing_of_what_a_closed_folder_holds(world, public):
    token = world.sign_in("ann", "operator")
    (public / "closed/present").mkdir(parents=True)
    (public / "closed").chmod(0o700)
    (public / "link").symlink_to("closed")
    (public / "loop").symlink_to("loop")
    scripts = Path(world.deployment.scripts)
    scripts.mkdir(exist_ok=True)
    (scripts / "link").symlink_to(public / "closed")
    for folder in (
        f"{public}/closed",
        f"{public}/link",
        f"{public}/closed/present/../..",
        f"{public}/loop",
        f"{scripts}/link",
        f"{scripts}/..",
        f"{scripts}/projects",
    ):
        assert warnings(world, token, cwd=f"{folder}/absent") == [], folder
        assert warnings(world, token, command=f"{folder}/absent") == [], folder
        assert warnings(world, token, command="absent", env={"PATH": folder}) == [], folder
    assert warnings(world, cwd=f"{public}/closed/absent")
    assert warnings(world, token, cwd=f"{public}/absent")
    assert warnings(world, token, cwd="scripts:/absent")
    assert warnings(world, token, command="absent")


def test_a_qinglong_job_also_finds_the_programs_of_packages(world):
    program(Path(world.deployment.scripts) / ".ql3-packages/pip/bin/tool")
    preflight = Preflight(world.deployment, "default", unrestricted=False)
    command = Command(command=Shell(command="tool; ql check; absent"), qinglong=True)
    assert list(preflight.lacks(command, "/bin")) == [("not_on_path", "absent")]


def test_a_cluster_speaks_only_of_variables(world, monkeypatch):
    token = world.sign_in("ann", "owner")
    monkeypatch.setattr(world.deployment, "clustered", True)
    (warning,) = warnings(world, token, command="absent", cwd="/no/such", variables=["TOKEN"])
    assert "no Variable TOKEN" in warning


def test_warnings_are_grouped_and_bounded(world):
    tasks = {f"t{n:03}": {"command": "absent", "variables": [f"V{n}"]} for n in range(300)}
    found = world.call(manifests.preview, manifest=manifest(**tasks)).warnings
    assert len(found) == 12
    assert found[10] == "290 more Variables are missing"
    assert found[11].startswith("t000, t001, t002 and 297 more Tasks: absent is not on")
