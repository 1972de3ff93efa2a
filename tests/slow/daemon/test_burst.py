"""A burst of brief jobs under a real daemon, which claims Runs beyond its slots."""

import json
from itertools import accumulate

from support.jobs import ended, gate_fixture, rows  # noqa: F401
from support.site import until

SLOTS = 8
BRIEF = 60


def test_jobs_keep_to_the_slots_and_wait_in_the_queue_once_long_ones_fill_them(site, gate):
    marks = site.folder / "marks"
    brief = f"echo 1 >> {marks}; echo -1 >> {marks}"
    commands = BRIEF * [brief] + SLOTS * [gate.line] + BRIEF * [brief]
    tasks = {
        f"job{number:03}": {"command": command, "labels": {"in": "burst"}}
        for number, command in enumerate(commands)
    }
    manifest = site.folder / "tasks.json"
    manifest.write_text(json.dumps({"tasks": tasks}))
    site.serve("--concurrency", str(SLOTS))
    site.ql3("apply", manifest)
    site.ql3("task", "run", "--label", "in=burst")

    gate.reached(SLOTS)
    untouched = "SELECT count(*) FROM runs WHERE state = 'queued' AND attempt = 0"
    until(lambda: rows(site, untouched) == [(BRIEF,)])
    assert len(marks.read_text().split()) == 2 * BRIEF

    gate.open()
    assert set(ended(site, len(tasks))) == {("succeeded", 0)}
    assert rows(site, "SELECT count(*) FROM attempts") == [(len(tasks),)]
    steps = [int(mark) for mark in marks.read_text().split()]
    assert len(steps) == 4 * BRIEF
    assert max(accumulate(steps)) <= SLOTS
