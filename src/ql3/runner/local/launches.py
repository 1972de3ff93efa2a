"""Turns a JobSpec into a Launch, by filling in this machine's paths, ids and programs."""

import os
import sys
from contextlib import suppress

import msgspec

from ql3.deployment import script_files
from ql3.deployment.folder import CONFIG, PACKAGES, Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Conflict, Ql3Error
from ql3.runner import children, logs, receipts
from ql3.runner.job_spec import AmongScripts, JobSpec
from ql3.runner.local import accounts
from ql3.runner.local.accounts import Account
from ql3.runner.reports import CannotLaunch, Problem
from ql3.runner.supervisor.protocol import Agent, Launch

_ADDRESS_LENGTH = 107
"""Older Nodes pad an abstract address to this full length, so no other length suits them all."""
_KEY_BYTES = 24


def prepare(deployment: Deployment, spec: JobSpec, not_before_ms: int | None) -> Launch:
    """Return all that the supervisor needs to start a job, or raise `CannotLaunch`."""
    settings = deployment.settings
    account = accounts.find(spec.account or settings.job_user)
    environment = _login_environment(settings, account) | spec.environment
    secrets = spec.secrets
    agent = None
    if spec.qinglong:
        scripts = deployment.scripts_of(spec.project_id)
        _share_scripts(deployment, scripts)
        key = os.urandom(_KEY_BYTES).hex()
        agent = _agent(settings, spec, key)
        environment |= _qinglong_environment(deployment, scripts, environment)
        environment |= {"QL3_SOCKET": agent.address, "QL3_KEY": key}
        secrets = [*secrets, key]
    return Launch(
        attempt=spec.attempt,
        receipt_path=receipts.path_of(deployment.receipts, *spec.attempt),
        log_path=logs.path_of(deployment.logs, *spec.attempt),
        log_limit=settings.log_limit,
        argv=spec.argv,
        environment=environment,
        secrets=secrets,
        folder=_working_directory(deployment, spec, account),
        identity=account.identity,
        agent=agent,
        not_before_ms=not_before_ms,
        process=spec.process,
        kill_grace_ms=settings.kill_grace,
    )


def _login_environment(settings: Settings, account: Account) -> dict[str, str]:
    """Return the variables that every job starts with."""
    return {
        "PATH": settings.job_path,
        "HOME": account.home,
        "USER": account.name,
        "LOGNAME": account.name,
        "LANG": os.environ.get("LANG") or "C.UTF-8",
        "TZ": settings.timezone or "UTC",
    }


def _working_directory(deployment: Deployment, spec: JobSpec, account: Account) -> str:
    if spec.folder is None:
        return account.start_folder
    if isinstance(spec.folder, AmongScripts):
        scripts = deployment.scripts_of(spec.project_id)
        if not os.path.isdir(scripts):  # A Project has no folder until something needs one.
            _share_scripts(deployment, scripts)
        return os.path.normpath(f"{scripts}/{spec.folder.path}")
    return spec.folder


def _share_scripts(deployment: Deployment, scripts: str) -> None:
    """Let the jobs' account keep files beside a Project's scripts."""
    try:
        owner = script_files.owner_for(deployment.settings.job_user)
        with suppress(Conflict):  # A read-only folder fails only the jobs that write to it.
            script_files.share(deployment.scripts, scripts.removeprefix(deployment.scripts), owner)
    except (Ql3Error, OSError):
        raise CannotLaunch(Problem("scripts_unusable", {"path": scripts})) from None


def _qinglong_environment(
    deployment: Deployment, scripts: str, environment: dict[str, str]
) -> dict[str, str]:
    """Return the variables through which a QingLong script finds its commands and packages."""
    packages = f"{scripts}/{PACKAGES}"
    node_modules = f"{packages}/npm/node_modules"
    programs = [
        f"{deployment.runtime}/bin",
        f"{packages}/pip/bin",
        f"{node_modules}/.bin",
        environment["PATH"],
    ]
    node_path = environment.get("NODE_PATH")
    return {
        "PATH": ":".join(programs),
        "NODE_PATH": f"{node_path}:{node_modules}" if node_path else node_modules,
        "QL3_PYTHON": sys.executable,
        "QL3_LIBRARIES": os.path.dirname(msgspec.__path__[0]),
        "dir_scripts": scripts,
        "dir_config": f"{scripts}/{CONFIG}",
    }


def _agent(settings: Settings, spec: JobSpec, key: str) -> Agent:
    """Return how to start the process that answers a job's calls to ql3."""
    run_id, number = spec.attempt
    address = f"ql3-{os.urandom(_ADDRESS_LENGTH).hex()}"
    return Agent(
        address=address[:_ADDRESS_LENGTH],
        argv=[*children.arguments("ql3.qinglong.agent"), spec.project_id, f"{run_id}.{number}"],
        environment=settings.for_child() | {"QL3_KEY": key},
    )
