"""Measure the `ql3` command, the command files and bulk work, as real processes.

Each line gives the wall time, the CPU time and the peak memory.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import command_inputs
from command_inputs import write_manifest
from harness import QL3, Deployment, allow_bytecode, anonymous_mib, parse_with_measures, until
from large_deployment import fill, is_empty, task_name

from ql3.client.local import LocalClient
from ql3.deployment import folder as deployment_folder
from ql3.deployment.settings import Settings
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks import manifests

METER = Path(__file__).with_name("meter.py")
REVISIONS = 1000
RETENTION_SECONDS = 20
LOG_BYTES = 300_000_000

SINGLE_COMMANDS = {
    "task add": "task add new-{unique} --cron @daily -- true",
    "task edit busy": "task edit busy --repin --description {unique}",
    "task show busy": "task show busy",
    "task history busy": "task history busy",
    "task list -n 50": "task list -n 50",
    "task list no-such-text": "task list no-such-text",
    "run list": "run list",
    "why busy": "why busy",
    "why, of an ordinary Task": f"why {task_name(7)}",
    "status": "status",
}

SHORT_COMMANDS = {
    "--version": "--version",
    "run list": "run list",
    "run logs": "run logs 1",
    "run show": "run show 1",
    "task show": "task show job",
    "why": "why job",
    "task run": "task run job",
    "task edit": "task edit job --repin --description {unique}",
}
BARE = "a bare Python"
PYTHON_STARTS = {
    BARE: "pass",
    "the libraries of a command, alone": (
        "from ql3 import lean_start; lean_start.prepare_command(); "
        "import click, cronsim, hmac, sqlite3, tomllib"
    ),
}


class Usage(NamedTuple):
    """What one command cost."""

    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def report(title, usages):
    """Print the medians of some usages."""
    wall = median(usage.wall_seconds for usage in usages)
    cpu = median(usage.cpu_seconds for usage in usages)
    peak = median(usage.peak_mib for usage in usages)
    print(f"  {title:44} {wall:9.3f} {cpu:9.3f} {peak:9.0f}", flush=True)


class Metered(Deployment):
    """A deployment whose commands can be measured."""

    def measure(self, *arguments, program=QL3, output=os.devnull):
        """Run a command, and return its Usage."""
        command = [sys.executable, "-IS", METER, output, program, *arguments]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=True
        )
        exit_code, wall, cpu, peak = map(float, done.stdout.split())
        # `status` exits with 1 when something needs a person.
        may_fail = arguments == ("status",) and not done.stderr
        if exit_code and not may_fail:
            raise RuntimeError(f"{arguments} failed: {done.stderr}")
        return Usage(wall_seconds=wall, cpu_seconds=cpu, peak_mib=peak)

    def report_once(self, title, *arguments, output=os.devnull):
        """Run a command, and print its Usage."""
        report(title, [self.measure(*arguments, output=output)])

    def measure_command_file(self, operation, fields):
        """Run a command file with the program for its operation, and return its Usage."""
        path = command_inputs.write_command_file(self, operation, fields)
        subject, _, _ = operation.partition(".")
        return self.measure("run", "--command-file", path, program=f"{QL3}-{subject}")


def empty_deployment(folder):
    """Return a new deployment, in place of whatever was in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return Metered(folder)


def used_deployment(parent, count):
    """Return a deployment that has seen much use.

    It has ten Runs a Task, Triggers that all differ and are mostly stale, and one long history.
    """
    folder = parent / "used"
    folder.mkdir(exist_ok=True)
    deployment = Metered(folder)
    if is_empty(deployment):
        fill(deployment, count, varied=False)
        deployment.ql3("apply", write_manifest(folder, count, version=1))
        deployment.ql3("apply", write_manifest(folder, count, version=2, all_triggers=False))
        _revise_busy_task(deployment)
    return deployment


def _revise_busy_task(deployment):
    """Give `busy` many revisions, in this process, since as many commands would take minutes."""
    settings = Settings.load(flags={}, environ=deployment.environment)
    with closing(LocalClient(deployment_folder.Deployment(settings))) as client:
        for revision in range(REVISIONS):
            options = TaskOptions(command=f"echo {revision}", cron=["0 3 * * *"], timezone="UTC")
            manifest = manifests.Manifest(tasks={"busy": options})
            client.call(manifests.apply, manifests.Apply(manifest=manifest))


def single(folder, count, rounds):
    """Measure the commands that concern one Task or one page."""
    deployment = used_deployment(folder, count)
    for title, line in SINGLE_COMMANDS.items():
        usages = []
        for _ in range(1 + rounds):
            arguments = line.format(unique=time.time_ns()).split()
            usages.append(deployment.measure(*arguments))
        # The first round warms up.
        report(title, usages[1:])

    puts = [deployment.measure_command_file("task.put", _new_task()) for _ in range(rounds)]
    report("ql3-task, task.put", puts)
    lists = [deployment.measure_command_file("trigger.list", {"limit": 256}) for _ in range(rounds)]
    report("ql3-trigger, trigger.list", lists)


def starts(folder, count, rounds):
    """Measure short commands in bare starts of the same Python. They all take turns."""
    deployment = empty_deployment(folder / "starts")
    deployment.ql3("task", "add", "job", "--cron", "@daily", "--", "echo", "hello")
    deployment.ql3("task", "run", "job", "--wait")

    def one_round():
        for title, code in PYTHON_STARTS.items():
            yield title, deployment.measure("-c", code, program=sys.executable)
        for title, line in SHORT_COMMANDS.items():
            yield title, deployment.measure(*line.format(unique=time.time_ns()).split())
        yield "task.inspect", deployment.measure_command_file("task.inspect", {"taskId": "job"})
        yield "task.put", deployment.measure_command_file("task.put", _new_task())

    dict(one_round())  # It warms up.
    samples = [dict(one_round()) for _ in range(rounds)]
    bare_seconds = median(sample[BARE].wall_seconds for sample in samples)
    for title in samples[0]:
        usages = [sample[title] for sample in samples]
        times = median(usage.wall_seconds for usage in usages) / bare_seconds
        report(f"{times:4.1f}x {title}", usages)


def _new_task():
    """Return the fields of a `task.put` that creates a Task."""
    command = {"kind": "argv", "file": "/bin/true", "args": []}
    return {
        "taskId": f"put-{time.time_ns()}",
        "name": "Put",
        "kind": "command",
        "spec": {"schema": "qinglong/command@v1", "config": {"command": command}},
        "labels": {},
        "enabled": True,
        "expectedRevision": None,
        "occurredAtMs": 10**12,
    }


def bulk(folder, count, rounds):
    """Measure the commands that concern every Task."""
    deployment = empty_deployment(folder / "bulk")
    manifest = write_manifest(deployment.folder, count, version=1)
    deployment.report_once("apply, new", "apply", manifest)
    deployment.report_once("apply, unchanged", "apply", manifest)
    manifest = write_manifest(deployment.folder, count, version=2)
    deployment.report_once("validate", "validate", manifest)
    deployment.report_once("apply --dry-run, all changed", "apply", "--dry-run", manifest)
    deployment.report_once("apply, all changed", "apply", manifest)
    manifest = write_manifest(deployment.folder, count, version=3, all_triggers=False)
    deployment.report_once("apply, leaving 90% stale", "apply", manifest)
    deployment.report_once("task list", "task", "list")
    deployment.report_once("trigger repin --all", "trigger", "repin", "--all")
    exported = deployment.folder / "exported.yaml"
    deployment.report_once("export", "export", output=exported)
    deployment.report_once("apply --check, of that YAML", "apply", "--check", exported)
    for verb in ("disable", "enable", "run", "archive"):
        deployment.report_once(f"task {verb} --label", "task", verb, "--label", "team")


def adoption(folder, count, rounds):
    """Measure the import of a crontab and of a QingLong database."""
    sources = [
        ("crontab", command_inputs.write_crontab, "Europe/Berlin"),
        ("qinglong", command_inputs.write_qinglong_database, "Asia/Shanghai"),
    ]
    for source, write_input, zone in sources:
        deployment = empty_deployment(folder / source)
        path = write_input(deployment.folder, count)
        arguments = ["import", source, path, "--tz", zone, "--apply", "--activate"]
        deployment.report_once(f"import {source}", *arguments)
        assert deployment.value("SELECT count(*) FROM triggers") == count


def upkeep(folder, count, rounds):
    """Measure verify, backup, restore and retention."""
    deployment = used_deployment(folder, count)
    copy = empty_deployment(folder / "restored")
    shutil.rmtree(copy.root)
    for environment in (deployment.environment, copy.environment):
        environment["QL3_PASSPHRASE"] = "for a benchmark"
    archive = copy.folder / "backup.tgz"
    deployment.report_once("verify", "verify")
    deployment.report_once("backup", "backup", archive)
    copy.report_once("restore", "restore", archive)
    _measure_retention(copy)


def _measure_retention(deployment):
    """Have a daemon remove all Runs but one.

    A large history is timed for a while, and the rest is projected.
    """
    first = _oldest_run(deployment)
    last = deployment.value("SELECT max(run_id) FROM runs WHERE finished_at_ms IS NOT NULL")
    with deployment.serving("--keep-runs", "1") as daemon:
        until(lambda: _oldest_run(deployment) > first, every=0.005)
        started = time.monotonic()
        cpu_before = _cpu_seconds(daemon)
        peak_mib = anonymous_mib([daemon])
        while _oldest_run(deployment) < last and time.monotonic() < started + RETENTION_SECONDS:
            time.sleep(0.05)
            peak_mib = max(peak_mib, anonymous_mib([daemon]))
        wall = time.monotonic() - started
        cpu = _cpu_seconds(daemon) - cpu_before
        share = min(1, (_oldest_run(deployment) - first) / (last - first))
    title = "retention" if share == 1 else f"retention, projected from {share:.0%}"
    usage = Usage(wall_seconds=wall / share, cpu_seconds=cpu / share, peak_mib=peak_mib)
    report(f"{title} (anonymous)", [usage])


def _oldest_run(deployment):
    return deployment.value("SELECT min(run_id) FROM runs")


def _cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def log(folder, count, rounds):
    """Measure writing and reading a huge log."""
    deployment = empty_deployment(folder / "log")
    deployment.environment["QL3_LOG_LIMIT"] = "512M"
    line = f"yes 'a line of a log, of the usual length' | head -c {LOG_BYTES}"
    deployment.ql3("task", "add", "loud", "--", line)
    deployment.report_once("task run --wait, printing 300 MB", "task", "run", "loud", "--wait")
    printed = deployment.folder / "printed"
    deployment.report_once("run logs, 300 MB", "run", "logs", "loud", output=printed)
    assert printed.stat().st_size >= LOG_BYTES
    deployment.report_once("run logs, its last 2 kB", "run", "logs", "loud", "--offset", "-2000")
    shutil.rmtree(deployment.folder)


def pull(folder, count, rounds):
    """Measure a subscription's pull. Only wall time counts: the job is no child of the command."""
    deployment = empty_deployment(folder / "pull")
    repository = command_inputs.write_repository(deployment.folder, count=1000)
    deployment.report_once("pull of 1,000 scripts of 20 kB, new", "subscription", "add", repository)
    task_id = deployment.value("SELECT task_id FROM tasks WHERE task_id LIKE 'subscription:%'")
    name = task_id.removeprefix("subscription:")
    deployment.report_once("pull, unchanged", "subscription", "pull", name)


MEASURES = {
    measure.__name__: measure for measure in (starts, single, bulk, adoption, upkeep, log, pull)
}
INDEPENDENT_OF_TASKS = ("starts", "log", "pull")


def parse_options():
    """Return the command line's options."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", type=int, nargs="+", default=[10, 10_000, 100_000], help="with ten Runs for each"
    )
    parser.add_argument("--rounds", type=int, default=5, help="samples of each single command")
    parser.add_argument(
        "--folder", type=Path, help="keep the deployments here, and use the filled ones again"
    )
    return parse_with_measures(parser, MEASURES)


def main():
    """Take the chosen measures at each size."""
    options = parse_options()
    allow_bytecode()
    names = options.measures
    with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
        parent = Path(options.folder or scratch).absolute()
        for count in options.tasks:
            folder = parent / str(count)
            folder.mkdir(parents=True, exist_ok=True)
            heading = f"{count:,} Tasks"
            print(f"\n{heading:46} {'wall, s':>9} {'CPU, s':>9} {'peak MiB':>9}")
            for name in names:
                MEASURES[name](folder, count, options.rounds)
            names = [name for name in names if name not in INDEPENDENT_OF_TASKS]


if __name__ == "__main__":
    main()
