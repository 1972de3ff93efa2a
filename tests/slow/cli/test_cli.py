"""The everyday commands, as real processes."""

import json
import os
import pty
import re
import shutil
import subprocess

import click
import pytest
from support.site import BIN, until

from ql3.cli import display
from ql3.cli.program import ql3

HEAVY_PACKAGES = {
    "starlette",
    "uvicorn",
    "jinja2",
    "apprise",
    "requests",
    "rich",
    "click",
    "yaml",
    "psycopg",
}


@pytest.fixture
def ready(site):
    """Return a Site with a deployment."""
    site.ql3("init")
    return site


def test_a_daemon_runs_an_added_task_on_time_and_imports_nothing_heavy(site):
    site.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    daemon = site.serve()
    del site.environment["PYTHONPROFILEIMPORTTIME"]
    added = site.ql3("task", "add", "tick", "--cron", "* * * * * *", "--", "date", "+year %Y")
    assert "No daemon" not in added.stderr

    def succeeded_runs():
        return [run for run in site.json("run", "list") if run["state"] == "succeeded"]

    run = until(succeeded_runs)[-1]
    assert (run["taskId"], run["exitCode"]) == ("tick", 0)
    assert (run["taskRevision"], run["triggerRevision"]) == (1, 1)
    assert run["scheduledForMs"] % 1000 == 0
    assert 0 <= run["createdAtMs"] - run["scheduledForMs"] < 5000
    assert re.fullmatch(r"year \d{4}\n", site.ql3("run", "logs", run["runId"]).stdout)
    assert re.search(r"tick +succeeded|succeeded +tick", site.ql3("run", "list").stdout)
    assert "another daemon serves" in site.ql3("serve", code=1).stderr

    site.ql3("task", "disable", "tick")
    # `ql3 serve` replaces itself with a fresh interpreter, whose report has the second heading.
    _, _, daemon_report, *_ = daemon.log.read_text().split("| imported package")
    imported = set(re.findall(r"\| +(\w+)[\w.]*$", daemon_report, re.MULTILINE))
    assert {"ql3", "sqlite3"} <= imported
    assert not imported & HEAVY_PACKAGES


def test_only_init_and_serve_create_a_deployment_and_it_is_private(site):
    assert "ql3 init" in site.ql3("task", "list", code=1).stderr
    assert not site.root.exists()
    options = site.json("init")
    assert site.json("init") == options
    modes = {
        key: os.stat(path).st_mode & 0o777 for key, path in options.items() if key != "profile"
    }
    assert modes == {
        "deploymentRoot": 0o700,
        "databasePath": 0o600,
        "ownerPepperKeyringDirectory": 0o700,
        "credentialFilePath": 0o600,
    }
    site.root.chmod(0o755)
    assert "chmod 700" in site.ql3("task", "list", code=1).stderr


def test_adding_records_and_shows_the_callers_directory_program_and_zone(ready):
    ready.environment["TZ"] = "Asia/Kolkata"
    done = ready.ql3(
        "task", "add", "job", "--cron", "@daily", "--env", "A=b=c", "--", "echo", "--json", "a b"
    )
    for shown in (
        f"{shutil.which('echo')} --json 'a b'",
        str(ready.folder),
        "0 0 * * * (Asia/Calcutta)",
        "A=b=c",
    ):
        assert shown in done.stdout
    assert "No daemon serves" in done.stderr


def test_a_schedule_never_stops_by_surprise(ready):
    ready.ql3("task", "add", "job", "--cron", "0 3 * * *", "--", "echo one")
    assert "--repin" in ready.ql3("task", "edit", "job", "--", "echo two", code=1).stderr
    assert "job:1" in ready.ql3("task", "edit", "job", "--no-repin", "--", "echo two").stderr
    assert "STALE" in ready.ql3("task", "list").stdout
    assert "STALE" in ready.ql3("trigger", "list").stdout
    assert "ql3 trigger repin" in ready.ql3("status", code=1).stdout
    assert "~ command: echo one → echo two" in ready.ql3("task", "diff", "job").stdout
    ready.ql3("trigger", "repin", "job")

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    command = [BIN / "ql3", "task", "rollback", "job"]
    done = subprocess.run(
        command, stdin=terminal, capture_output=True, text=True, env=ready.environment, timeout=60
    )
    os.close(keyboard)
    os.close(terminal)
    assert "Repin them?" in done.stderr
    (trigger,) = ready.json("trigger", "list")
    assert (trigger["revision"], trigger["taskRevision"]) == (3, 3)
    assert (trigger["enabled"], trigger["stale"]) == (True, False)
    assert ready.ql3("task", "history", "job").stdout.count("by owner at the console") == 4
    assert len(ready.ql3("trigger", "history", "job").stdout.splitlines()) == 4
    assert "At 03:00" in ready.ql3("trigger", "show", "job").stdout


def test_bad_input_exits_1_with_its_remedy_and_bad_usage_exits_2(ready):
    for arguments, code, message in (
        (["--cron", "0 25 * * *", "--", "true"], 1, "hour field: 25 is out of range; use 0 to 23"),
        (
            ["--cron", "0 3 * * *", "--tz", "Berlin", "--", "true"],
            1,
            "timezone: unknown time zone; use a name",
        ),
        (["--", "no-such-program", "x"], 1, "not on your PATH"),
        (["--name", os.fsdecode(b"\xff"), "--", "true"], 1, "UTF-8"),
        (["--env", "A", "--", "true"], 2, "A=VALUE"),
        (["--cron", "0", "3", "*", "*", "*", "--", "true"], 2, "five fields in quotes"),
        (["--cron", "", "--", "true"], 2, "schedule is empty"),
        ([], 2, "after --"),
    ):
        assert message in ready.ql3("task", "add", "job", *arguments, code=code).stderr


def test_an_error_as_json_has_a_code_a_message_and_parameters(ready):
    error = json.loads(ready.ql3("task", "show", "job", "--json", code=1).stderr)
    assert error["code"] == "NOT_FOUND"
    error = json.loads(ready.ql3("var", "get", "TOKEN", "--version", 2, "--json", code=1).stderr)
    assert error == {
        "code": "NOT_FOUND",
        "message": "there is no version 2 of the Variable TOKEN; set it with `ql3 var set TOKEN`",
        "parameters": {"name": "TOKEN", "project": "default", "version": 2},
    }


def test_next_needs_no_deployment_and_shows_a_sentence_with_its_times(site):
    options = ["--tz", "Europe/Berlin", "--after", "2027-03-27 12:00", "-n", 2]
    arguments = ["next", "30 2 * * *", *options]
    assert site.json(*arguments) == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
    assert "At 02:30 every day" in site.ql3(*arguments).stdout
    assert "wider than its range" in site.ql3("next", "*/90 * * * *").stderr


def test_check_exits_1_until_a_file_is_applied_and_lists_span_all_pages(ready):
    ids = [f"job-{number:03}" for number in range(300)]
    declared = {
        "timezone": "UTC",
        "tasks": {task_id: {"command": "echo 龙", "cron": "0 3 * * *"} for task_id in ids},
    }
    (ready.folder / "tasks.json").write_text(json.dumps(declared))
    dry_run = ready.ql3("apply", "tasks.json", "--dry-run")
    assert "Nothing was written." in dry_run.stderr
    assert "+ 300 Tasks (new): job-000, job-001, job-002 and 297 more" in dry_run.stdout
    assert ready.ql3("apply", "tasks.json", "--dry-run", "--all").stdout.count("+ Task ") == 300
    ready.ql3("apply", "tasks.json", "--check", code=1)
    ready.ql3("apply", "tasks.json")
    assert [task["taskId"] for task in ready.json("task", "list")] == ids
    assert [trigger["taskId"] for trigger in ready.json("trigger", "list")] == ids
    ready.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    exported = ready.ql3("export").stdout
    assert "Nothing to change" in ready.ql3("apply", "-", "--check", stdin=exported).stdout


def test_the_shell_completes_commands_and_task_ids(ready):
    ready.ql3(
        "apply", "-", stdin="tasks: {backup: {command: a}, bake: {command: b}, bz: {command: c}}"
    )
    assert "_QL3_COMPLETE" in ready.ql3("completion", "bash").stdout
    for words, offered in (("ql3 tr", ["trigger"]), ("ql3 task show ba", ["backup", "bake"])):
        ready.environment |= {
            "_QL3_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert ready.ql3().stdout.split() == [f"plain,{word}" for word in offered]


def test_every_command_has_help_and_takes_json():
    def leaves(command):
        if not isinstance(command, click.Group):
            yield command
            return
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from leaves(command.get_command(context, name))

    commands = list(leaves(ql3))
    assert len(commands) > 40
    for command in commands:
        assert command.help, command.name
        assert ["--json"] in [parameter.opts for parameter in command.params], command.name


@pytest.mark.parametrize("state", ["stale", "damaged", "unsupported"])
def test_a_state_that_needs_a_person_is_red_and_in_capitals(state):
    (line,) = display.table((), [[display.State(state)]])
    assert line == click.style(state.upper(), fg="red")


def test_a_table_lines_up_wide_characters_and_lets_no_text_steer_the_terminal():
    assert list(display.table((), [("备份", "a"), ("x", "\x1b[2J\n")])) == [
        "备份  a",
        r"x     \x1b[2J\n",
    ]


def test_pruning_spares_the_tasks_of_another_file_that_has_the_same_name(ready):
    for name in ("one", "two"):
        (ready.folder / name).mkdir()
        (ready.folder / name / "tasks.yaml").write_text(f"tasks: {{{name}: {{command: date}}}}")
        ready.ql3("apply", f"{name}/tasks.yaml", "--prune")
    assert [task["taskId"] for task in ready.json("task", "list")] == ["one", "two"]
    assert "`name`" in ready.ql3("apply", "-", "--prune", stdin="tasks: {}", code=1).stderr
    assert "came from" in ready.ql3("apply", "-", stdin="tasks: {one: {command: other}}").stderr


def test_init_saves_its_settings_and_a_lifetime_needs_its_unit(site):
    assert "unit" in site.ql3("init", "--keep-logs", "30", code=1).stderr
    site.ql3("init", "--job-path", '/odd "path"', "--keep-logs", "3d")
    site.ql3("task", "add", "job", "--", "command echo $PATH")
    assert site.ql3("task", "run", "job", "--wait").stdout == '/odd "path"\n'
