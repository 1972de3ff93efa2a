"""Guards: what the translated lines do in real shells, and what ql3 then says of their Runs."""

import fcntl
import subprocess

import pytest
from support.world import START

from ql3.importers import crontab
from ql3.importers.crontab.guards import IDLE_EXIT

GUARDED = (
    "test -x {path} && work",
    "[ -x {path} ]&&work >/dev/null 2>&1 # why",
    "command -v {path} >/dev/null 2>&1 && work",
    '[ -d / ] && [ "$(echo "a;b" | wc -l)" -eq 1 ] && test -x {path} -a \\! -d /none && work',
    "cd / && test -x {path} && sleep 0 && work",
    "test -x {path} && {{ [ -r /none ] && . /none ; nice -n1 work ; }}",
    "[ -d / ] && if [ -x {path} ]; then work; fi",
    "if [ -x /none ]; then other; elif [ -x {path} ]; then work; fi",
    "test -x {path} || exit 0; work",
    "cd / || exit 1; test -x {path} && . work",
    "bash -c '[[ -d / && -x {path} ]] && work'",
    "test ! -x {path} || ( cd / && work )",
    "( test -x {path} && work ) 2>/dev/null",
    "timeout 60 sh -c 'test -x {path} && work'",
    "echo {path} | grep -q bin && work",
    "test -x {path} && work%input",
    "flock -n {lock} work",
    "cd / && nice flock -xw 0 {lock} -c 'work' && true",
    "( flock -n 9 || exit 1; work ) 9>{lock}",
)
UNGUARDED = (
    "test -f /srv/backup",
    "cd /srv && work",
    "work && test -s /srv/out && curl example.org",
    "work; [ $? -eq 0 ] && curl example.org",
    "test -x /opt/p || exit 1; work",
    "test -x /opt/p && work || echo failed",
    "test -x /opt/p && work &",
    "pgrep server || server",
    "test -x /opt/p || echo gone",
    "if work; then curl example.org; fi",
    "if [ -x /opt/p ]; then work; else other; fi",
    "work | grep -q OK && curl example.org",
    "grep paid orders > paid && work",
    "echo 'test -x p && p'",
    "flock /run/lock work -n",
    "flock -n -E 0 /run/lock work",
    "test -x 'open && work",
)


def read(tmp_path, commands):
    (tmp_path / "jobs").write_text("".join(f"0 3 * * * {command}\n" for command in commands))
    form = crontab.Format(timezone="UTC", system=False, local=False, dialect="debian")
    return crontab.read(str(tmp_path / "jobs"), form, START).tasks


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_false_guard_is_told_from_the_success_and_the_failure_of_the_work(tmp_path, shell):
    work = tmp_path / "work"
    work.write_text("#!/bin/sh\nexit $CODE\n")
    work.chmod(0o755)

    def exit_codes(path, lock, code):
        rows = read(tmp_path, [each.format(path=path, lock=tmp_path / lock) for each in GUARDED])
        assert {(row.verdict, row.options.idle_exit) for row in rows} == {("translated", IDLE_EXIT)}
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "CODE": str(code)}
        return [subprocess.call([shell, "-c", row.options.command], env=env) for row in rows]

    with open(tmp_path / "held", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert exit_codes("/none", "held", 1) == [IDLE_EXIT] * len(GUARDED)
    assert exit_codes("/bin/sh", "free", 0) == [0] * len(GUARDED)
    assert exit_codes("/bin/sh", "free", 1) == [1] * len(GUARDED)


def test_a_line_without_a_guard_stays_as_it_is(tmp_path):
    rows = read(tmp_path, UNGUARDED)
    assert tuple(row.options.command for row in rows) == UNGUARDED
    assert not any(row.options.idle_exit for row in rows)
    assert "comes after other work" in rows[3].reasons[-1]


def test_an_adopted_guard_and_its_settings_give_a_true_account(site):
    flag = site.folder / "flag"
    text = (
        "RAILS_ENV=production\nAPI_TOKEN=swordfish\n"
        f"0 3 * * * test -e {flag} && echo $RAILS_ENV $API_TOKEN && false\n"
    )
    site.ql3("init")
    report = site.json("import", "crontab", "-", "--tz", "UTC", "--apply", stdin=text)
    task_id = report["lines"][0]["id"]
    assert "had nothing to do" in site.ql3("task", "run", task_id, "--wait").stderr
    flag.touch()
    assert site.ql3("task", "run", task_id, "--wait", code=1).stdout == "production ***\n"
    listed = site.ql3("run", "list").stdout
    assert "idle" in listed
    assert "failed" in listed
