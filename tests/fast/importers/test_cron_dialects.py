"""Crontabs of Debian, BusyBox, cronie and the BSDs, with their dialect stated and without."""

import os

import pytest
from msgspec import UNSET
from support.world import START

from ql3.importers import crontab
from ql3.importers.crontab.dialects import DIALECTS
from ql3.model.errors import Invalid

EVEN_DAYS = ",".join(map(str, range(2, 31, 2)))


def read(*lines, dialect=None, system=False):
    form = crontab.Format("UTC", system=system, local=False, dialect=dialect)
    return crontab.read_text("\n".join(lines), "jobs", form, START)


def job(*lines, dialect=None):
    (row,) = read(*lines, dialect=dialect).tasks
    return row


def fires(row):
    return row.timings[0].cron[0] if row.timings else None


@pytest.mark.parametrize(
    ("typed", "debian", "busybox"),
    [
        ("0 7 1 * 0-6", "0 7 1 * 0-6", "0 7 1 * *"),
        ("0 7 */2 * *", "0 7 */2 * *", f"0 7 {EVEN_DAYS} * *"),
        ("0 7 */2 * 1", "0 7 */2 * 1", f"0 7 {EVEN_DAYS} * 1"),
        ("0 7 1 * */2", "0 7 1 * */2", "0 7 1 * 0,2,4,6"),
        ("0 22-2 * * *", None, "0 0-2,22-23 * * *"),
        ("50-10/5 * * * *", None, "0,5,10,50,55 * * * *"),
        ("0 7 * * sat-sun", None, "0 7 * * sat-sun"),
        ("0 7 * * 5-1,3", "0 7 * * 3", "0 7 * * 0-1,3,5-6"),
        ("0 7 28-2 * 3", "0 7 * * 3", "0 7 1-2,28-31 * 3"),
    ],
)
def test_a_schedule_that_crons_read_differently_follows_the_dialect_or_waits(
    typed, debian, busybox
):
    stated = [job(f"{typed} /opt/run", dialect=name) for name in ("debian", "busybox")]
    assert [fires(row) for row in stated] == [debian, busybox]
    assert [row.verdict == "exact" for row in stated] == [debian == typed, busybox == typed]
    unstated = job(f"{typed} /opt/run")
    assert (unstated.verdict, fires(unstated)) == ("decision", debian or fires(unstated))
    assert unstated.timings
    assert any("--dialect" in reason for reason in unstated.reasons)


def test_an_ordinary_crontab_needs_no_dialect():
    source = read(
        "DB=shop",
        "*/5 * * * * /opt/poll.sh >/dev/null 2>&1",
        "0 3 * * 7 cd /srv && tar cf a.tar . # weekly",
        "30 4 1,15 * 5 ~/bin/report",
        "0 9-17/2 * jan-jun mon-fri curl -s 'http://localhost/' | grep service",
        "*/60 * 1-31 * 1-7 echo reboot",
        r"0 1 * * * /opt/dump > /tmp/$(date +\%F).sql",
        r'0 1 * * * /opt/dump > "/tmp/$(date +\%F).sql"',
    )
    assert [row.verdict for row in source.tasks] == 5 * ["exact"] + 2 * ["translated"]
    assert {(row.options.overlap, row.options.env["PATH"]) for row in source.tasks} == {
        ("allow", "/usr/bin:/bin")
    }
    assert any("--dialect" in note and "overlap" in note for note in source.notes)


@pytest.mark.parametrize(
    ("typed", "debian", "cronie", "busybox"),
    [
        (r'date "+\%F"', 'date "+%F"', 'date "+%F"', r'date "+\%F"'),
        (r"echo 'a\\b'", r"echo 'a\b'", r"echo 'a\\b'", r"echo 'a\\b'"),
        ("echo a#b", "echo a#b", "echo a#b", "echo a"),
        (r"echo a\#b", r"echo a\#b", r"echo a\#b", "echo a\\"),
        ("echo a%", "echo a", "echo a", "echo a%"),
    ],
)
def test_a_command_that_crons_read_differently_follows_the_dialect_or_waits(
    typed, debian, cronie, busybox
):
    rows = [job(f"0 3 * * * {typed}", dialect=name) for name in ("debian", "cronie", "busybox")]
    assert [row.options.command for row in rows] == [debian, cronie, busybox]
    assert "decision" not in {row.verdict for row in rows}
    unstated = job(f"0 3 * * * {typed}")
    assert (unstated.verdict, unstated.options.command) == ("decision", debian)


def test_busybox_has_sbin_plain_percent_signs_no_overlap_and_few_assignments():
    source = read(
        "HOME=/srv",
        "DB=shop",
        "SHELL = /bin/zsh",
        "0 4 * * * sysctl a%20b",
        "PATH=/opt/bin # ours",
        "# Off \\",
        "0 4 * * * swallowed",
        "0 5 * * * echo one \\",
        "two",
        "@daily echo a#b",
        dialect="busybox",
    )
    first, second, third = source.tasks
    assert (first.verdict, first.options.command) == ("exact", "sysctl a%20b")
    assert "/sbin" in first.options.env["PATH"].split(":")
    assert (first.options.overlap, first.options.cwd, source.variables) == ("skip", UNSET, [])
    assert second.options.env == {"PATH": "/opt/bin", "SHELL": "/bin/sh"}
    assert (second.row, second.options.command) == ("8", "echo one two")
    assert third.options.command == "echo a#b"
    assert any("HOME, DB, SHELL" in note for note in source.notes)
    with pytest.raises(Invalid, match="user column"):
        read("@daily root run", dialect="busybox", system=True)


@pytest.mark.parametrize(
    "command",
    ["sysctl -a", "cd / && nice -n 5 reboot", "if true; then ip a; fi", "echo $(logread)"],
)
@pytest.mark.parametrize("found_here", [True, False])
def test_a_program_in_sbin_waits_wherever_this_machine_has_it(command, found_here, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: found_here)
    row = job(f"0 4 * * * {command}")
    assert row.verdict == "decision"
    assert "/sbin" in row.options.env["PATH"].split(":")
    assert job("PATH=/sbin:/bin", f"0 4 * * * {command}").verdict == "exact"
    assert job(f"0 4 * * * {command}", dialect="debian").options.env["PATH"] == "/usr/bin:/bin"


def test_a_program_that_only_some_paths_lead_to_on_this_machine_waits(monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: path == "/usr/local/bin/restic")
    row = job("0 4 * * * restic backup")
    assert row.verdict == "decision"
    assert "/usr/local/bin" in row.options.env["PATH"].split(":")


@pytest.mark.parametrize(
    ("typed", "dialect", "choices"),
    [
        ("10~20", None, {str(minute) for minute in range(10, 21)}),
        ("~3", "cronie", {"0", "1", "2", "3"}),
        ("?10-12", "netbsd", {"10", "11", "12"}),
        ("0~5/3", "openbsd", {"0,3", "1,4", "2,5"}),
    ],
)
def test_a_random_minute_is_spread_over_its_range_and_is_the_same_next_time(
    typed, dialect, choices
):
    lines = [f"{typed} 2 * * * /opt/run {number}" for number in range(80)]
    rows = read(*lines, dialect=dialect).tasks
    assert {row.verdict for row in rows} == {"translated"}
    assert {fires(row).split()[0] for row in rows} == choices
    assert fires(job(lines[-1], dialect=dialect)) == fires(rows[-1])


@pytest.mark.parametrize(
    ("line", "owner"),
    [
        ("0~30 2 * * * run", "cronie"),
        ("-*/5 * * * * run", "cronie"),
        ("-@daily run", "cronie"),
        ("@every_minute run", "freebsd"),
        ("0 2 * * * -q run", "freebsd"),
        ("0 2 * * * -ns run", "openbsd"),
    ],
)
def test_a_form_of_some_crons_is_read_and_another_dialect_names_them(line, owner):
    for dialect in (None, owner):
        row = job(line, dialect=dialect)
        assert (row.verdict, row.options.command, len(row.timings)) == ("translated", "run", 1)
    refused = job(line, dialect="debian")
    assert refused.verdict == "broken"
    assert owner in refused.reasons[-1]


@pytest.mark.parametrize(
    ("schedule", "dialect"),
    [
        ("0 9 L * *", None),
        ("0 9 ? * 1", None),
        ("5/15 * * * *", None),
        ("5/15 * * * *", "debian"),
        ("0 9 * * 7", "busybox"),
    ],
)
def test_what_ql3_reads_and_the_cron_may_not_is_offered_as_typed(schedule, dialect):
    row = job(f"{schedule} /opt/run", dialect=dialect)
    assert (row.verdict, fires(row)) == ("decision", schedule)


def test_a_macro_in_capitals_never_ran_and_waits():
    row = job("@DAILY /opt/run", dialect="debian")
    assert (row.verdict, fires(row)) == ("decision", "0 0 * * *")


def test_a_backslash_in_front_of_the_input_stays_in_the_command():
    row = job(r"@daily echo a\\%b", dialect="debian")
    assert row.options.command.splitlines()[1:] == [r"echo a\\", "}"]


def test_flags_and_settings_become_options():
    options = job("MAILTO=me@example.org", "@daily -n -s run", dialect="openbsd").options
    assert (options.notify, options.channels) == (UNSET, ["mail-me@example.org"])
    assert options.overlap == "skip"
    pause = job("@300 run", dialect="freebsd")
    assert (pause.verdict, pause.timings[0].every) == ("decision", ["300s"])
    assert pause.options.overlap == "skip"

    lines = ("CRON_TZ=Asia/Tokyo", "RANDOM_DELAY=45", "0 3 * * * run")
    rows = [job(*lines, dialect=name) for name in ("cronie", "debian", None)]
    assert [(row.verdict, row.timings[0].timezone, row.options.delay) for row in rows] == [
        ("translated", "Asia/Tokyo", "45m"),
        ("translated", "UTC", UNSET),
        ("decision", "Asia/Tokyo", UNSET),
    ]
    assert job("CRON_TZ=UTC", "0 3 * * * run").verdict == "exact"


def test_ids_are_those_of_0_1_0_in_every_dialect():
    lines = ("0 7 1 * 0-6 echo a%b#c", "0 3 * * * -n run", "0 5 * * * echo one \\")
    released = ["echo-1dce35", "run-d521be", "echo-3177c3"]
    for dialect in (None, *DIALECTS):
        rows = read(*lines, dialect=dialect).tasks
        assert [row.former_id or row.task_id for row in rows] == released


def test_a_folder_has_the_files_that_its_cron_reads(tmp_path):
    for name in ("backup.cron", "old.rpmsave"):
        (tmp_path / name).write_text("@daily root run\n")
        (tmp_path / name).chmod(0o644)
    form = crontab.Format("UTC", system=True, local=False)
    source = crontab.read(str(tmp_path), form._replace(dialect="cronie"), START)
    assert [row.row for row in source.tasks] == ["backup.cron:1"]
    source = crontab.read(str(tmp_path), form, START)
    assert source.tasks == []
    assert "cronie" in source.notes[0]
