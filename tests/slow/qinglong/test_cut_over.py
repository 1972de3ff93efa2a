"""Moving in over several backups, each laid out as QingLong exports it."""

import zipfile

import pytest
from support import stored
from support.qinglong import build, export

TOOL = """
import os
print(os.environ["FROM_CONFIG"], os.environ["CK"][::-1])
folder = os.environ["TOOL_CONFIG"]
print(open(folder + "tool.yaml").read(), sorted(os.listdir(folder)))
"""


def installation(folder, version, crons):
    files = {
        "scripts/tool.py": TOOL,
        f"scripts/only{version}.sh": f"echo script {version}",
        "config/config.sh": f"export FROM_CONFIG=config{version}",
        "config/tool.yaml": f"account{version}",
        "config/auth.json": "{}",
        "config/token.json": "{}",
    }
    envs = [
        {"id": 1, "name": "CK", "value": f"{version}eikooc", "updatedAt": f"2026-01-0{version}"},
        {"id": 2, "name": "TOOL_CONFIG", "value": "/ql/data/config/"},
    ]
    return build(folder / f"{version}/data", crons, files, Envs=envs)


@pytest.fixture
def first(site):
    return installation(site.folder, 1, [{"command": "task tool.py"}])


@pytest.fixture
def final(site):
    crons = [{"command": "task tool.py", "name": "tool"}, {"command": "task only2.sh"}]
    return export(installation(site.folder, 2, crons), "config", "scripts")


def assert_final_state_runs(site):
    output = site.ql3("task", "run", "legacy-cron:1", "--wait").stdout
    assert output == "config2 cookie2\naccount2 ['config.sh', 'tool.yaml']\n"
    assert site.ql3("task", "run", "legacy-cron:2", "--wait").stdout == "script 2\n"


def test_an_export_without_scripts_then_with_them_and_then_the_final_one(site, first, final):
    site.ql3("init")
    report = site.ql3("import", "qinglong", export(first, "config"), "--apply").stdout
    assert "its script tool.py is missing" in report
    site.ql3("import", "qinglong", export(first, "config", "scripts"), "--apply")
    assert "Add --apply" in site.ql3("import", "qinglong", final, "--activate").stdout
    report = site.ql3("import", "qinglong", final, "--apply", "--activate").stdout
    assert "Files: 1 new, 2 changed, 1 left as they are." in report
    assert_final_state_runs(site)
    assert [task["triggers"][0]["enabled"] for task in site.json("task", "list")] == [True, True]


def test_the_final_export_after_an_adoption_by_0_1_0(site, first, final):
    old_release = site.folder / "0.1.0"
    with zipfile.ZipFile(stored.FOLDER / "0.1.0/ql3-0.1.0-py3-none-any.whl") as wheel:
        wheel.extractall(old_release)
    backup = export(first, "config", "scripts")
    site.environment["PYTHONPATH"] = str(old_release)
    site.ql3("init")
    assert "Copied 3 files." in site.ql3("import", "qinglong", backup, "--apply").stdout
    del site.environment["PYTHONPATH"]
    site.ql3("init")

    report = site.json("import", "qinglong", final, "--apply")
    conflicts = [line["row"] for line in report["lines"] if line["fate"] == "conflict"]
    assert conflicts == ["file:ql-config/config.sh"]
    site.ql3("import", "qinglong", final, "--apply", "--accept", "file:*")
    assert_final_state_runs(site)
