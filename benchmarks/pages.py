"""Measure the API, the panel and the Open API of a large deployment, over HTTP on loopback."""

import argparse
import http.client
import itertools
import json
import os
import re
import tempfile
import time
import zoneinfo
from contextlib import closing, contextmanager
from functools import partial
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
_QUEUE = """INSERT INTO runs (project_id, task_id, task_revision, task_content_digest, started_by, created_at_ms,
        not_before_ms, exclusive)
    SELECT project_id, task_id, revision, content_digest, 'owner', ?, ?, TRUE FROM tasks
    WHERE task_id GLOB 'task-*[02468]'"""


def name(number):
    return f"task-{number:06}"


def _unlike(number, zones):
    """A schedule of its own, which is not due within a month."""
    month = (time.gmtime().tm_mon + 1 + number // 40_320 % 9) % 12 + 1
    cron = f"{number % 60} {number // 60 % 24} {number // 1440 % 28 + 1} {month} *"
    return {
        "cron": cron,
        "timezone": zones[number % len(zones)],
        "name": f"Job {number}",
        "command": f"echo {number}",
    }


def fill(deployment, count, varied):
    """Tasks with nine Runs each, and one Task with a tenth of all Runs. One Run in a hundred has failed."""
    hour_ago, zones = (
        time.time() - 3600,
        sorted(each for each in zoneinfo.available_timezones() if "/" in each),
    )
    daily = {"command": "true", "cron": time.strftime("%M %H * * *", time.gmtime(hour_ago))}
    tasks = {
        name(n): (_unlike(n, zones) if varied else daily) | {"labels": {"team": f"t{n % 100}"}}
        for n in range(count)
    }
    deployment.apply(
        tasks
        | {"busy": daily, "edited": daily, "loud": {"command": "seq 40000000 | head -c 300000000"}}
    )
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


def furnish(deployment, count, varied):
    """What goes in through the API: 20 subscriptions, 200 entries of 20 Variables, a log and a chain of revisions."""
    with deployment.serving(), closing(Browser(deployment)) as browser:
        entries = [
            {"name": f"COOKIE_{n % 20}", "value": f"key={os.urandom(40).hex()};pin={n};"}
            for n in range(200)
        ]
        browser.send("POST /open/envs", entries)
        for n in range(20):  # They are never pulled.
            where = {
                "type": "public-repo",
                "url": f"https://git.invalid/demo/jobs{n}.git",
                "alias": f"jobs{n}",
            }
            added = browser.send("POST /open/subscriptions", where)["data"]
            browser.send("PUT /open/subscriptions/disable", [added["id"]])
        if not varied:
            browser.send("POST /api/v1/task/edit", _edit("loud", "seq 1000"))
        run_id = browser.send("POST /api/v1/run/start", {"taskId": "loud"})["run"]["runId"]
        until(lambda: deployment.value("SELECT finished_at_ms FROM runs WHERE run_id = ?", run_id))
        for n in range(count // 20 * varied):
            browser.send("POST /api/v1/task/edit", _edit("edited", f"echo {n}"))
    if varied:
        with closing(deployment.connect()) as connection, connection:
            connection.execute(_QUEUE, (now_ms := int(time.time() * 1000), now_ms + 30 * DAY_MS))
            connection.execute(
                "UPDATE triggers SET state = 'stale' WHERE task_id GLOB 'task-*[1-9]'"
            )


def _edit(task_id, command):
    return {"taskId": task_id, "options": {"command": command}, "repin": True}


def api_pages(count, loud_run):
    searches = [
        "",
        f"after={name(count - 100)}",
        "text=task-0001",
        "text=nothing",
        "label=team=t7",
        "label=no=such",
    ]
    searches += [f"only={only}" for only in ("enabled", "disabled", "archived", "stopped")]
    runs = [
        "",
        "after=100",
        "taskId=busy",
        "state=failed",
        "state=lost",
        "state=running",
        "taskId=busy&state=lost",
    ]
    runs += ["state=queued", "state=retry_wait", f"taskId={name(7)}&state=failed"]
    paths = [
        *(f"task/search?limit=50&{query}".rstrip("&") for query in searches),
        *(
            "task/search",
            "task/list",
            f"task/list?after={name(count - 300)}",
            "trigger/list",
            "trigger/search",
        ),
        *(f"run/list?{query}".rstrip("?") for query in runs),
        *(
            f"{path}?taskId={task}"
            for path in ("task/show", "why", "task/record")
            for task in (name(7), "busy", "edited")
        ),
        *(
            "task/history?taskId=edited&limit=50",
            f"run/log?runId={loud_run}&offset=-65536",
            "subscription/list",
        ),
        *("run/show?runId=77", "status", "timeline", "audit/list"),
    ]
    return [*(f"/api/v1/{path}" for path in paths), "/healthz", "/metrics"]


def panel_pages(count, loud_run):
    searches = [
        f"after={name(count - 100)}",
        "text=nothing",
        "label=team=t7",
        "label=no=such",
        "only=disabled",
    ]
    searches += ["only=stopped"]
    return [
        *("/", "/tasks", *(f"/tasks?{query}" for query in searches), "/tasks/new"),
        *(f"/task?id={name(7)}", "/task?id=busy", "/task/revisions?id=busy", "/task/edit?id=busy"),
        *(
            "/runs",
            "/runs?state=lost",
            "/runs?after=100",
            "/runs/77",
            "/variables",
            "/scripts",
            "/account",
        ),
        *(
            "/task?id=edited",
            "/task/revisions?id=edited",
            "/runs?state=queued",
            f"/runs/{loud_run}",
        ),
        *("/scripts/subscriptions", "/scripts/packages"),
        *(
            f"/settings/{page}"
            for page in ("people", "tokens", "apps", "channels", "audit", "backup")
        ),
    ]


class Browser:
    """Holds a token, an app's token and a sign-in."""

    def __init__(self, deployment):
        link = urlsplit(deployment.ql3("login")["url"])
        self._connection = http.client.HTTPConnection(link.netloc)
        token = deployment.ql3(
            "token", "add", f"pages-{time.time_ns()}", "--role", "owner", "--manage"
        )["token"]
        self._token, self._cookies = token, []
        csrf = re.search(r'name="csrf" value="(\w+)"', self.fetch("/login").decode())[1]
        self.fetch("/login", f"{link.query}&{urlencode({'csrf': csrf})}", 303)
        scopes = (f"--scope={scope}" for scope in ("envs", "crons", "logs", "subscriptions"))
        app = deployment.ql3("app", "add", f"pages-{time.time_ns()}", *scopes)
        self._app_token = ""
        secret = urlencode({"client_id": app["clientId"], "client_secret": app["clientSecret"]})
        self._app_token = self.send(f"GET /open/auth/token?{secret}")["data"]["token"]

    def fetch(self, path, form=None, status=200):
        return self._ask(
            "POST" if form else "GET", path, form, "application/x-www-form-urlencoded", status
        )

    def send(self, line, body=None):
        return json.loads(
            self._ask(*line.split(), body and json.dumps(body).encode(), "application/json", 200)
        )

    def _ask(self, method, path, content, kind, status):
        token = self._app_token if path.startswith("/open/") else self._token
        headers = {
            "Authorization": f"Bearer {token}",
            "Cookie": "; ".join(self._cookies),
            "Content-Type": kind,
        }
        self._connection.request(method, path, content, headers)
        response = self._connection.getresponse()
        body = response.read()
        if response.status != status:
            raise RuntimeError(f"{path} answered {response.status}: {body[:500]}")
        self._cookies += [
            cookie.partition(";")[0] for cookie in response.headers.get_all("set-cookie", [])
        ]
        return body

    def close(self):
        self._connection.close()


def timed(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - started)


def report(title, samples, goal=None):
    spread = f"{min(samples):,.1f} to {max(samples):,.1f}, n={len(samples)}"
    over = "over the goal" if goal and median(samples) >= goal else ""
    print(f"  {title:56} median {median(samples):7,.1f}   {spread:26}{over}".rstrip(), flush=True)


def _sample(title, act, goal, rounds):
    """`act` gets the number of its turn. The first turns warm up, and what is slow gets fewer."""
    samples = []
    while len(samples) < 4 + 5 * rounds and (len(samples) < 3 or sum(samples) < 1000 * rounds):
        samples.append(timed(act, len(samples)))
    report(title, samples[min(4, len(samples) // 2) :], goal)


def _pages(browser, paths, goal, rounds):
    for path in paths:
        _sample(path, lambda _, path=path: browser.fetch(path), goal, rounds)


def _loud_run(deployment):
    return deployment.value(
        "SELECT min(run_id) FROM runs WHERE project_id = 'default' AND task_id = 'loud'"
    )


def api(deployment, count, rounds):
    print("\nThe API, ms (goal: under 10)")
    with deployment.serving(), closing(Browser(deployment)) as browser:
        _pages(browser, api_pages(count, _loud_run(deployment)), 10, rounds)
        new = f"new-{time.time_ns()}-{{}}".format
        for path, body in {
            "task/add": lambda n: {
                "taskId": new(n),
                "options": {"command": "true", "every": ["1000h"]},
            },
            "task/edit": lambda n: _edit(new(n), "true 2"),
            "run/start": lambda n: {"taskId": new(n)},
            "task/disable": lambda n: {"taskId": new(n)},
            "task/archive": lambda n: {"taskId": new(n)},
            "variable/set": lambda n: {"values": {"PLAIN": new(n)}},
        }.items():
            line = f"POST /api/v1/{path}"
            _sample(line, lambda n, line=line, body=body: browser.send(line, body(n)), 10, rounds)


def panel(deployment, count, rounds):
    print("\nPanel pages, ms (goal: under 50)")
    with deployment.serving(), closing(Browser(deployment)) as browser:
        _pages(browser, panel_pages(count, _loud_run(deployment)), 50, rounds)


def open_api(deployment, count, rounds):
    print("\nThe Open API, ms (goal: under 10)")
    with deployment.serving(), closing(Browser(deployment)) as browser:
        loud, busy = (
            browser.send(f"GET /open/crons?searchValue=name:{x}")["data"]["data"][0]
            for x in ("loud", "busy")
        )
        env = browser.send("GET /open/envs")["data"][100]
        texts = ("nothing", "name:nothing", "00012", "echo", "true")
        lists = [
            "page=1",
            f"page={count // 20 + 1}",
            *(f"page=1&searchValue={text}" for text in texts),
        ]
        paths = [
            *(
                "envs",
                "envs?searchValue=pin=77;",
                f"envs/{env['id']}",
                *(f"crons?size=20&{each}" for each in lists),
            ),
            *(
                f"crons/{busy['id']}",
                f"crons/{busy['id']}/logs",
                f"crons/{loud['id']}/log",
                "logs",
                "subscriptions",
            ),
        ]
        _pages(browser, [f"/open/{path}" for path in paths], 10, rounds)
        new, made = f"true {time.time_ns()} {{}}".format, []
        cron, entry = {"schedule": "0 0 29 2 *"}, {"id": env["id"], "name": env["name"]}
        for line, act in {
            "POST /open/crons": lambda line, n: made.append(
                browser.send(line, cron | {"command": new(n)})["data"]
            ),
            "PUT /open/crons": lambda line, n: browser.send(
                line, cron | {"id": made[0]["id"], "command": new(-n)}
            ),
            "PUT /open/envs": lambda line, n: browser.send(line, entry | {"value": new(n)}),
        }.items():
            _sample(line, partial(act, line), 10, rounds)
        browser.send("DELETE /open/crons", [row["id"] for row in made])


def first(deployment, count, rounds):
    print("\nThe first answer after idleness, ms (goal: under 500)")
    with deployment.serving("--panel-idle", "1s") as daemon:
        browser = Browser(deployment)
        for path in ("/api/v1/status", "/login", "/"):
            samples = []
            for _ in range(1 + rounds):
                browser.close()
                until(lambda: not daemon.children())
                samples.append(timed(browser.fetch, path))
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
    print(
        "\nFrom the due second to a job's first instruction, ms (goal: the same while someone browses)"
    )
    stamps = deployment.folder / "stamps"
    stamps.touch()
    deployment.apply(
        {"tick": {"command": f"date +%s.%N >> {stamps}", "cron": "* * * * * *", "enabled": True}}
    )
    with deployment.serving(), closing(Browser(deployment)) as browser:
        paths = itertools.cycle(panel_pages(count, _loud_run(deployment)))
        for title, act in (
            ("browsing without a pause", lambda: browser.fetch(next(paths))),
            ("nobody browsing", lambda: time.sleep(0.5)),
        ):
            start = int(time.time()) + 2  # Earlier firings catch up on the start.
            while time.time() < start + 5 * rounds - 0.5:
                act()
            report(
                title,
                [1000 * (at % 1) for at in map(float, stamps.read_text().split()) if at >= start],
            )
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


MEASURES = {
    measure.__name__: measure for measure in (api, panel, open_api, first, memory, lateness)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "measures",
        nargs="*",
        metavar="MEASURE",
        help=f"any of {', '.join(MEASURES)}; by default all",
    )
    parser.add_argument(
        "--tasks", type=int, default=100_000, help="there are ten times as many Runs"
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help="samples of first answers; five times as many of others",
    )
    varied = "all schedules differ, in every zone; 90%% are stale; half the Tasks wait; many revisions; a 300 MB log"
    parser.add_argument("--varied", action="store_true", help=varied)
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
            fill(deployment, options.tasks, options.varied)
            furnish(deployment, options.tasks, options.varied)
        tasks, runs = (
            deployment.value(f"SELECT count(*) FROM {table}") for table in ("tasks", "runs")
        )
        print(f"{tasks:,} Tasks and {runs:,} Runs")
        for measure in options.measures or MEASURES:
            MEASURES[measure](deployment, options.tasks, options.rounds)


if __name__ == "__main__":
    main()
