"""Kill the daemon and its supervisor under load, then look for doubled, stuck or unexplained Runs.

Every Task is due each second, and every job appends its Run's id to one file. After the kills,
one daemon serves the remaining Runs while its memory is sampled.
"""

import argparse
import ctypes
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil
from harness import Deployment, anonymous_mib, until

PR_SET_CHILD_SUBREAPER = 36
FAILING_CODE = 3
GROWTH_ALLOWED_MIB = 1
MIN_MEMORY_SAMPLES = 8
SECOND_MS = 1000

OVERLAP_POLICIES = ("skip", "queue", "allow")
"""Those that let a job end."""
MISFIRE_POLICIES = ("skip", "fire_once")
FAILING_DIGIT = 9
COMMAND_ENDINGS = {
    0: "; sleep 1.5",
    5: "; echo some output",
    FAILING_DIGIT: f"; exit {FAILING_CODE}",
}
"""By the last digit of a Task's number. A sleeping job outlasts its interval and some daemons."""


class Run(NamedTuple):
    """What the checks need to know of a Run."""

    run_id: int
    task_id: str
    state: str
    exit_code: int | None

    @property
    def expected_exit_code(self):
        return FAILING_CODE if self.task_id.startswith("failing") else 0


class MemorySample(NamedTuple):
    """The memory of the daemon and its supervisor, after some number of Runs."""

    runs: int
    mib: float


def reap_children():
    """Collect every child that has ended. As a subreaper, this process also inherits orphans."""
    with suppress(ChildProcessError):
        while True:
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if not pid:
                break


def descendants():
    """Return every live process that this one started, however indirectly."""
    reap_children()
    return psutil.Process().children(recursive=True)


def supervisors(processes):
    """Return those of some processes that are supervisors."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if any("ql3.runner.supervisor" in word for word in process.cmdline()):
                found.append(process)
    return found


def make_tasks(count, marks):
    """Return Tasks without schedules, which mix every kind of command and policy."""
    tasks = {}
    for number in range(count):
        tens, digit = divmod(number, 10)
        prefix = "failing" if digit == FAILING_DIGIT else "job"
        tasks[f"{prefix}-{number}"] = {
            "command": f"echo $QL3_RUN_ID >> {marks}{COMMAND_ENDINGS.get(digit, '')}",
            "overlap": OVERLAP_POLICIES[number % len(OVERLAP_POLICIES)],
            "misfire": MISFIRE_POLICIES[tens % len(MISFIRE_POLICIES)],
        }
    return tasks


class Soak:
    """One soak test, on a new deployment."""

    def __init__(self, folder, options):
        self._options = options
        self._random = random.Random(options.seed)
        self._deployment = Deployment(folder)
        self._marks = self._deployment.folder / "marks"
        self._kills = Counter()
        self._memory = []

    def run(self):
        """Kill daemons under load, then let one serve the remaining Runs."""
        tasks = make_tasks(self._options.tasks, self._marks)
        scheduled = {name: task | {"cron": "* * * * * *"} for name, task in tasks.items()}
        self._deployment.apply(scheduled)
        for number in range(1, self._options.kills + 1):
            self._serve_and_kill(supervisor_too=number % self._options.supervisor_every == 0)
            if number % 50 == 0:
                print(f"{number} kills, {self._count_runs():,} Runs", flush=True)
        daemon = self._serve()
        try:
            self._watch_memory(daemon)
            # Removing only the Triggers leaves the waiting Runs to the daemon.
            self._deployment.apply(tasks)
            with suppress(TimeoutError):
                until(self._all_runs_finished, seconds=60)
        finally:
            daemon.terminate()
            daemon.wait()
        with suppress(TimeoutError):
            until(lambda: not descendants(), seconds=15)

    def report(self):
        """Print what happened and every fault, and tell whether there was none."""
        states = self._deployment.rows("SELECT state, count(*) FROM runs GROUP BY state")
        skipped = self._deployment.rows(
            "SELECT reason, sum(last_ms - first_ms + 1000) / 1000 FROM skips GROUP BY reason"
        )
        runs = self._count_runs()
        watched = runs - self._memory[0].runs
        early, late = self._early_and_late_mib()
        print(
            f"kill -9: the daemon {self._kills['daemon']} times, "
            f"a supervisor {self._kills['supervisor']} times"
        )
        print(f"Runs: {runs:,} {dict(states)}; skipped due times: {dict(skipped)}")
        print(f"anonymous memory over the last {watched:,} Runs: {early:.1f} -> {late:.1f} MiB")
        faults = self._faults()
        for name, found in faults.items():
            examples = found[:3] if found else ""
            print(f"{name:28}{len(found):6}  {examples}")
        return not any(faults.values())

    def _count_runs(self):
        return self._deployment.value("SELECT coalesce(max(run_id), 0) FROM runs")

    def _all_runs_finished(self):
        return not self._deployment.value("SELECT count(*) FROM runs WHERE finished_at_ms IS NULL")

    def _serve(self):
        return self._deployment.serve("--concurrency", "32")

    def _serve_and_kill(self, supervisor_too):
        daemon = self._serve()
        # The work comes at the start and early in each second, so half of the kills aim at each.
        to_next_second = -time.time() % 1 if self._random.random() < 0.5 else 0
        time.sleep(to_next_second + self._random.uniform(0, 0.3))
        if supervisor_too:
            for supervisor in supervisors(descendants()):
                with suppress(psutil.NoSuchProcess):
                    supervisor.kill()
                    self._kills["supervisor"] += 1
            time.sleep(self._random.uniform(0, 0.1))
        daemon.kill()
        daemon.wait()
        self._kills["daemon"] += 1
        reap_children()

    def _watch_memory(self, daemon):
        """Sample memory until there are enough Runs, and for at least a fifth of that many."""
        target = max(self._options.runs, self._count_runs() + self._options.runs // 5)
        while (runs := self._count_runs()) < target or len(self._memory) < MIN_MEMORY_SAMPLES:
            if not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError(f"the daemon ended by itself; see {self._deployment.log}")
            time.sleep(1)
            mib = anonymous_mib([daemon, *supervisors(daemon.children())])
            self._memory.append(MemorySample(runs=runs, mib=mib))

    def _faults(self):
        """Return the instances of each kind of fault."""
        starts = Counter(map(int, self._marks.read_text().split()))
        rows = self._deployment.rows("SELECT run_id, task_id, state, exit_code FROM runs")
        runs = [Run(*row) for row in rows]
        ended = [run for run in runs if run.state in ("succeeded", "failed")]
        lost = [run.run_id for run in runs if run.state == "lost"]
        early, late = self._early_and_late_mib()
        growth = late - early
        return {
            "started twice": [run_id for run_id, count in starts.items() if count > 1],
            "started without a Run": list(starts.keys() - {run.run_id for run in runs}),
            "ended without starting": [run for run in ended if run.run_id not in starts],
            "wrong exit code": [run for run in ended if run.exit_code != run.expected_exit_code],
            "stuck": [run for run in runs if run.state not in ("succeeded", "failed", "lost")],
            "lost though no supervisor died": [] if self._kills["supervisor"] else lost,
            "unexplained": self._unexplained_due_times(),
            "processes left": descendants(),
            "tracebacks": self._logs_with_tracebacks(),
            "failed verification": self._deployment.ql3("verify")["problems"],
            "memory growth": [f"{growth:.1f} MiB"] if growth > GROWTH_ALLOWED_MIB else [],
        }

    def _unexplained_due_times(self):
        """Return the due times that have no explanation, or more than one."""
        rows = self._deployment.rows
        surplus = Counter(rows("SELECT trigger_id, scheduled_for_ms FROM runs"))
        skips = rows("SELECT trigger_id, first_ms, last_ms FROM skips")
        for trigger_id, first_ms, last_ms in skips:
            for due_ms in range(first_ms, last_ms + 1, SECOND_MS):
                surplus[trigger_id, due_ms] += 1
        lifetimes = rows(
            """
            SELECT trigger_id, min(effective_at_ms), max(effective_at_ms)
            FROM trigger_revisions
            GROUP BY trigger_id
            """
        )
        for trigger_id, added_ms, removed_ms in lifetimes:
            first_ms = (added_ms // SECOND_MS + 1) * SECOND_MS
            for due_ms in range(first_ms, removed_ms + 1, SECOND_MS):
                surplus[trigger_id, due_ms] -= 1
        return [due for due, count in surplus.items() if count]

    def _logs_with_tracebacks(self):
        logs = [self._deployment.log, *self._deployment.root.rglob("supervisor.log")]
        return [log for log in logs if "Traceback" in log.read_text()]

    def _early_and_late_mib(self):
        """Return the medians of the second and the last quarter. In the first, the caches fill."""
        samples = [sample.mib for sample in self._memory]
        quarter = len(samples) // 4
        return median(samples[quarter : 2 * quarter]), median(samples[-quarter:])


def parse_options():
    """Return the command line's options."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=500, help="kills of the daemon")
    parser.add_argument(
        "--supervisor-every",
        type=int,
        default=10,
        help="kill the supervisors too, at every Nth of them",
    )
    parser.add_argument("--runs", type=int, default=50_000, help="the least number of Runs")
    parser.add_argument("--tasks", type=int, default=100, help="Tasks, each due every second")
    parser.add_argument("--seed", type=int, default=0, help="for the moments of the kills")
    return parser.parse_args()


def main():
    """Run the soak test, and keep its deployment if it fails."""
    options = parse_options()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder = tempfile.mkdtemp(prefix="ql3-soak-")
    started = time.monotonic()
    try:
        soak = Soak(folder, options)
        soak.run()
        passed = soak.report()
    finally:
        for process in descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()
    if not passed:
        sys.exit(f"FAILED; the deployment is kept in {folder}")
    shutil.rmtree(folder)
    print(f"passed in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
