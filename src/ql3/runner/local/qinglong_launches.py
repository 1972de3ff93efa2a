"""Adds to a Launch what a QingLong script expects: commands, packages, settings and an agent."""

import os
import sys

import msgspec

from ql3.deployment import locations, script_files
from ql3.deployment.folder import CONFIG, PACKAGES, RUNTIME, Deployment
from ql3.deployment.script_files import Owner
from ql3.model.old_folders import relocated
from ql3.runner import children
from ql3.runner.job_spec import JobSpec
from ql3.runner.local import qinglong_config, qinglong_paths
from ql3.runner.local.qinglong_paths import Tree
from ql3.runner.local.reach import Reach
from ql3.runner.supervisor.protocol import Agent, Launch

_KEY_BYTES = 24


def complete(launch: Launch, deployment: Deployment, spec: JobSpec, reach: Reach | None) -> Launch:
    """Return a plain job's Launch as a QingLong job's. `reach` is None outside the sandbox."""
    scripts = deployment.scripts_of(spec.project_id)
    seen_scripts = reach.scripts if reach else scripts
    tree = _tree(launch, deployment, spec, reach)
    key = os.urandom(_KEY_BYTES).hex()
    environment = qinglong_paths.variables(tree, scripts=scripts, all_scripts=deployment.scripts)
    environment |= launch.environment | _locations(deployment, scripts, launch.environment)
    environment |= {"dir_scripts": seen_scripts, "QL3_KEY": key, "QL3_JOB_PROJECT": spec.project_id}
    for name in environment.get("QL3_VARIABLES", "").split():
        if name in environment:
            environment[name] = relocated(environment[name], environment)
    secrets = {*launch.secrets, *(relocated(value, environment) for value in launch.secrets)}

    confinement = launch.confinement
    config = qinglong_config.for_job(scripts, spec.sandbox if confinement else None, environment)
    environment |= config.environment
    if confinement:
        environment["QL3_SANDBOXED"] = "1"
        read = [*confinement.read, *_shared_paths(deployment, spec.project_id), *config.read]
        confinement = confinement._replace(read=read, write=[*confinement.write, *tree.write])
    return launch._replace(
        environment=environment,
        secrets=[*secrets, *config.secrets, key],
        agent=_agent(deployment, spec, key),
        confinement=confinement,
    )


def package_programs(scripts: str) -> list[str]:
    """Return the folders of the programs that a Project's packages bring."""
    return [f"{scripts}/{PACKAGES}/pip/bin", f"{scripts}/{PACKAGES}/npm/node_modules/.bin"]


def _tree(launch: Launch, deployment: Deployment, spec: JobSpec, reach: Reach | None) -> Tree:
    """Make what the job finds in `QL_DIR`."""
    top = os.path.realpath(deployment.scripts)
    scripts = top + locations.project_ending(deployment, spec.project_id)
    identity = launch.identity
    owner = Owner(uid=identity.uid, gid=identity.gid) if identity else script_files.UNCHANGED
    return qinglong_paths.prepare(scripts, spec.sandbox, reach, owner)


def _locations(deployment: Deployment, scripts: str, environment: dict[str, str]) -> dict[str, str]:
    """Return the variables through which a script finds its commands and packages."""
    node_modules = f"{scripts}/{PACKAGES}/npm/node_modules"
    programs = [f"{deployment.runtime}/bin", *package_programs(scripts), environment["PATH"]]
    programs.append(f"{deployment.runtime}/fallback")  # For programs that the machine lacks.
    node_path = environment.get("NODE_PATH")
    return {
        "PATH": ":".join(programs),
        "NODE_PATH": f"{node_path}:{node_modules}" if node_path else node_modules,
        "QL3_PYTHON": sys.executable,
        "QL3_LIBRARIES": os.path.dirname(msgspec.__path__[0]),
        "dir_config": f"{scripts}/{CONFIG}",
    }


def _shared_paths(deployment: Deployment, project_id: str) -> list[str]:
    """Return what every QingLong job of a Project reads."""
    top = os.path.realpath(deployment.scripts)
    project = top + locations.project_ending(deployment, project_id)
    return [f"{top}/{RUNTIME}", f"{project}/{PACKAGES}", f"{project}/node_modules"]


def _agent(deployment: Deployment, spec: JobSpec, key: str) -> Agent:
    """Return how to start the process that answers a job's calls to ql3."""
    run_id, number = spec.attempt
    return Agent(
        argv=[*children.arguments("ql3.qinglong.agent"), spec.project_id, f"{run_id}.{number}"],
        environment=deployment.settings.for_child() | {"QL3_KEY": key},
    )
