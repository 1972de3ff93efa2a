"""Fill a SQLite deployment with many Tasks and a long history.

The history is written with SQL, since a million real Runs would take an hour.
"""

import os
import time
import zoneinfo
from contextlib import closing

from browser import Browser
from harness import HOUR_SECONDS, until

_DAY_MS = 86_400_000
_ZONES = sorted(zone for zone in zoneinfo.available_timezones() if "/" in zone)

_CREATE_PINS = """
    CREATE TEMP TABLE pins AS
    SELECT project_id, task_id, trigger_id,
        t.content_digest AS task_digest, r.content_digest AS trigger_digest
    FROM trigger_revisions r
    CROSS JOIN tasks t USING (project_id, task_id)
    WHERE task_id GLOB $pattern
"""
_INSERT_FINISHED_RUNS = """
    WITH RECURSIVE ago (steps) AS (
        SELECT $runs_per_task - 1
        UNION ALL
        SELECT steps - 1 FROM ago WHERE steps > 0
    )
    INSERT INTO runs (
        project_id, task_id, task_revision, task_content_digest,
        trigger_id, trigger_revision, trigger_content_digest,
        scheduled_for_ms, created_at_ms, not_before_ms, started_at_ms, finished_at_ms,
        exclusive, state, attempt, exit_code {later_columns})
    SELECT project_id, task_id, 1, task_digest,
        trigger_id, 1, trigger_digest,
        due, due, due, due + 5, due + 900,
        TRUE, iif(fails, 'failed', 'succeeded'), 1, fails {later_values}
    FROM (
        SELECT pins.*,
            $last_ms - steps * $step_ms AS due,
            (pins.rowid + steps + 1) % 100 = 0 AS fails
        FROM ago
        CROSS JOIN pins
    )
"""
_INSERT_RUNS = _INSERT_FINISHED_RUNS.format(
    later_columns=", cause, due_at_ms", later_values=", 'schedule', due"
)
_INSERT_RUNS_OF_FIRST_RELEASE = _INSERT_FINISHED_RUNS.format(later_columns="", later_values="")
_INSERT_ATTEMPTS = """
    INSERT INTO attempts (
        run_id, number, node, state, started_at_ms, finished_at_ms, exit_code, variables)
    SELECT run_id, 1, 'local', state, started_at_ms, finished_at_ms, exit_code, '{}'
    FROM runs
"""
_INSERT_FAILING = """
    INSERT INTO failing (run_id, project_id, task_id)
    SELECT run_id, project_id, task_id
    FROM runs
    WHERE state = 'failed' AND scheduled_for_ms = $last_ms
"""
_QUEUE_HALF_OF_THE_TASKS = """
    INSERT INTO runs (
        project_id, task_id, task_revision, task_content_digest, started_by, cause,
        due_at_ms, created_at_ms, not_before_ms, exclusive)
    SELECT project_id, task_id, revision, content_digest, 'owner', 'manual',
        $now_ms, $now_ms, $not_before_ms, TRUE
    FROM tasks
    WHERE task_id GLOB 'task-*[02468]'
"""
_MAKE_MOST_TRIGGERS_STALE = "UPDATE triggers SET state = 'stale' WHERE task_id GLOB 'task-*[1-9]'"


def task_name(number):
    """Return the id of one of the numbered Tasks."""
    return f"task-{number:06}"


def team_label(number):
    """Return labels that one Task in a hundred shares."""
    return {"team": f"t{number % 100}"}


def edit_request(task_id, command):
    """Return the API's request that gives a Task another command."""
    return {"taskId": task_id, "options": {"command": command}, "repin": True}


def is_empty(deployment):
    """Tell whether a deployment has yet to be filled."""
    return not deployment.value("SELECT count(*) FROM tasks")


def fill(deployment, count, *, varied, is_first_release=False):
    """Add Tasks with nine Runs each, and the Task `busy` with a tenth of all Runs.

    One Run in a hundred has failed.
    """
    hour_ago = time.time() - HOUR_SECONDS
    daily = {"command": "true", "cron": time.strftime("%M %H * * *", time.gmtime(hour_ago))}
    tasks = {}
    for number in range(count):
        task = _varied_task(number) if varied else daily
        tasks[task_name(number)] = task | {"labels": team_label(number)}
    tasks["busy"] = daily
    tasks["edited"] = daily
    tasks["loud"] = {"command": "seq 40000000 | head -c 300000000"}
    deployment.apply(tasks)

    last_ms = int(hour_ago // 60) * 60_000
    sql = _INSERT_RUNS_OF_FIRST_RELEASE if is_first_release else _INSERT_RUNS
    with closing(deployment.connect()) as connection, connection:
        connection.execute("PRAGMA cache_size = -400000")
        connection.execute("BEGIN")
        insert_runs(connection, "task-*", sql, runs_per_task=9, last_ms=last_ms, step_ms=_DAY_MS)
        insert_runs(connection, "busy", sql, runs_per_task=count, last_ms=last_ms, step_ms=1000)
        connection.execute(_INSERT_ATTEMPTS)
        connection.execute(_INSERT_FAILING, {"last_ms": last_ms})


def _varied_task(number):
    """Return a Task with a schedule of its own, which is not due within a month."""
    hours, minute = divmod(number, 60)
    days, hour = divmod(hours, 24)
    months, day = divmod(days, 28)
    month = (time.gmtime().tm_mon + 1 + months % 9) % 12 + 1
    return {
        "cron": f"{minute} {hour} {day + 1} {month} *",
        "timezone": _ZONES[number % len(_ZONES)],
        "name": f"Job {number}",
        "command": f"echo {number}",
    }


def insert_runs(connection, pattern, sql=_INSERT_RUNS, *, runs_per_task, last_ms, step_ms):
    """Give the Tasks that match a pattern finished Runs, oldest first."""
    connection.execute(_CREATE_PINS, {"pattern": pattern})
    connection.execute(
        sql, {"runs_per_task": runs_per_task, "last_ms": last_ms, "step_ms": step_ms}
    )
    connection.execute("DROP TABLE pins")


def furnish(deployment, count, *, varied):
    """Add Variables, subscriptions and a log to a filled deployment, through the API.

    With `varied`, the log is huge, and there are many revisions, waiting Runs and stale Triggers.
    """
    with deployment.serving(), closing(Browser(deployment)) as browser:
        _add_variables(browser)
        _add_subscriptions(browser)
        if not varied:
            browser.send("POST", "/api/v1/task/edit", edit_request("loud", "seq 1000"))
        _run_loud_task(deployment, browser)
        if varied:
            for number in range(count // 20):
                browser.send("POST", "/api/v1/task/edit", edit_request("edited", f"echo {number}"))
    if varied:
        now_ms = int(time.time() * 1000)
        times = {"now_ms": now_ms, "not_before_ms": now_ms + 30 * _DAY_MS}
        with closing(deployment.connect()) as connection, connection:
            connection.execute(_QUEUE_HALF_OF_THE_TASKS, times)
            connection.execute(_MAKE_MOST_TRIGGERS_STALE)


def _add_variables(browser):
    """Add 200 entries of 20 Variables."""
    entries = [
        {"name": f"COOKIE_{number % 20}", "value": f"key={os.urandom(40).hex()};pin={number};"}
        for number in range(200)
    ]
    browser.send("POST", "/open/envs", entries)


def _add_subscriptions(browser):
    """Add 20 subscriptions, which are disabled and so never pulled."""
    for number in range(20):
        subscription = {
            "type": "public-repo",
            "url": f"https://git.invalid/demo/jobs{number}.git",
            "alias": f"jobs{number}",
        }
        added = browser.send("POST", "/open/subscriptions", subscription)["data"]
        browser.send("PUT", "/open/subscriptions/disable", [added["id"]])


def _run_loud_task(deployment, browser):
    run_id = browser.send("POST", "/api/v1/run/start", {"taskId": "loud"})["run"]["runId"]
    finish_time = "SELECT finished_at_ms FROM runs WHERE run_id = $run_id"
    browser.close()  # The server would not keep an idle connection for that long.
    until(lambda: deployment.value(finish_time, run_id=run_id))
