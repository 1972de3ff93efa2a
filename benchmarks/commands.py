"""Measure the `ql3` command, the command files and bulk work: wall time, CPU time and peak memory of real processes."""

import argparse
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
import zoneinfo
from contextlib import closing
from pathlib import Path
from statistics import median

from harness import QL3, anonymous_mib, until
from pages import Large, fill, name

from ql3.client.local import LocalClient
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model import zones
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks import manifests

ZONES = sorted(each for each in zoneinfo.available_timezones() if each.lower() in zones.names())
CHAIN = 1000
RETENTION_SECONDS = 20

# A child starts with its parent's peak memory, so a small process stands in between.
_METER = """import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=quiet), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, used[0] + used[1], used.ru_maxrss / 1024)"""


def expressions(count):
    """All different: daily, weekly, monthly, stepped and listed ones."""
    draw, found = random.Random(count).randrange, {}
    while len(found) < count:
        minutes = (draw(60), f"{draw(30)},{draw(30, 60)}", f"{draw(10)}-59/{draw(10, 31)}")[draw(3)]
        hours = (draw(24), f"{draw(12)}-{draw(12, 24)}", f"*/{draw(2, 13)}")[draw(3)]
        days = ("* * *", f"* * {draw(7)}", f"{draw(1, 29)} * *", f"* * {draw(3)}-{draw(3, 7)}")[
            draw(4)
        ]
        found[f"{minutes} {hours} {days}"] = None
    return list(found)


class Metered(Large):
    def measure(self, *arguments, program=QL3, output=os.devnull):
        command = [sys.executable, "-IS", "-c", _METER, output, program, *arguments]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=True
        )
        status, *figures = map(float, done.stdout.split())
        if status and (
            done.stderr or arguments[0] != "status"
        ):  # It exits 1 when something needs a person.
            raise RuntimeError(f"{arguments} failed: {done.stderr}")
        return figures

    def once(self, title, *arguments, **options):
        report(title, [self.measure(*arguments, **options)])

    def manifest(self, count, version, *, schedules=True):
        """Without `schedules` it leaves out nine Triggers in ten, which a changed Task then leaves stale."""
        tasks = {}
        for number, expression in enumerate(expressions(count)):
            task = tasks[name(number)] = {
                "command": f"echo {number} {version}",
                "labels": {"team": f"t{number % 100}"},
            }
            timing = {"cron": expression, "timezone": ZONES[number % len(ZONES)]}
            if number % 10 == 0:
                task |= timing
            elif schedules:
                task["triggers"] = {f"when-{number}": timing}
        (path := self.folder / "many.json").write_text(json.dumps({"tasks": tasks}))
        return path

    def command_file(self, operation, **fields):
        request = {
            "projectId": "default",
            "requestId": "bench",
            "failureAuditEventId": str(uuid.uuid4()),
            **fields,
        }
        request["mutationId" if operation.endswith(".put") else "auditEventId"] = str(uuid.uuid4())
        document = {
            "schemaVersion": 1,
            "operation": operation,
            "options": self.ql3("init"),
            "request": request,
        }
        (path := self._root / "command.json").touch(0o600)
        path.write_text(json.dumps(document))
        return self.measure(
            "run", "--command-file", path, program=f"{QL3}-{operation.partition('.')[0]}"
        )


def report(title, samples):
    wall, cpu, memory = map(median, zip(*samples, strict=True))
    print(f"  {title:44} {wall:9.3f} {cpu:9.3f} {memory:9.0f}", flush=True)


def fresh(folder, title, *settings):
    shutil.rmtree(folder / title, ignore_errors=True)
    (folder / title).mkdir()
    return Metered(folder / title, *settings)


def used(folder, count):
    """Ten Runs a Task, Triggers that are all different and mostly stale, and one long chain of revisions."""
    (folder / "used").mkdir(exist_ok=True)
    deployment = Metered(folder / "used")
    if not deployment.value("SELECT count(*) FROM tasks"):
        fill(deployment, count, varied=False)
        deployment.ql3("apply", deployment.manifest(count, 1))
        deployment.ql3("apply", deployment.manifest(count, 2, schedules=False))
        with closing(LocalClient(Deployment(Settings.load({}, deployment.environment)))) as client:
            for revision in range(CHAIN):
                options = TaskOptions(
                    command=f"echo {revision}", cron=["0 3 * * *"], timezone="UTC"
                )
                client.call(
                    manifests.apply,
                    manifests.Apply(manifest=manifests.Manifest(tasks={"busy": options})),
                )
    return deployment


def single(folder, count, rounds):
    deployment = used(folder, count)
    for line in (
        "task add new-{} --cron @daily -- true",
        "task edit busy --repin --description {}",
        *(
            "task show busy",
            "task history busy",
            "task list -n 50",
            "task list no-such-text",
            "run list",
        ),
        *("why busy", f"why {name(7)}", "status"),
    ):
        samples = [
            deployment.measure(*line.format(time.time_ns()).split()) for _ in range(1 + rounds)
        ]
        report(line.partition(" --")[0].replace(" new-{}", ""), samples[1:])
    spec = {
        "schema": "qinglong/command@v1",
        "config": {"command": {"kind": "argv", "file": "/bin/true", "args": []}},
    }
    task = {
        "name": "Put",
        "kind": "command",
        "spec": spec,
        "labels": {},
        "enabled": True,
        "expectedRevision": None,
    }
    puts = (
        task | {"taskId": f"put-{time.time_ns()}", "occurredAtMs": 10**12} for _ in range(rounds)
    )
    report("ql3-task, task.put", [deployment.command_file("task.put", **each) for each in puts])
    report(
        "ql3-trigger, trigger.list",
        [deployment.command_file("trigger.list", limit=256) for _ in range(rounds)],
    )


def bulk(folder, count, rounds):
    deployment = fresh(folder, "bulk")
    deployment.once("apply, new", "apply", path := deployment.manifest(count, 1))
    deployment.once("apply, unchanged", "apply", path)
    deployment.once("apply, all changed", "apply", deployment.manifest(count, 2))
    deployment.once(
        "apply, leaving 90% stale", "apply", deployment.manifest(count, 3, schedules=False)
    )
    deployment.once("task list", "task", "list")
    deployment.once("trigger repin --all", "trigger", "repin", "--all")
    deployment.once("export", "export", output=(exported := deployment.folder / "exported.yaml"))
    deployment.once("apply --check, of that YAML", "apply", "--check", exported)


def adoption(folder, count, rounds):
    deployment = fresh(folder, "crontab")
    lines = (
        f"{each} /opt/jobs/job{number}.sh >/dev/null 2>&1\n"
        for number, each in enumerate(expressions(count))
    )
    (path := deployment.folder / "jobs.cron").write_text("".join(lines))
    deployment.once(
        "import crontab",
        "import",
        "crontab",
        path,
        "--tz",
        "Europe/Berlin",
        "--apply",
        "--activate",
    )
    assert deployment.value("SELECT count(*) FROM triggers") == count

    deployment = fresh(folder, "qinglong")
    with (
        closing(sqlite3.connect(path := deployment.folder / "database.sqlite")) as connection,
        connection,
    ):
        connection.execute(
            "CREATE TABLE Crontabs (id INTEGER PRIMARY KEY, name, command, schedule)"
        )
        rows = (
            (f"Job {number}", f"task job{number}.js", each)
            for number, each in enumerate(expressions(count))
        )
        connection.executemany("INSERT INTO Crontabs VALUES (NULL, ?, ?, ?)", rows)
    deployment.once(
        "import qinglong",
        "import",
        "qinglong",
        path,
        "--tz",
        "Asia/Shanghai",
        "--apply",
        "--activate",
    )
    assert deployment.value("SELECT count(*) FROM triggers") == count


def upkeep(folder, count, rounds):
    deployment, copy = used(folder, count), fresh(folder, "restored")
    shutil.rmtree(copy.environment["QL3_ROOT"])
    deployment.environment["QL3_PASSPHRASE"] = copy.environment["QL3_PASSPHRASE"] = (
        "for a benchmark"
    )
    deployment.once("verify", "verify")
    deployment.once("backup", "backup", archive := copy.folder / "backup.tgz")
    copy.once("restore", "restore", archive)

    # The copy's daemon removes all Runs but one. A large history is timed for a while, and the rest is projected.
    def oldest():
        return copy.value("SELECT min(run_id) FROM runs")

    def finished():
        memory.append(anonymous_mib([daemon]))
        return oldest() >= last or time.monotonic() > started + RETENTION_SECONDS

    first, last, memory = (
        oldest(),
        copy.value("SELECT max(run_id) FROM runs WHERE finished_at_ms IS NOT NULL"),
        [],
    )
    with copy.serving("--keep-runs", "1") as daemon:
        until(lambda: oldest() > first, every=0.005)
        started, before = time.monotonic(), sum(daemon.cpu_times()[:2])
        until(finished)
        wall, cpu = time.monotonic() - started, sum(daemon.cpu_times()[:2]) - before
        share = min(1, (oldest() - first) / (last - first))
    title = "retention" + f", projected from {share:.0%}" * (share < 1)
    report(f"{title} (anonymous)", [(wall / share, cpu / share, max(memory))])


def log(folder, count, rounds):
    deployment = fresh(folder, "log")
    deployment.environment["QL3_LOG_LIMIT"] = "512M"
    deployment.ql3(
        "task",
        "add",
        "loud",
        "--",
        "yes 'a line of a log, of the usual length' | head -c 300000000",
    )
    deployment.once("task run --wait, printing 300 MB", "task", "run", "loud", "--wait")
    deployment.once(
        "run logs, 300 MB", "run", "logs", "loud", output=(printed := deployment.folder / "printed")
    )
    assert printed.stat().st_size >= 300_000_000
    deployment.once("run logs, its last 2 kB", "run", "logs", "loud", "--offset", "-2000")
    shutil.rmtree(deployment.folder)


def pull(folder, count, rounds):
    """Only its wall time counts: the job is no child of the command."""
    deployment = fresh(folder, "pull")
    (repository := deployment.folder / "owner" / "scripts").mkdir(parents=True)
    for number, expression in enumerate(expressions(1000)):
        code = "".join(
            f"  const value{line} = await fetchPage({number}, {line});\n" for line in range(440)
        )
        head = f"/*\ncron: {expression}\n*/\nconst $ = new Env('Job {number}');\n"
        (repository / f"job{number}.js").write_text(head + code)
    commit = "-c user.name=bench -c user.email=bench@example.org commit -qm scripts"
    for words in ("init -q", "add .", commit, "gc -q"):  # A server keeps its repositories packed.
        subprocess.run(["git", "-C", repository, *words.split()], check=True)
    deployment.once("pull of 1,000 scripts of 20 kB, new", "subscription", "add", repository)
    ((task_id,),) = deployment.query(
        "SELECT task_id FROM tasks WHERE task_id LIKE 'subscription:%'"
    )
    deployment.once("pull, unchanged", "subscription", "pull", task_id.partition(":")[2])


MEASURES = {measure.__name__: measure for measure in (single, bulk, adoption, upkeep, log, pull)}
OF_ONE_SIZE = ("log", "pull")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "measures",
        nargs="*",
        metavar="MEASURE",
        help=f"any of {', '.join(MEASURES)}; by default all",
    )
    parser.add_argument(
        "--tasks", type=int, nargs="+", default=[10, 10_000, 100_000], help="with ten Runs for each"
    )
    parser.add_argument("--rounds", type=int, default=5, help="samples of each single command")
    parser.add_argument(
        "--folder", type=Path, help="keep the deployments here, and use the filled ones again"
    )
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed ql3 has its bytecode.
    with tempfile.TemporaryDirectory(prefix="ql3-bench-") as scratch:
        for count in options.tasks:
            (folder := (options.folder or Path(scratch)).absolute() / str(count)).mkdir(
                parents=True, exist_ok=True
            )
            print(f"\n{f'{count:,} Tasks':46} {'wall, s':>9} {'CPU, s':>9} {'peak MiB':>9}")
            for measure in options.measures or MEASURES:
                if measure not in OF_ONE_SIZE or count == options.tasks[0]:
                    MEASURES[measure](folder, count, options.rounds)


if __name__ == "__main__":
    main()
