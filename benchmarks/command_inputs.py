"""The files that commands.py hands to the commands. They are the same in every run."""

import json
import random
import sqlite3
import subprocess
import uuid
import zoneinfo
from contextlib import closing

from large_deployment import task_name, team_label

from ql3.model import zones

_ZONES = sorted(zone for zone in zoneinfo.available_timezones() if zone.lower() in zones.names())
_SCRIPT_LINES = 440
"""They make about 20 kB."""


def expressions(count):
    """Return different cron expressions: daily, weekly, monthly, stepped and listed ones."""
    generator = random.Random(count)
    # A dict keeps the order, as a set would not.
    found = {}
    while len(found) < count:
        found[_random_expression(generator)] = None
    return list(found)


def _random_expression(generator):
    draw = generator.randrange
    minutes = generator.choice(
        [draw(60), f"{draw(30)},{draw(30, 60)}", f"{draw(10)}-59/{draw(10, 31)}"]
    )
    hours = generator.choice([draw(24), f"{draw(12)}-{draw(12, 24)}", f"*/{draw(2, 13)}"])
    days = generator.choice(
        ["* * *", f"* * {draw(7)}", f"{draw(1, 29)} * *", f"* * {draw(3)}-{draw(3, 7)}"]
    )
    return f"{minutes} {hours} {days}"


def write_manifest(folder, count, *, version, all_triggers=True):
    """Write a manifest whose commands differ with `version`, and return its path.

    Without `all_triggers` it leaves out nine Triggers in ten, which a changed Task leaves stale.
    """
    tasks = {}
    for number, expression in enumerate(expressions(count)):
        task = {"command": f"echo {number} {version}", "labels": team_label(number)}
        timing = {"cron": expression, "timezone": _ZONES[number % len(_ZONES)]}
        if number % 10 == 0:
            task |= timing
        elif all_triggers:
            task["triggers"] = {f"when-{number}": timing}
        tasks[task_name(number)] = task
    path = folder / "many.json"
    path.write_text(json.dumps({"tasks": tasks}))
    return path


def write_command_file(deployment, operation, fields):
    """Write a command file with new ids, and return its path."""
    event_key = "mutationId" if operation.endswith(".put") else "auditEventId"
    request = {
        "projectId": "default",
        "requestId": "bench",
        "failureAuditEventId": str(uuid.uuid4()),
        event_key: str(uuid.uuid4()),
    }
    document = {
        "schemaVersion": 1,
        "operation": operation,
        "options": deployment.ql3("init"),
        "request": request | fields,
    }
    path = deployment.root / "command.json"
    path.touch(0o600)
    path.write_text(json.dumps(document))
    return path


def write_crontab(folder, count):
    """Write a crontab, and return its path."""
    lines = [
        f"{expression} /opt/jobs/job{number}.sh >/dev/null 2>&1\n"
        for number, expression in enumerate(expressions(count))
    ]
    path = folder / "jobs.cron"
    path.write_text("".join(lines))
    return path


def write_qinglong_database(folder, count):
    """Write the database of a QingLong 2.x, and return its path."""
    rows = [
        {"name": f"Job {number}", "command": f"task job{number}.js", "schedule": expression}
        for number, expression in enumerate(expressions(count))
    ]
    path = folder / "database.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "CREATE TABLE Crontabs (id INTEGER PRIMARY KEY, name, command, schedule)"
        )
        connection.executemany(
            "INSERT INTO Crontabs (name, command, schedule) VALUES ($name, $command, $schedule)",
            rows,
        )
    return path


def write_repository(folder, count):
    """Write a Git repository of scripts that name their schedules, and return its path."""
    repository = folder / "owner" / "scripts"
    repository.mkdir(parents=True)
    for number, expression in enumerate(expressions(count)):
        head = f"/*\ncron: {expression}\n*/\nconst $ = new Env('Job {number}');\n"
        lines = [
            f"  const value{line} = await fetchPage({number}, {line});\n"
            for line in range(_SCRIPT_LINES)
        ]
        (repository / f"job{number}.js").write_text(head + "".join(lines))

    def git(*arguments):
        author = ["-c", "user.name=bench", "-c", "user.email=bench@example.org"]
        subprocess.run(["git", "-C", repository, *author, *arguments], check=True)

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "scripts")
    # A server keeps its repositories packed.
    git("gc", "-q")
    return repository
