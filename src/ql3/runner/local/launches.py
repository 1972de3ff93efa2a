"""Turns a JobSpec into a Launch, by filling in this machine's paths, ids and programs."""

import os
from contextlib import suppress

from ql3.deployment import locations, script_files
from ql3.deployment.folder import Deployment
from ql3.deployment.script_files import Owner
from ql3.deployment.settings import Settings
from ql3.model.errors import Conflict, Ql3Error
from ql3.runner import logs, receipts
from ql3.runner.job_spec import AmongScripts, JobSpec, SandboxSpec
from ql3.runner.local import accounts, confinements, containment, reach
from ql3.runner.local.accounts import Account
from ql3.runner.local.environment import login_environment
from ql3.runner.local.reach import Reach
from ql3.runner.reports import CannotLaunch, Problem, cause_of
from ql3.runner.supervisor.protocol import Launch


def prepare(deployment: Deployment, spec: JobSpec, not_before_ms: int | None) -> Launch:
    """Return all that the supervisor needs to start a job, or raise `CannotLaunch`."""
    settings = deployment.settings
    account = accounts.find(spec.account or settings.job_user)
    scripts = deployment.scripts_of(spec.project_id)
    if spec.qinglong or (isinstance(spec.folder, AmongScripts) and not os.path.isdir(scripts)):
        # A Project has no folder until something needs one.
        _share_scripts(deployment, spec.project_id)

    environment = login_environment(settings, account)
    start_folder = account.start_folder
    seen_scripts = scripts
    paths = None
    confinement = None
    if spec.sandbox and _is_confined(settings, spec):
        paths = _reach(deployment, spec, spec.sandbox, account)
        confinement = confinements.confinement(deployment, spec.sandbox, account, paths)
        start_folder = paths.home or confinement.temporary
        seen_scripts = paths.scripts
        environment |= {"HOME": start_folder, "TMPDIR": confinement.temporary}
    environment |= spec.environment

    launch = Launch(
        attempt=spec.attempt,
        receipt_path=receipts.path_of(deployment.receipts, *spec.attempt),
        log_path=logs.path_of(deployment.logs, *spec.attempt),
        log_limit=settings.log_limit,
        argv=spec.argv,
        environment=environment,
        secrets=spec.secrets,
        folder=_working_directory(spec, default=start_folder, scripts=seen_scripts),
        identity=account.identity,
        agent=None,
        not_before_ms=not_before_ms,
        process=spec.process,
        kill_grace_ms=settings.kill_grace,
        confinement=confinement,
    )
    if spec.qinglong:
        from ql3.runner.local import qinglong_launches  # Other daemons save the memory.

        launch = qinglong_launches.complete(launch, deployment, spec, paths)
    if spec.sandbox and spec.sandbox.folders:
        from ql3.runner.local import pull_turns

        launch = pull_turns.between_pulls(launch, deployment, spec)
    return launch


def _is_confined(settings: Settings, spec: JobSpec) -> bool:
    """Tell whether a job that asks for the sandbox gets it. Refuse one that nothing contains."""
    found = containment.of_job(settings, spec)
    if found is None:
        raise CannotLaunch(Problem("sandbox_missing", {}))
    return found == "sandbox"


def _reach(deployment: Deployment, spec: JobSpec, sandbox: SandboxSpec, account: Account) -> Reach:
    """Prepare a sandboxed job's folders, and return its paths among the scripts."""
    top = os.path.realpath(deployment.scripts)
    project_folder = locations.project_ending(deployment, spec.project_id)
    scripts = top + project_folder
    identity = account.identity
    owner = Owner(uid=identity.uid, gid=identity.gid) if identity else script_files.UNCHANGED
    try:
        if project_folder or not os.path.isdir(top):
            script_files.make(top, project_folder, script_files.UNCHANGED)  # This refuses a link.
        return reach.prepare(scripts, sandbox, owner)
    except Ql3Error as error:
        raise CannotLaunch(Problem("sandbox_folders_unusable", {"cause": str(error)})) from None
    except OSError as error:
        raise CannotLaunch(
            Problem("sandbox_folders_unusable", {"cause": cause_of(error)})
        ) from None


def _working_directory(spec: JobSpec, *, default: str, scripts: str) -> str:
    if isinstance(spec.folder, AmongScripts):
        return os.path.normpath(f"{scripts}/{spec.folder.path}")
    return spec.folder or default


def _share_scripts(deployment: Deployment, project_id: str) -> None:
    """Let the jobs' account keep files beside a Project's scripts."""
    project_folder = locations.project_ending(deployment, project_id)
    try:
        owner = script_files.owner_for(deployment.settings.job_user)
        with suppress(Conflict):  # A read-only folder fails only the jobs that write to it.
            script_files.share(deployment.scripts, project_folder, owner)
    except (Ql3Error, OSError):
        scripts = deployment.scripts_of(project_id)
        raise CannotLaunch(Problem("scripts_unusable", {"path": scripts})) from None
