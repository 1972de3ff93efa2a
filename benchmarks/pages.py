"""Measure the API and the panel of a large deployment, over HTTP on loopback."""

import argparse
import http.client
import itertools
import os
import re
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlencode, urlsplit

import psutil
from harness import Deployment, anonymous_mib, until

SETTLING_SECONDS = 6
"""Longer than ql3's longest sleep, so that its periodic work has happened once."""
DAY_MS = 86_400_000

_RUNS = """WITH RECURSIVE ago(n) AS (SELECT ? UNION ALL SELECT n - 1 FROM ago WHERE n > 1)
    INSERT INTO runs (project_id, task_id, task_revision, task_content_digest, trigger_id, trigger_revision,
        trigger_content_digest, scheduled_for_ms, created_at_ms, not_before_ms, started_at_ms, finished_at_ms,
        exclusive, state, attempt, exit_code)
    SELECT project_id, task_id, 1, task_digest, trigger_id, 1, trigger_digest, due, due, due, due + 5, due + 900,
        TRUE, iif(fails, 'failed', 'succeeded'), 1, fails
    FROM (SELECT pins.*, ? - n * ? due, (pins.rowid + n) % 100 = 0 fails FROM ago CROSS JOIN pins)"""
_PINS = """CREATE TEMP TABLE pins AS
    SELECT project_id, task_id, trigger_id, t.content_digest task_digest, r.content_digest trigger_digest
    FROM trigger_revisions r CROSS JOIN tasks t USING (project_id, task_id) WHERE task_id GLOB ?"""


def name(number):
    return f"task-{number:06}"


def fill(deployment, count):
    """Daily Tasks with nine Runs each, and one Task with a tenth of all Runs. One Run in a hundred has failed."""
    hour_ago = time.time() - 3600
    daily = {"command": "true", "cron": time.strftime("%M %H * * *", time.gmtime(hour_ago))}
    tasks = {name(n): daily | {"labels": {"team": f"t{n % 100}"}} for n in range(count)}
    deployment.apply(tasks | {"busy": daily})
    last_ms = int(hour_ago // 60) * 60_000
    with closing(deployment.connect()) as connection, connection:
        connection.execute("PRAGMA cache_size = -400000")
        connection.execute("BEGIN")
        for pattern, each, step_ms in (("task-*", 9, DAY_MS), ("busy", count, 1000)):
            connection.execute(_PINS, (pattern,))
            connection.execute(_RUNS, (each, last_ms + step_ms, step_ms))
            connection.execute("DROP TABLE pins")
        connection.execute(
            "INSERT INTO attempts (run_id, number, node, state, started_at_ms, finished_at_ms, exit_code, variables)"
            " SELECT run_id, 1, 'local', state, started_at_ms, finished_at_ms, exit_code, '{}' FROM runs"
        )
        connection.execute(
            "INSERT INTO failing SELECT run_id, project_id, task_id FROM runs"
            " WHERE state = 'failed' AND scheduled_for_ms = ?",
            (last_ms,),
        )


def api_pages(count):
    searches = ["", f"after={name(count - 100)}", "text=task-0001", "text=nothing", "label=team=t7", "label=no=such"]
    searches += [f"only={only}" for only in ("enabled", "disabled", "archived", "stopped")]
    runs = ["", "after=100", "taskId=busy", "state=failed", "state=lost", "state=running", "taskId=busy&state=lost"]
    paths = [
        *(f"task/search?limit=50&{query}".rstrip("&") for query in searches),
        *("task/search", "task/list", f"task/list?after={name(count - 300)}", "trigger/list", "trigger/search"),
        *(f"run/list?{query}".rstrip("?") for query in runs),
        *(f"{path}?taskId={task}" for path in ("task/show", "why", "task/record") for task in (name(7), "busy")),
        *("run/show?runId=77", "status", "timeline", "audit/list"),
    ]
    return [*(f"/api/v1/{path}" for path in paths), "/healthz", "/metrics"]


def panel_pages(count):
    searches = [f"after={name(count - 100)}", "text=nothing", "label=team=t7", "label=no=such", "only=disabled"]
    return [
        *("/", "/tasks", *(f"/tasks?{query}" for query in searches), "/tasks/new"),
        *(f"/task?id={name(7)}", "/task?id=busy", "/task/revisions?id=busy", "/task/edit?id=busy"),
        *("/runs", "/runs?state=lost", "/runs?after=100", "/runs/77", "/variables", "/scripts", "/account"),
        *(f"/settings/{page}" for page in ("people", "tokens", "channels", "audit", "backup")),
    ]


class Browser:
    """Holds both a token and a sign-in."""

    def __init__(self, deployment):
        link = urlsplit(deployment.ql3("login")["url"])
        self._connection = http.client.HTTPConnection(link.netloc)
        token = deployment.ql3("token", "add", f"pages-{time.time_ns()}", "--role", "owner")["token"]
        self._token, self._cookies = token, []
        csrf = re.search(r'name="csrf" value="(\w+)"', self.fetch("/login").decode())[1]
        self.fetch("/login", f"{link.query}&{urlencode({'csrf': csrf})}", 303)

    def fetch(self, path, form=None, status=200):
        headers = {"Authorization": f"Bearer {self._token}", "Cookie": "; ".join(self._cookies)}
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        self._connection.request("POST" if form else "GET", path, form, headers)
        response = self._connection.getresponse()
        body = response.read()
        if response.status != status:
            raise RuntimeError(f"{path} answered {response.status}: {body[:500]}")
        self._cookies += [cookie.partition(";")[0] for cookie in response.headers.get_all("set-cookie", [])]
        return body

    def timed(self, path):
        started = time.perf_counter()
        self.fetch(path)
        return 1000 * (time.perf_counter() - started)

    def close(self):
        self._connection.close()


def report(title, samples, goal=None):
    spread = f"{min(samples):,.1f} to {max(samples):,.1f}, n={len(samples)}"
    over = "over the goal" if goal and median(samples) >= goal else ""
    print(f"  {title:52} median {median(samples):7,.1f}   {spread:26}{over}".rstrip(), flush=True)


def _pages(deployment, title, paths, goal, rounds):
    print(f"\n{title}, ms (goal: under {goal})")
    with deployment.serving(), closing(Browser(deployment)) as browser:
        for path in paths:
            report(path, [browser.timed(path) for _ in range(4 + 5 * rounds)][4:], goal)


def api(deployment, count, rounds):
    _pages(deployment, "API pages", api_pages(count), 10, rounds)


def panel(deployment, count, rounds):
    _pages(deployment, "Panel pages", panel_pages(count), 50, rounds)


def first(deployment, count, rounds):
    print("\nThe first answer after idleness, ms (goal: under 500)")
    with deployment.serving("--panel-idle", "1s") as daemon:
        browser = Browser(deployment)
        for path in ("/api/v1/status", "/login", "/"):
            samples = []
            for _ in range(1 + rounds):
                browser.close()
                until(lambda: not daemon.children())
                samples.append(browser.timed(path))
            report(path, samples[1:], 500)
        browser.close()


def memory(deployment, count, rounds):
    print("\nIdle anonymous memory, MiB (goal: the same with the port open)")
    for title, listen in (("no port", "none"), ("port open, after a visit", "127.0.0.1:0")):
        with deployment.serving("--listen", listen, "--panel-idle", "1s") as daemon:
            if listen != "none":
                with closing(Browser(deployment)) as browser:
                    browser.fetch("/")
                    report("during that visit", [anonymous_mib([daemon, *daemon.children()])])
            time.sleep(SETTLING_SECONDS)
            report(title, [anonymous_mib([daemon, *daemon.children(recursive=True)])])


def lateness(deployment, count, rounds):
    print("\nFrom the due second to a job's first instruction, ms (goal: the same while someone browses)")
    stamps = deployment.folder / "stamps"
    stamps.touch()
    deployment.apply({"tick": {"command": f"date +%s.%N >> {stamps}", "cron": "* * * * * *", "enabled": True}})
    with deployment.serving(), closing(Browser(deployment)) as browser:
        paths = itertools.cycle(panel_pages(count))
        for title, act in (
            ("browsing without a pause", lambda: browser.fetch(next(paths))),
            ("nobody browsing", lambda: time.sleep(0.5)),
        ):
            start = int(time.time()) + 2  # Earlier firings catch up on the start.
            while time.time() < start + 5 * rounds - 0.5:
                act()
            report(title, [1000 * (at % 1) for at in map(float, stamps.read_text().split()) if at >= start])
        deployment.ql3("task", "archive", "tick")


class Large(Deployment):
    @contextmanager
    def serving(self, *arguments):
        daemon = self.serve("--keep-runs", "1000000000", *arguments)
        try:
            yield daemon
        finally:
            children = daemon.children(recursive=True)
            daemon.terminate()
            daemon.wait()
            psutil.wait_procs(children, timeout=10)


MEASURES = {measure.__name__: measure for measure in (api, panel, first, memory, lateness)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}; by default all")
    parser.add_argument("--tasks", type=int, default=100_000, help="there are ten times as many Runs")
    parser.add_argument("--rounds", type=int, default=3, help="samples of first answers; five times as many of others")
    parser.add_argument("--folder", type=Path, help="keep the deployment here, and use it again")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed ql3 has its bytecode.
    with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        deployment = Large(folder)
        if not deployment.value("SELECT count(*) FROM tasks"):
            fill(deployment, options.tasks)
        tasks, runs = (deployment.value(f"SELECT count(*) FROM {table}") for table in ("tasks", "runs"))
        print(f"{tasks:,} Tasks and {runs:,} Runs")
        for measure in options.measures or MEASURES:
            MEASURES[measure](deployment, options.tasks, options.rounds)


if __name__ == "__main__":
    main()
