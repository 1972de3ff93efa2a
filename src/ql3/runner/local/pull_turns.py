"""Has a job take turns with the pulls of its folders, where `task` does not see to that."""

import os

from ql3.deployment import locations, qinglong_tree
from ql3.deployment.folder import RUNTIME, Deployment
from ql3.model.tasks.command_text import calls_task
from ql3.runner.job_spec import JobSpec
from ql3.runner.supervisor.protocol import Launch


def between_pulls(launch: Launch, deployment: Deployment, spec: JobSpec) -> Launch:
    """Return a Launch whose job sees one version of each pulled folder while it runs."""
    sandbox = spec.sandbox
    if sandbox is None or sandbox.pulls or _locks_for_itself(spec):
        return launch
    top = os.path.realpath(deployment.scripts)
    scripts = top + locations.project_ending(deployment, spec.project_id)
    locks = {name: f"{scripts}/{qinglong_tree.running_folder(name)}" for name in sandbox.folders}
    locks = {name: path for name, path in locks.items() if os.path.isdir(path)}
    if not locks:
        return launch

    confinement = launch.confinement
    if confinement:
        confinement = confinement._replace(
            read=[*confinement.read, f"{top}/{RUNTIME}"],
            write=[*confinement.write, *locks.values()],
        )
    wrapper = [f"{top}/{RUNTIME}/lib/between_pulls", scripts, spec.project_id, sandbox.task_id]
    return launch._replace(argv=[*wrapper, *locks, "--", *launch.argv], confinement=confinement)


def _locks_for_itself(spec: JobSpec) -> bool:
    """Return whether a job is a `task` line that has only its script's folder.

    `task` takes its lock after its random delay, so that no pull waits for that.
    """
    if not spec.qinglong or (spec.sandbox and len(spec.sandbox.folders) > 1):
        return False
    match spec.argv:
        case [_shell, "-c", line]:
            return calls_task(line)
    return calls_task(spec.argv)
