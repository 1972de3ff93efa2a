"""Reading a 2.x installation, and what it becomes."""

import io
import re
import tarfile
from pathlib import Path

import pytest
from support.jobs import one_database, rows
from support.qinglong import SYSTEM, V2_11, adopt, build, read

from ql3.model.errors import Invalid
from ql3.operations.variables import variables
from ql3.qinglong.v2.adoption import archives, installation

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.

FILES = {"scripts/a.sh": "true", "scripts/工具/b.py": "", "config/config.sh": "export A=1"}


def packed(data, *members):
    """Pack a data folder after some members, each a name and a link's target or None."""
    path = data.with_name("data.tgz")
    with tarfile.open(path, "w:gz") as archive:
        for name, link in members:
            member = tarfile.TarInfo(name)
            if link:
                member.type = tarfile.SYMTYPE
                member.linkname = str(link)
            archive.addfile(member, io.BytesIO())
        archive.add(data, "data")
    return path


def snapshot(folder):
    """Return the time of change and the content of everything in a folder."""
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes() if path.is_file() else None)
        for path in folder.rglob("*")
    }


@one_database
@pytest.mark.parametrize("form", ["folder", "database", "backup"])
def test_each_form_is_adopted_once_and_only_read(world, tmp_path, form):
    data = build(tmp_path / "data", files=FILES)
    path = {"folder": data, "database": data / "db/database.sqlite", "backup": packed(data)}[form]
    before = snapshot(tmp_path)
    script = Path(world.deployment.scripts, "工具/b.py")
    assert adopt(world, path, publish=False).first_time
    assert not script.exists()
    report = adopt(world, path)
    assert [(line.id, line.fate) for line in report.lines] == [("legacy-cron:1", "new")]
    notes = " ".join(report.notes)
    has_files = form != "database"
    assert ("holds no scripts" not in notes) == has_files
    assert ("holds no config.sh" not in notes) == has_files
    assert script.exists() == has_files
    script.unlink(missing_ok=True)
    assert adopt(world, path).status == "unchanged"
    assert not script.exists()
    assert snapshot(tmp_path) == before


def test_no_member_of_a_backup_leads_outside(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    climbing = f"data/scripts/{'../' * 20}{outside}/a"
    members = [
        (climbing, None),
        (f"{outside}/b", None),
        ("data/scripts/link", outside),
        ("data/scripts/link/c", None),
    ]
    with installation.opened(str(packed(build(tmp_path / "data"), *members))) as found:
        assert list(found.files) == ["link/c"]
        assert found.notes == ["Not copied: 1 links in the archive."]
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED", "MAX_SCANNED"])
def test_a_backup_over_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 2)
    with pytest.raises(Invalid, match=r"the archive .* over"):
        read(packed(build(tmp_path / "data", files=FILES)))


def test_a_backup_that_is_cut_short_is_refused(tmp_path):
    path = packed(build(tmp_path / "data", files=FILES))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(Invalid, match=r"whole data\.tgz"):
        read(path)


@pytest.mark.parametrize(
    ("schedule", "verdict", "expected"),
    [
        ("5 4 * * *", "exact", ["5 4 * * *"]),
        ("1 5 4 * * *", "exact", ["1 5 4 * * *"]),
        ("0 9 */2 * 1", "translated", ["0 9 1-31/2 * 1"]),
        ("0 9 1 * */2", "translated", ["0 9 1 * 0-7/2"]),
        ("0 9 */1 * 1", "decision", ["0 9 */1 * 1"]),
        ("@daily", "translated", ["0 0 * * *"]),
        ("@boot", "translated", ["boot"]),
        ("@once", "translated", []),
        ("0 0 31 2 *", "translated", []),
        ("@weekdays", "decision", []),
        ("3 * * *", "decision", []),
        ("1\uff0c2 4 * * *", "decision", ["1,2 4 * * *"]),
    ],
)
def test_schedules_are_kept_or_translated(tmp_path, schedule, verdict, expected):
    (row,) = read(build(tmp_path, [{"schedule": schedule}])).tasks
    assert row.verdict == verdict
    assert [timing.cron[0] if timing.cron else "boot" for timing in row.timings] == expected


def test_a_task_keeps_its_settings_and_a_bad_row_stands_alone(tmp_path):
    full = {
        "name": "签到",
        "labels": ["每日"],
        "isPinned": 1,
        "isDisabled": 1,
        "allow_multiple_instances": 0,
        "extra_schedules": [{"schedule": "0 1 * * *"}],
        "task_after": "echo",
        "work_dir": "/ql/data/scripts/b",
    }
    crons = [full, {"command": ""}, {"command": "a.py"}, {"command": "ql bot"}]
    first, bad, bare, ql = read(build(tmp_path, crons)).tasks
    assert first.options.name == "签到"
    assert first.options.enabled is False
    assert first.options.overlap == "replace"
    assert list(first.options.labels.values()) == ["每日", "true"]
    assert first.options.labels["pinned"] == "true"
    assert first.options.env == {"task_after": "echo", "work_dir": "./b", "ID": "1"}
    assert [timing.timezone for timing in first.timings] == ["Asia/Shanghai"] * 2
    assert bad.verdict == "broken"
    assert ql.verdict == "decision"
    assert bare.options.command == "task a.py"


@pytest.mark.parametrize(
    ("name", "code", "verdict"),
    [
        ("a.py", "QLAPI.getEnvs({})", "exact"),
        ("a.js", "QLAPI.disableCrons({ids: [1]})", "decision"),
        ("a.js", "fs.readFileSync('/ql/data/config/auth.json')", "decision"),
        ("a.sh", "cat /ql/data/scripts/list", "decision"),
        ("a.sh", "# Put this in /ql/data/scripts", "exact"),
    ],
)
def test_a_script_that_needs_the_old_panel_is_a_decision(tmp_path, name, code, verdict):
    (row,) = read(build(tmp_path, [{"command": name}], {f"scripts/{name}": code})).tasks
    assert row.verdict == verdict


def test_an_old_database_needs_a_zone_and_its_tasks_overlap(tmp_path):
    build(tmp_path, version=V2_11, Auths=[], Envs=[{"name": "A", "value": "1"}])
    with pytest.raises(Invalid, match="give --tz"):
        read(tmp_path)
    source = read(tmp_path, "Europe/Berlin")
    assert source.tasks[0].options.overlap == "allow"
    assert source.tasks[0].timings[0].timezone == "Europe/Berlin"
    assert source.variables[0].entries[0].value == "1"


def test_variables_keep_their_ids_and_order(world, tmp_path):
    envs = [
        {"id": 10, "name": "CK", "value": "v0", "position": 1},
        {"id": 11, "name": "CK", "value": "v1", "position": 9, "status": 1},
        {"id": 12, "name": "CK", "value": "v2", "position": 0, "isPinned": 1},
        {"id": 13, "name": "CK", "value": "v3", "position": 5},
    ]
    adopt(world, build(tmp_path, Envs=envs))
    stored = [
        (entry.entry_id, entry.value, entry.enabled)
        for entry in world.call(variables.read, name="CK").entries
    ]
    assert stored == [(12, "v2", True), (11, "v1", False), (13, "v3", True), (10, "v0", True)]


def test_the_commands_carry_the_limit_and_the_channel_and_run_task(site):
    channel = {
        "type": "notification",
        "info": {"type": "gotify", "gotifyUrl": "http://127.0.0.1:1", "gotifyToken": "t"},
    }
    data = build(
        site.folder / "data",
        files=FILES | {"scripts/x.py": "print(6 * 7)"},
        Auths=[SYSTEM, channel],
    )
    site.ql3("init")
    assert "concurrency is now 7" in site.ql3("import", "qinglong", data, "--apply").stdout
    assert rows(site, "SELECT count(*) FROM channels") == [(1,)]
    site.ql3("task", "add", "mine", "--", "task x.py")
    assert site.ql3("task", "run", "mine", "--wait").stdout == "42\n"


def test_the_report_names_what_push_settings_send_and_what_they_do_not(tmp_path):
    config = """
export BARK_GROUP="QingLong" PUSH_KEY="" GOTIFY_PRIORITY=0
export TG_BOT_TOKEN="1:secret" QYWX_KEY="secret" FSKEY="own.test/secret" QMSG_KEY="secret"
export PUSHME_KEY="secret" PUSHME_URL="$(cat server)"
"""
    envs = [
        {"name": "TG_USER_ID", "value": "7"},
        {"name": "QYWX_AM", "value": "secret"},
        {"name": "DEER_KEY", "value": "secret", "status": 1},
        {"name": "HITOKOTO", "value": "true"},
    ]
    panel = {"type": "notification", "info": {"type": "email", "emailService": "Elsewhere"}}
    panel["info"] |= {"emailUser": "a@example.org", "emailPass": "secret"}
    files = FILES | {"config/config.sh": config}
    notes = read(build(tmp_path, files=files, Envs=envs, Auths=[SYSTEM, panel])).notes
    beginnings = [
        "Scripts' push settings send to: Telegram, WeCom Bot.",
        "Nothing is sent to Lark (Feishu): FSKEY seems to name a server",
        "Nothing is sent to WeCom App: QYWX_AM must read",
        "Nothing is sent to Qmsg: set QMSG_TYPE too.",
        "HITOKOTO is not used",
        "config.sh computes PUSHME_URL,",
        "The panel's notification (email) becomes no channel, so nothing is sent to it: ql3 does",
    ]
    for note, beginning in zip(notes, beginnings, strict=True):
        assert note.startswith(beginning)
        assert not re.search(r"\bsecret", note)
