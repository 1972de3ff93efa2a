"""Measure `apply`, adoption, `repin --all`, `task list` and `export` for many Tasks, on SQLite.

Besides CPU time and peak memory, each line says how long the command held the write lock at a
stretch, and how much CPU time it spent meanwhile. A busy machine lengthens mostly the first.
"""

import argparse
import shutil
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import command_inputs
import psutil
from commands import Metered
from harness import QL3, allow_bytecode, parse_with_measures

SECONDS_BETWEEN_TRIES = 0.05


class Times(NamedTuple):
    """Seconds of wall time, and of a command's CPU time."""

    wall: float
    cpu: float

    def since(self, earlier):
        """Return what has passed since an earlier reading."""
        return Times(self.wall - earlier.wall, self.cpu - earlier.cpu)


def _now():
    """Return the time, and the CPU time of the processes that this one has started."""
    cpu = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            cpu += sum(child.cpu_times()[:2])
    return Times(time.monotonic(), cpu)


def _is_locked(db):
    try:
        db.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        return True
    db.execute("ROLLBACK")
    return False


def _longest_lock(database, running):
    """Try for the write lock until a command has ended. Return the longest time without it."""
    longest = Times(0, 0)
    began = None
    with closing(sqlite3.connect(database, timeout=0, isolation_level=None)) as db:
        while not running.done():
            if _is_locked(db):
                began = began or _now()
                longest = max(longest, _now().since(began))
            else:
                began = None
            time.sleep(SECONDS_BETWEEN_TRIES)
    return longest


class Contenders:
    """A new deployment for each program. They take each command in turn."""

    def __init__(self, folder, programs):
        self._deployments = []
        for name, program in programs.items():
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir()
            self._deployments.append((name, program, Metered(folder / name, program=program)))

    def report(self, title, *arguments):
        """Run a command in each deployment, and print what it cost."""
        for name, program, deployment in self._deployments:
            with ThreadPoolExecutor() as pool:
                running = pool.submit(deployment.measure, *arguments, program=program)
                lock = _longest_lock(deployment.root / "ql3.sqlite", running)
            usage = running.result()
            print(
                f"{title:32} {name:6} {usage.wall_seconds:8.1f} {usage.cpu_seconds:8.1f}"
                f" {usage.peak_mib:9.0f} {lock.wall:8.1f} {lock.cpu:11.1f}",
                flush=True,
            )


def apply(folder, count, programs):
    """Measure applying a manifest, and then another in which every command differs."""
    contenders = Contenders(folder, programs)
    for version, title in ((1, "apply, all new"), (2, "apply, all changed")):
        path = command_inputs.write_manifest(folder, count, version=version)
        contenders.report(title, "apply", path)


def streams(folder, count, programs):
    """Measure the commands that go through all stored Tasks."""
    contenders = Contenders(folder, programs)
    path = command_inputs.write_manifest(folder, count, version=1)
    contenders.report("apply, all new", "apply", path)
    contenders.report("apply, nothing changed", "apply", path)
    contenders.report("task list", "task", "list")
    contenders.report("export", "export")
    path = command_inputs.write_manifest(folder, count, version=2, all_triggers=False)
    contenders.report("apply, leaving 90% stale", "apply", path)
    contenders.report("trigger repin --all", "trigger", "repin", "--all")


def adoption(folder, count, programs):
    """Measure adopting a crontab and a QingLong database, and switching the latter off again."""
    sources = {
        "crontab": command_inputs.write_crontab(folder, count),
        "qinglong": command_inputs.write_qinglong_database(folder, count),
    }
    for kind, path in sources.items():
        contenders = Contenders(folder, programs)
        arguments = ["import", kind, path, "--tz", "Europe/Berlin"]
        contenders.report(f"import {kind}", *arguments, "--apply", "--activate")
    contenders.report(f"import {kind} --deactivate", *arguments, "--deactivate")


MEASURES = {measure.__name__: measure for measure in (apply, streams, adoption)}


def main():
    """Take the chosen measures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--program", default=QL3, help="the ql3 to measure")
    parser.add_argument("--beside", metavar="PROGRAM", help="another ql3, such as an old release")
    options = parse_with_measures(parser, MEASURES)
    allow_bytecode()
    programs = {"ql3": options.program} | ({"other": options.beside} if options.beside else {})
    print(f"{f'{options.tasks:,} Tasks':39}  wall, s   CPU, s  peak MiB  lock, s  its CPU, s")
    for name in options.measures:
        with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
            MEASURES[name](Path(scratch), options.tasks, programs)


if __name__ == "__main__":
    main()
