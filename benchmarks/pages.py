"""Measure the API, the panel and the Open API of a large deployment, over HTTP on loopback."""

import argparse
import itertools
import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path

from browser import Browser
from cluster_deployment import Cluster
from harness import (
    HOUR_SECONDS,
    SETTLING_SECONDS,
    Deployment,
    allow_bytecode,
    family_mib,
    parse_with_measures,
    read_stamps,
    until,
)
from large_deployment import edit_request, fill, furnish, is_empty
from page_paths import api_paths, open_api_paths, panel_paths
from postgres_server import Database
from sampler import SAMPLES_PER_ROUND, Sampler, report, time_ms

API_GOAL_MS = 10
PANEL_GOAL_MS = 50
FIRST_ANSWER_GOAL_MS = 500


def _loud_run(deployment):
    return deployment.value(
        "SELECT min(run_id) FROM runs WHERE project_id = 'default' AND task_id = 'loud'"
    )


def api(deployment, count, rounds):
    """Measure the API's reads and writes."""
    print(f"\nThe API, ms (goal: under {API_GOAL_MS})")
    prefix = f"new-{time.time_ns()}"

    def naming_task(turn):
        return {"taskId": f"{prefix}-{turn}"}

    def adding_task(turn):
        return naming_task(turn) | {"options": {"command": "true", "every": ["1000h"]}}

    def editing_task(turn):
        return edit_request(f"{prefix}-{turn}", "true 2")

    def setting_variable(turn):
        return {"values": {"PLAIN": f"{prefix}-{turn}"}}

    with deployment.serving(), closing(Browser(deployment)) as browser:
        sampler = Sampler(browser, deployment, goal=API_GOAL_MS, rounds=rounds)
        sampler.read(api_paths(count, _loud_run(deployment)))
        sampler.write("POST", "/api/v1/task/add", adding_task)
        sampler.write("POST", "/api/v1/task/edit", editing_task)
        sampler.write("POST", "/api/v1/run/start", naming_task)
        sampler.write("POST", "/api/v1/task/disable", naming_task)
        sampler.write("POST", "/api/v1/task/archive", naming_task)
        sampler.write("POST", "/api/v1/variable/set", setting_variable)


def panel(deployment, count, rounds):
    """Measure the panel's pages."""
    print(f"\nPanel pages, ms (goal: under {PANEL_GOAL_MS})")
    with deployment.serving(), closing(Browser(deployment)) as browser:
        sampler = Sampler(browser, deployment, goal=PANEL_GOAL_MS, rounds=rounds)
        sampler.read(panel_paths(count, _loud_run(deployment)))


def open_api(deployment, count, rounds):
    """Measure the Open API's reads and writes."""
    print(f"\nThe Open API, ms (goal: under {API_GOAL_MS})")
    with deployment.serving(), closing(Browser(deployment)) as browser:
        sampler = Sampler(browser, deployment, goal=API_GOAL_MS, rounds=rounds)
        entries = browser.send("GET", "/open/envs")["data"]
        entry = entries[len(entries) // 2]
        paths = open_api_paths(
            count,
            entry_id=entry["id"],
            busy_id=_cron_id(browser, "busy"),
            loud_id=_cron_id(browser, "loud"),
        )
        sampler.read(paths)
        _measure_open_api_writes(browser, sampler, entry)


def _cron_id(browser, name):
    page = browser.send("GET", f"/open/crons?searchValue=name:{name}")["data"]
    return page["data"][0]["id"]


def _measure_open_api_writes(browser, sampler, entry):
    prefix = f"true {time.time_ns()}"

    def adding_cron(turn):
        return {"schedule": "0 0 29 2 *", "command": f"{prefix} {turn}"}

    answers = sampler.write("POST", "/open/crons", adding_cron)
    cron_ids = [answer["data"]["id"] for answer in answers]

    def editing_cron(turn):
        return adding_cron(turn) | {"id": cron_ids[0], "command": f"{prefix} edited {turn}"}

    def editing_entry(turn):
        return {"id": entry["id"], "name": entry["name"], "value": f"{prefix} {turn}"}

    sampler.write("PUT", "/open/crons", editing_cron)
    sampler.write("PUT", "/open/envs", editing_entry)
    browser.send("DELETE", "/open/crons", cron_ids)


def first(deployment, count, rounds):
    """Measure the answer for which the panel process has to start."""
    if isinstance(deployment, Cluster):
        return  # A node's panel stays.
    print(f"\nThe first answer after idleness, ms (goal: under {FIRST_ANSWER_GOAL_MS})")
    with (
        deployment.serving("--panel-idle", "1s") as daemon,
        closing(Browser(deployment)) as browser,
    ):
        for path in ("/api/v1/status", "/login", "/"):
            samples = []
            for _ in range(1 + rounds):
                browser.close()
                until(lambda: not daemon.children())
                samples.append(time_ms(browser.fetch, path))
            # The first sample warms up.
            report(path, samples[1:], FIRST_ANSWER_GOAL_MS)


def memory(deployment, count, rounds):
    """Measure what an open port costs an idle daemon."""
    if isinstance(deployment, Cluster):
        return  # A node's panel stays.
    print("\nIdle anonymous memory, MiB (goal: the same with the port open)")
    with deployment.serving("--listen", "none") as daemon:
        time.sleep(SETTLING_SECONDS)
        report("no port", [family_mib(daemon)])
    with deployment.serving("--panel-idle", "1s") as daemon:
        with closing(Browser(deployment)) as browser:
            browser.fetch("/")
            report("port open, during a visit", [family_mib(daemon)])
        time.sleep(SETTLING_SECONDS)
        report("port open, after that visit", [family_mib(daemon)])


def lateness(deployment, count, rounds):
    """Measure whether browsing delays jobs."""
    print("\nFrom the due second to a job's first instruction, ms (goal: the same while browsing)")
    stamps = deployment.folder / "stamps"
    stamps.touch()
    tick = {"command": f"date +%s.%N >> {stamps}", "cron": "* * * * * *", "enabled": True}
    deployment.apply({"tick": tick})

    def measure_during(title, action):
        # Earlier firings catch up on the start.
        start = int(time.time()) + 2
        while time.time() < start + SAMPLES_PER_ROUND * rounds - 0.5:
            action()
        report(title, [1000 * (stamp % 1) for stamp in read_stamps(stamps) if stamp >= start])

    with deployment.serving(), closing(Browser(deployment)) as browser:
        paths = itertools.cycle(panel_paths(count, _loud_run(deployment)))
        measure_during("browsing without a pause", lambda: browser.fetch(next(paths)))
        measure_during("nobody browsing", lambda: time.sleep(0.5))
        deployment.ql3("task", "archive", "tick")


MEASURES = {
    measure.__name__: measure for measure in (api, panel, open_api, first, memory, lateness)
}


def parse_options():
    """Return the command line's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", type=int, default=100_000, help="there are ten times as many Runs"
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help="samples of first answers; five times as many of others",
    )
    parser.add_argument(
        "--varied",
        action="store_true",
        help="all schedules differ, in every zone; 90%% are stale; half the Tasks wait; "
        "many revisions; a 300 MB log",
    )
    parser.add_argument("--folder", type=Path, help="keep the deployment here, and use it again")
    parser.add_argument(
        "--postgres",
        nargs="?",
        const="",
        metavar="URL",
        help="measure a cluster of one node, which adopts the deployment; "
        "give an empty database's URL to keep it with --folder",
    )
    return parse_with_measures(parser, MEASURES)


def settle(deployment):
    """Let a daemon's retention count the history once, which would else disturb every measure."""
    sql = "SELECT min(run_id) FROM runs WHERE finished_at_ms IS NOT NULL AND retention IS NULL"
    if deployment.value(sql):
        with deployment.serving():
            until(lambda: not deployment.value(sql), HOUR_SECONDS, every=1)


def as_cluster(deployment, url):
    """Return a cluster with a deployment's contents. Without a URL, it is thrown away."""
    folder = deployment.folder / "cluster"
    if url and folder.exists():
        return Cluster(folder, url)
    shutil.rmtree(folder, ignore_errors=True)
    cluster = Cluster(folder, url or Database().url)
    cluster.adopt(deployment)
    return cluster


def main():
    """Fill a deployment, and take the chosen measures."""
    options = parse_options()
    allow_bytecode()
    with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        deployment = Deployment(folder)
        if is_empty(deployment):
            fill(deployment, options.tasks, varied=options.varied)
            furnish(deployment, options.tasks, varied=options.varied)
        if options.postgres is not None:
            deployment = as_cluster(deployment, options.postgres)
        settle(deployment)
        tasks = deployment.value("SELECT count(*) FROM tasks")
        runs = deployment.value("SELECT count(*) FROM runs")
        print(f"{tasks:,} Tasks and {runs:,} Runs")
        for name in options.measures:
            MEASURES[name](deployment, options.tasks, options.rounds)


if __name__ == "__main__":
    main()
