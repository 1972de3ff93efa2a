"""Reading crontabs, and running what was read."""

import os
import pwd
import subprocess

import pytest
from msgspec import UNSET
from support.world import START

from ql3.importers import crontab
from ql3.model.errors import Invalid

ME = pwd.getpwuid(os.geteuid())


@pytest.fixture
def read(tmp_path):
    """Return a function that reads its arguments as the lines of a crontab."""

    def read_lines(*lines, system=False, local=True, dialect="debian"):
        path = tmp_path / "jobs"
        path.write_text("\n".join(lines))
        form = crontab.Format(timezone="Europe/Berlin", system=system, local=local, dialect=dialect)
        return crontab.read(str(path), form, START)

    return read_lines


def test_comments_and_a_bad_line_do_not_keep_the_good_job_out(read):
    bad, good = read(
        "# A comment", "", "  # another", "nonsense", "\t5 3\t* * *  /opt/run.sh  a  b"
    ).tasks
    assert (bad.row, bad.verdict, good.row, good.verdict) == ("4", "broken", "5", "exact")
    assert (good.options.command, good.options.overlap) == ("/opt/run.sh  a  b", "allow")
    assert (good.timings[0].cron, good.timings[0].timezone) == (["5 3 * * *"], "Europe/Berlin")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("5,35 * * *", "five time fields, but found 4"),
        ("5,35 * * * /opt/run.sh now", "five time fields, but found 4"),
        ("0 0 3 * * * /opt/run.sh", "five time fields, but found more"),
        ("5 3 * * *", "and a command"),
        ("@daily", "and a command"),
        ("5\N{NO-BREAK SPACE}3 * * * run now", "U+00A0"),
        ("61 * * * * run", "minute"),
        ("@fortnightly run", "@fortnightly"),
        ("export A=b", "write NAME=VALUE"),
        ("a.b=c", "cannot name a variable"),
        ("QL3_ROOT=/srv", "cannot name a variable"),
    ],
)
def test_a_broken_line_says_what_is_wrong_and_affects_no_other(read, line, reason):
    bad, good = read(line, "5 3 * * mon-fri run").tasks
    assert (bad.verdict, good.verdict, good.options.secrets) == ("broken", "exact", {})
    assert reason in bad.reasons[-1]


def test_macros_and_reboot_are_translated_and_say_how(read):
    weekly, boot, never = read("@weekly a", "@reboot b", "0 0 31 2 * c").tasks
    assert weekly.timings[0].cron == ["0 0 * * 0"]
    assert weekly.reasons == ["@weekly becomes 0 0 * * 0"]
    assert (boot.verdict, boot.timings[0].boot) == ("translated", True)
    assert (never.verdict, never.timings) == ("translated", [])


def test_assignments_are_in_force_from_their_line_on(read):
    source = read(
        "@daily a", "PATH = /opt/bin", 'DB=" one "', "HOME=/srv", "@daily b", "DB='two'", "@daily c"
    )
    a, b, c = (row.options for row in source.tasks)
    assert (a.env, a.secrets, a.cwd) == ({"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}, {}, UNSET)
    assert (b.env["PATH"], b.cwd) == ("/opt/bin", "/srv")
    values = {row.name: row.entries[0].value for row in source.variables}
    assert [values[options.secrets["DB"]] for options in (b, c)] == [" one ", "two"]


def test_each_job_takes_the_cron_tz_before_it(read):
    zones = ["Asia/Tokyo", "America/Lima", "", "Mars/Olympus"]
    *good, bad = read(*(f"CRON_TZ={zone}\n0 3 * * * run" for zone in zones), dialect="cronie").tasks
    assert [row.timings[0].timezone for row in good] == [
        "Asia/Tokyo",
        "America/Lima",
        "Europe/Berlin",
    ]
    assert good[0].reasons == ["CRON_TZ puts it in Asia/Tokyo"]
    assert bad.verdict == "broken"
    assert bad.reasons[0].startswith("CRON_TZ")


def test_mailto_notifies_of_output_until_it_is_emptied(read):
    source = read("@daily a", "MAILTO=me@example.org", "@daily b", 'MAILTO=""', "@daily c")
    assert [row.options.notify for row in source.tasks] == [UNSET, "output", UNSET]
    assert source.variables == []


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (r"date -u -d @0 +\%j", "001\n"),
        ("cat%one%two", "one\ntwo\n"),
        ("cat%one%", "one\n"),
        (r"true; cat # all of it%it's 5\% of $HOME%%a\\b", "it's 5% of $HOME\n\na\\\\b\n"),
        (r"printf '\%s' 'a\\b\c'", r"a\b\c"),
    ],
)
def test_percent_signs_and_backslashes_mean_what_they_do_to_debians_cron(read, command, output):
    (row,) = read(f"0 3 * * * {command}").tasks
    assert row.verdict == "translated"
    assert subprocess.check_output(["sh", "-c", row.options.command], text=True) == output


@pytest.mark.parametrize(
    "command", ["date +%F", "tar cf $(date -d now +x%F).tar .", 'echo "5% more"']
)
def test_a_percent_sign_that_looks_meant_as_text_needs_a_decision(read, command):
    assert read(f"0 3 * * * {command}").tasks[0].verdict == "decision"


def test_a_user_column_is_declared_and_never_guessed(read):
    line = f"5 3 * * * {ME.pw_name} /opt/run.sh"
    (with_column,) = read(line, system=True).tasks
    assert with_column.verdict == "exact"
    assert with_column.options.user == ME.pw_name
    assert with_column.options.command == "/opt/run.sh"
    (without_column,) = read(line).tasks
    assert (without_column.verdict, without_column.options.user) == ("decision", UNSET)
    assert "the daemon's account" in read(line).notes[0]
    assert read("5 3 * * * root /opt/run.sh", local=False).tasks[0].verdict == "decision"
    unknown, missing = read(
        "5 3 * * * no-such-account run", "5 3 * * * /opt/run.sh now", system=True
    ).tasks
    assert (unknown.verdict, unknown.options.user) == ("decision", "no-such-account")
    assert missing.verdict == "broken"


def test_another_account_needs_a_decision_without_root(read, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    (row,) = read("0 3 * * * root run", system=True).tasks
    assert "only a daemon that runs as root" in row.reasons[0]


@pytest.mark.parametrize(
    "command",
    [
        "run --password=s3",
        "run --db-password=s3",
        "run --token s3",
        "cd /srv && TOKEN=s3 run",
        "curl https://me:s3@example.org",
        "curl 'https://example.org/?key=s3'",
        "curl -u me:s3 example.org",
        "curl -H 'Authorization: Bearer s3' example.org",
        "mysqldump -uroot -ps3 shop",
        "sshpass -p s3 ssh host",
    ],
)
def test_a_secret_inside_a_command_needs_a_decision(read, command):
    (row,) = read(f"0 3 * * * {command}").tasks
    assert row.verdict == "decision"
    assert "s3" not in repr((row.task_id, row.reasons))


@pytest.mark.parametrize(
    "command",
    [
        "run --password=$DB --key-file=/etc/key",
        "curl http://localhost:8080/ping",
        "mysqldump -P3306 shop && mkdir -pv old",
        "docker run -u 1000:1000 image",
    ],
)
def test_a_command_that_holds_no_secret_is_exact(read, command):
    assert read(f"0 3 * * * {command}").tasks[0].verdict == "exact"


def test_a_secret_before_a_command_becomes_a_variable_of_that_job_alone(read):
    source = read("@daily PGPASSWORD='a b' pg_dump shop", "@daily other")
    first, second = (row.options for row in source.tasks)
    assert first.command == "pg_dump shop"
    assert first.secrets == {"PGPASSWORD": "cron.jobs.PGPASSWORD"}
    assert second.secrets == {}
    assert source.variables[0].entries[0].value == "a b"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/backup.sh >> /var/log/x.log 2>&1", "backup"),
        ("cd /srv && flock -n /tmp/a.lock python3 report.py", "report"),
        (
            "[ -x /usr/lib/clean ] && if [ ! -d /run/systemd ]; then nice -n10 /usr/lib/clean; fi",
            "clean",
        ),
        ("for each in a b; do rotate $each; done", "rotate"),
        (": > /tmp/x", "job"),
    ],
)
def test_an_id_is_named_after_the_program(read, command, name):
    (row,) = read(f"@daily {command}").tasks
    program, _, _ = row.task_id.rpartition("-")
    assert program == name


def test_ids_survive_reordering_and_tell_equal_lines_apart(read):
    a, b, again = (
        row.task_id for row in read("@daily run a", "@daily run b", "@daily run a").tasks
    )
    assert a != b
    assert again == f"{a}-2"
    reordered = read("# New", "@daily run b", "PATH=/x", "@daily  run a")
    assert [row.task_id for row in reordered.tasks] == [b, a]


@pytest.mark.parametrize(
    ("comment", "description"),
    [
        ("# Nightly backup\n#  of the café", "Nightly backup\nof the café"),
        ("# -----\n# 2 copies a day\n# -----", "2 copies a day"),
        ("# A header\n", UNSET),
        ("# Edit this file to introduce tasks\n#\n# m h  dom mon dow   command", UNSET),
        ("# The old job\n#0 3 * * * old\n# The new job", "The new job"),
        ("# export DB=hunter2", UNSET),
    ],
)
def test_the_comment_right_above_a_job_describes_it(read, comment, description):
    assert read(comment, "@daily run").tasks[0].options.description == description


def test_a_folder_is_read_file_by_file_without_those_that_cron_skips(tmp_path):
    job = b"@daily root run\n"
    form = crontab.Format("UTC", system=True, local=False)
    files = {"a": b"PATH=/a\n" + job, "b": job, "c": b"\xff", "a.dpkg-old": job, "open": job}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o666 if name == "open" else 0o644)
    source = crontab.read(str(tmp_path), form, START)
    a, b, c = source.tasks
    assert (a.row, b.row, c.row, c.verdict) == ("a:2", "b:1", "c:1", "broken")
    assert (a.options.env["PATH"], b.options.env["PATH"]) == ("/a", "/usr/bin:/bin")
    assert [note.partition(":")[0] for note in source.notes] == [
        "Skipped a.dpkg-old",
        "Skipped open",
    ]
    assert crontab.read(str(tmp_path / "a"), form, START).tasks[0].task_id == a.task_id != b.task_id
    with pytest.raises(Invalid, match="add --system"):
        crontab.read(str(tmp_path), form._replace(system=False), START)
    with pytest.raises(Invalid, match="--tz"):
        crontab.read(str(tmp_path), form._replace(timezone="Mars/Olympus"), START)


def test_a_crontab_on_standard_input_is_adopted_and_its_jobs_run_as_under_cron(site):
    out = site.folder
    text = f"""
        DB="hunter two"
        @daily (pwd; printenv HOME LOGNAME PATH SHELL DB; cat) > {out}/plain%one%two
        SHELL=/bin/bash
        PATH=/opt/bin:/usr/bin:/bin
        HOME={out}
        @daily (pwd; echo $0; printenv HOME PATH SHELL; cat) > {out}/changed
        5,35 * * * /opt/run.sh now
    """
    command = ("import", "crontab", "-", "--tz", "UTC", "--dialect", "debian")
    site.serve()
    printed = site.ql3(*command, stdin=text).stdout
    assert "3 translated, 0 needing a decision, 1 broken" in printed
    assert "hunter" not in printed
    assert site.json("task", "list") == []
    for line in site.json(*command, "--apply", stdin=text)["lines"][:2]:
        site.ql3("task", "run", line["id"], "--wait")
    home = ME.pw_dir
    plain = [
        os.path.realpath(home),
        home,
        ME.pw_name,
        "/usr/bin:/bin",
        "/bin/sh",
        "hunter two",
        "one",
        "two",
    ]
    assert (out / "plain").read_text().splitlines() == plain
    changed = [str(out), "/bin/bash", str(out), "/opt/bin:/usr/bin:/bin", "/bin/bash"]
    assert (out / "changed").read_text().splitlines() == changed
    assert (
        "Switched on the Triggers of 2 Tasks" in site.ql3(*command, "--activate", stdin=text).stdout
    )
