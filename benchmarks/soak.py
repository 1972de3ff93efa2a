"""Kill the daemon and its supervisor under load, then check that no Run was doubled, stuck or left unexplained.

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

import psutil
from harness import Deployment, anonymous_mib, until

PR_SET_CHILD_SUBREAPER = 36
FAILING_CODE = 3
GROWTH_ALLOWED_MIB = 1


def descendants():
    """Every live process that we started, however indirectly. As a subreaper we also inherit the orphans."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return psutil.Process().children(recursive=True)


def supervisors(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if any("ql3.runner.supervisor" in word for word in process.cmdline()):
                found.append(process)
    return found


class Soak:
    def __init__(self, folder, options):
        self.options = options
        self.random = random.Random(options.seed)
        self.deployment = Deployment(folder)
        self.marks = self.deployment.folder / "marks"
        self.kills = Counter()
        self.memory = []
        self.tasks = {self.task_id(number): self.task(number) for number in range(options.tasks)}

    @staticmethod
    def task_id(number):
        return f"{'failing' if number % 10 == 9 else 'job'}-{number}"

    def task(self, number):
        """Some jobs outlast their interval and several daemons, under each overlap policy that lets them end."""
        mark = f"echo $QL3_RUN_ID >> {self.marks}"
        endings = {0: "; sleep 1.5", 5: "; echo some output", 9: f"; exit {FAILING_CODE}"}
        return {
            "command": mark + endings.get(number % 10, ""),
            "overlap": ("skip", "queue", "allow")[number % 3],
            "misfire": ("skip", "fire_once")[number // 10 % 2],
        }

    def runs(self):
        return self.deployment.value("SELECT coalesce(max(run_id), 0) FROM runs")

    def serve(self):
        return self.deployment.serve("--concurrency", "32")

    def run(self):
        self.deployment.apply(
            {name: task | {"cron": "* * * * * *"} for name, task in self.tasks.items()}
        )
        for number in range(1, self.options.kills + 1):
            self.serve_and_kill(supervisor_too=number % self.options.supervisor_every == 0)
            if number % 50 == 0:
                print(f"{number} kills, {self.runs():,} Runs", flush=True)
        daemon = self.serve()
        try:
            self.watch_memory(daemon, max(self.options.runs, self.runs() + self.options.runs // 5))
            # Removing only the Triggers leaves the waiting Runs to the daemon.
            self.deployment.apply(self.tasks)
            with suppress(TimeoutError):
                until(
                    lambda: (
                        not self.deployment.value(
                            "SELECT count(*) FROM runs WHERE finished_at_ms IS NULL"
                        )
                    ),
                    60,
                )
        finally:
            daemon.terminate()
            daemon.wait()
        with suppress(TimeoutError):
            until(lambda: not descendants(), 15)

    def serve_and_kill(self, supervisor_too):
        daemon = self.serve()
        # The work comes at the start and in the first part of each second, so half of the kills aim there.
        to_next_second = -time.time() % 1 if self.random.random() < 0.5 else 0
        time.sleep(to_next_second + self.random.uniform(0, 0.3))
        if supervisor_too:
            for supervisor in supervisors(descendants()):
                with suppress(psutil.NoSuchProcess):
                    supervisor.kill()
                    self.kills["supervisor"] += 1
            time.sleep(self.random.uniform(0, 0.1))
        daemon.kill()
        daemon.wait()
        self.kills["daemon"] += 1
        descendants()

    def watch_memory(self, daemon, runs):
        while (count := self.runs()) < runs or len(self.memory) < 8:
            if not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError(f"the daemon ended by itself; see {self.deployment.log}")
            time.sleep(1)
            self.memory.append((count, anonymous_mib([daemon, *supervisors(daemon.children())])))

    def unaccounted(self):
        """The due times that have no explanation, or more than one."""
        query, explained = self.deployment.rows, Counter()
        explained.update(query("SELECT trigger_id, scheduled_for_ms FROM runs"))
        for trigger_id, first, last in query("SELECT trigger_id, first_ms, last_ms FROM skips"):
            explained.update((trigger_id, ms) for ms in range(first, last + 1, 1000))
        lives = "SELECT trigger_id, min(effective_at_ms), max(effective_at_ms) FROM trigger_revisions GROUP BY 1"
        for trigger_id, added, removed in query(lives):
            explained.subtract(
                (trigger_id, ms) for ms in range(added // 1000 * 1000 + 1000, removed + 1, 1000)
            )
        return [due for due, surplus in explained.items() if surplus]

    def faults(self):
        marks = Counter(map(int, self.marks.read_text().split()))
        runs = self.deployment.rows("SELECT run_id, task_id, state, exit_code FROM runs")
        ended = [run for run in runs if run[2] in ("succeeded", "failed")]
        lost = [run_id for run_id, _, state, _ in runs if state == "lost"]
        early, late = self.memory_quarters()
        return {
            "started twice": [run_id for run_id, count in marks.items() if count > 1],
            "started without a Run": list(marks.keys() - {run[0] for run in runs}),
            "ended without starting": [run for run in ended if run[0] not in marks],
            "wrong exit code": [
                run for run in ended if run[3] != FAILING_CODE * run[1].startswith("failing")
            ],
            "stuck": [run for run in runs if run[2] not in ("succeeded", "failed", "lost")],
            "lost though no supervisor died": [] if self.kills["supervisor"] else lost,
            "unexplained": self.unaccounted(),
            "processes left": descendants(),
            "tracebacks": [
                log
                for log in self.deployment.folder.glob("**/[dk]*.log")
                if "Traceback" in log.read_text()
            ],
            "failed verification": self.deployment.ql3("verify")["problems"],
            "memory growth": [f"{late - early:.1f} MiB"]
            if late - early > GROWTH_ALLOWED_MIB
            else [],
        }

    def memory_quarters(self):
        """The second quarter's median and the last one's. In the first, the caches fill."""
        samples, quarter = [mib for _, mib in self.memory], len(self.memory) // 4
        return median(samples[quarter : 2 * quarter]), median(samples[-quarter:])

    def report(self):
        states = dict(self.deployment.rows("SELECT state, count(*) FROM runs GROUP BY 1"))
        skipped = dict(
            self.deployment.rows(
                "SELECT reason, sum(last_ms - first_ms + 1000) / 1000 FROM skips GROUP BY 1"
            )
        )
        early, late = self.memory_quarters()
        print(
            f"kill -9: the daemon {self.kills['daemon']} times, a supervisor {self.kills['supervisor']} times"
        )
        print(f"Runs: {self.runs():,} {states}; skipped due times: {skipped}")
        print(
            f"anonymous memory over the last {self.runs() - self.memory[0][0]:,} Runs: {early:.1f} -> {late:.1f} MiB"
        )
        faults = self.faults()
        for name, found in faults.items():
            print(f"{name:28}{len(found):6}  {found[:3] or ''}")
        return not any(faults.values())


def main():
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
    options = parser.parse_args()

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder, started = tempfile.mkdtemp(prefix="ql3-soak-"), time.monotonic()
    try:
        soak = Soak(folder, options)
        soak.run()
        sound = soak.report()
    finally:
        for process in descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()
    if not sound:
        sys.exit(f"FAILED; the deployment is kept in {folder}")
    shutil.rmtree(folder)
    print(f"passed in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
