"""What the sandbox adds to a job's CPU and wall time, in a burst and after a supervisor's start.

Jobs run `true` one after another, through the local runner and a real supervisor. CPU time is that
of the runner, the supervisor and the jobs together. Rounds with and without the sandbox alternate.
"""

import os
import select
import statistics
import tempfile
import time
from contextlib import closing, suppress
from itertools import count
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.runner.job_spec import JobSpec, SandboxSpec
from ql3.runner.local.runner import LocalRunner
from ql3.runner.process_settings import ProcessSettings

ROUNDS = 7
JOBS_IN_BURST = 200
WARM_UP_SECONDS = 0.4
"""The daemon starts the supervisor a second before a due time."""

SANDBOX = SandboxSpec(
    task_id="measured",
    folders=[],
    subscribed_folders=[],
    read=[],
    write=[],
    variables=[],
    pulls=False,
    installs=None,
    has_own_account=False,
    unless_job_user=False,
)

_run_ids = count(1)


def run_job(runner: LocalRunner, sandbox: SandboxSpec | None) -> None:
    """Run one job to its end."""
    attempt = (next(_run_ids), 1)
    runner.reserve(attempt)
    spec = JobSpec(
        attempt=attempt,
        project_id="default",
        argv=["/bin/true"],
        environment={},
        secrets=[],
        account=None,
        folder="/",
        process=ProcessSettings(),
        qinglong=False,
        sandbox=sandbox,
    )
    runner.start([spec])
    while not (events := runner.collect([attempt])):
        select.select(runner.readers, runner.writers, [], 1)
    (event,) = events
    if event.ending.state != "succeeded":
        raise RuntimeError(f"a job ended as {event.ending}")
    runner.forget(attempt)


def cpu_seconds() -> float:
    """Return the CPU time of this process, and of its descendants that have been waited for."""
    usages = [getrusage(RUSAGE_SELF), getrusage(RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(runner: LocalRunner, sandbox: SandboxSpec | None, jobs: int) -> dict[str, float]:
    """Run some jobs under a new supervisor, and return their CPU and wall time in seconds."""
    cpu_before = cpu_seconds()
    runner.warm_up()
    time.sleep(WARM_UP_SECONDS)
    started_at = time.perf_counter()
    for _ in range(jobs):
        run_job(runner, sandbox)
    wall = time.perf_counter() - started_at
    runner.close()
    with suppress(ChildProcessError):
        os.wait()
    return {"CPU": cpu_seconds() - cpu_before, "wall": wall}


def compare(deployment: Deployment, title: str, jobs: int) -> None:
    """Print the medians for a job, with and without the sandbox."""
    with (
        closing(LocalRunner(deployment)) as plain_runner,
        closing(LocalRunner(deployment)) as sandboxing_runner,
    ):
        plain = []
        sandboxed = []
        for _ in range(ROUNDS):
            plain.append(measure(plain_runner, None, jobs))
            sandboxed.append(measure(sandboxing_runner, SANDBOX, jobs))
    for kind in ("CPU", "wall"):
        without = statistics.median(times[kind] for times in plain) * 1000 / jobs
        within = statistics.median(times[kind] for times in sandboxed) * 1000 / jobs
        print(
            f"{title}, {kind}: {without:.2f} ms without the sandbox, {within:.2f} ms in it, "
            f"{within - without:+.2f} ms"
        )


def main() -> None:
    """Measure a burst, and a supervisor's only job. The CPU time includes a supervisor's start."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed product has its bytecode.
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(Settings.load({"root": f"{folder}/root"}, {}))
        deployment.make_folders()
        compare(deployment, f"a job among {JOBS_IN_BURST}", JOBS_IN_BURST)
        compare(deployment, "the first job", 1)


if __name__ == "__main__":
    main()
