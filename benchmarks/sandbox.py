"""What the sandbox adds to a job's CPU and wall time, in a burst and after a supervisor's start.

Jobs run one after another, through the local runner and a real supervisor: `true`, and then empty
scripts under `task`. CPU time is that of the runner, the supervisor and the jobs together. Rounds
with and without the sandbox alternate.
"""

import os
import select
import statistics
import tempfile
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

from msgspec.structs import replace

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.tasks.working_directory import TOP
from ql3.qinglong.v2 import runtime
from ql3.runner.job_spec import AmongScripts, JobSpec, SandboxSpec
from ql3.runner.local.runner import LocalRunner
from ql3.runner.process_settings import ProcessSettings

ROUNDS = 7
JOBS_IN_BURST = 200
PYTHON_JOBS = 30
FILES_AT_TOP = 50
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

TRUE = JobSpec(
    attempt=(0, 1),
    project_id="default",
    argv=["/bin/true"],
    environment={},
    secrets=[],
    account=None,
    folder="/",
    process=ProcessSettings(),
    qinglong=False,
    sandbox=SANDBOX,
)

_run_ids = count(1)


def script_job(deployment: Deployment, path: str, *, folder: str) -> JobSpec:
    """Write an empty script, and return the job that runs it with `task`."""
    script = Path(deployment.scripts, path)
    script.parent.mkdir(exist_ok=True)
    script.touch()
    return replace(
        TRUE,
        argv=["/bin/sh", "-c", f"task {path} now"],
        folder=AmongScripts(TOP),
        qinglong=True,
        sandbox=replace(SANDBOX, folders=[folder]),
    )


def run_job(runner: LocalRunner, spec: JobSpec) -> None:
    """Run one job to its end."""
    attempt = (next(_run_ids), 1)
    runner.reserve(attempt)
    runner.start([replace(spec, attempt=attempt)])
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


def measure(runner: LocalRunner, spec: JobSpec, jobs: int) -> dict[str, float]:
    """Run some jobs under a new supervisor, and return their CPU and wall time in seconds."""
    cpu_before = cpu_seconds()
    runner.warm_up()
    time.sleep(WARM_UP_SECONDS)
    started_at = time.perf_counter()
    for _ in range(jobs):
        run_job(runner, spec)
    wall = time.perf_counter() - started_at
    runner.close()
    with suppress(ChildProcessError):
        os.wait()
    return {"CPU": cpu_seconds() - cpu_before, "wall": wall}


def compare(deployment: Deployment, title: str, spec: JobSpec, jobs: int) -> None:
    """Print the medians for a job, with and without the sandbox."""
    with (
        closing(LocalRunner(deployment)) as plain_runner,
        closing(LocalRunner(deployment)) as sandboxing_runner,
    ):
        plain = []
        sandboxed = []
        for _ in range(ROUNDS):
            plain.append(measure(plain_runner, replace(spec, sandbox=None), jobs))
            sandboxed.append(measure(sandboxing_runner, spec, jobs))
    for kind in ("CPU", "wall"):
        without = statistics.median(times[kind] for times in plain) * 1000 / jobs
        within = statistics.median(times[kind] for times in sandboxed) * 1000 / jobs
        print(
            f"{title}, {kind}: {without:.2f} ms without the sandbox, {within:.2f} ms in it, "
            f"{within - without:+.2f} ms"
        )


def main() -> None:
    """Measure bursts, and a supervisor's only job. The CPU time includes a supervisor's start."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed product has its bytecode.
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(Settings.load({"root": f"{folder}/root"}, {}))
        deployment.make_folders()
        compare(deployment, f"a job among {JOBS_IN_BURST}", TRUE, JOBS_IN_BURST)
        compare(deployment, "the first job", TRUE, 1)

        runtime.install(deployment)
        in_folder = script_job(deployment, "folder/script.sh", folder="folder")
        compare(deployment, "a script in a folder", in_folder, JOBS_IN_BURST)
        python = script_job(deployment, "folder/script.py", folder="folder")
        compare(deployment, "a Python script in a folder", python, PYTHON_JOBS)
        for number in range(FILES_AT_TOP):
            Path(deployment.scripts, f"other-{number}.js").touch()
        at_top = script_job(deployment, "script.sh", folder=TOP)
        compare(deployment, f"a script at the top, beside {FILES_AT_TOP}", at_top, JOBS_IN_BURST)


if __name__ == "__main__":
    main()
