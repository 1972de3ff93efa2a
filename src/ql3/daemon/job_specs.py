"""Turns a claimed Run into a JobSpec. Manual and scheduled Runs both come through here."""

import time

from msgspec import UNSET

from ql3.deployment.folder import Deployment
from ql3.model import push_destinations
from ql3.model.runs.run import Run
from ql3.model.tasks.commands import Command, Public, Secret
from ql3.model.tasks.working_directory import TOP
from ql3.model.variables import ENV_NAME, Marks, SecretRef, joined, selects
from ql3.runner.job_spec import AmongScripts, JobSpec, SandboxSpec
from ql3.runner.process_settings import ProcessSettings
from ql3.store import purposes, variables
from ql3.store.database import Database
from ql3.store.keys import Keyring


class JobSpecs:
    """Builds JobSpecs, with the values of the Variables that each Task names."""

    def __init__(self, db: Database, deployment: Deployment) -> None:
        self._db = db
        self._keyring = Keyring(db, deployment)
        self._clustered = deployment.clustered

    def build(self, run: Run, command: Command) -> tuple[JobSpec, dict[str, int]]:
        """Return the spec for a Run's next Attempt, and the versions of the Variables in it."""
        environment = _run_environment(run)
        secrets: set[str] = set()
        versions = {}
        marks = self._marks(run.project_id, command)
        # Only `*` can bring a Variable of a parameter's name. The job gets what its Run records.
        references = {
            name: reference
            for name, reference in self._references(run.project_id, command, marks).items()
            if name not in run.parameters
        }
        for name, reference in references.items():
            variable = variables.get(
                self._db, self._keyring, run.project_id, reference.name, reference.version or None
            )
            value = joined(variable.entries)
            if value is not None:
                environment[name] = value
            if variable.masked:
                secrets.update(entry.value for entry in variable.entries)
            versions[variable.name] = variable.version
        environment |= run.parameters
        for entry in command.environment or ():
            if isinstance(entry, Public):
                environment[entry.name] = entry.value
        if command.qinglong:
            environment["QL3_VARIABLES"] = " ".join([*references, *run.parameters])
            environment |= _ql_environment(command)
            if run.started_by:
                environment["no_delay"] = "true"
            withheld = (push_destinations.NAMES & marks.keys()) - {*references, *environment}
            environment |= push_destinations.withholding(withheld, environment)

        spec = JobSpec(
            attempt=(run.run_id, run.attempt + 1),
            project_id=run.project_id,
            argv=command.command.argv,
            environment=environment,
            secrets=list(secrets),
            account=command.user,
            folder=_folder(command),
            process=_process_settings(command),
            qinglong=command.qinglong,
            sandbox=self._sandbox(run, command) if command.confined else None,
            fenced=self._clustered and run.must_not_overlap,
        )
        return spec, versions

    def _sandbox(self, run: Run, command: Command) -> SandboxSpec:
        """Return what a sandboxed Task's job is to reach."""
        subscribed = (
            purposes.subscribed_folders(self._db, run.project_id) if command.folders else []
        )
        return SandboxSpec(
            task_id=run.task_id,
            folders=command.folders,
            subscribed_folders=subscribed,
            read=command.read,
            write=command.write,
            variables=command.variables,
            pulls=command.pull,
            installs=command.packages.manager if command.packages else None,
            has_own_account=command.user is not None,
            unless_job_user=command.needs_job_user,
        )

    def _marks(self, project_id: str, command: Command) -> dict[str, Marks]:
        """Return the marks of all Variables, if the Task has a pattern or may send a push."""
        needs_them = command.qinglong or not all(map(ENV_NAME.fullmatch, command.variables))
        return variables.all_marks(self._db, project_id) if needs_them else {}

    def _references(
        self, project_id: str, command: Command, marks: dict[str, Marks]
    ) -> dict[str, SecretRef]:
        """Return the Variable behind each name of the job's environment that has one."""
        names = _variable_names(command.variables, marks)
        references = {name: SecretRef(project_id, name) for name in names}
        for entry in command.environment or ():
            if isinstance(entry, Secret):
                references[entry.name] = SecretRef.parse(entry.secret_ref)
        return references


def _variable_names(selectors: list[str], marks: dict[str, Marks]) -> list[str]:
    """Expand the patterns among a Task's Variables. Unlike a name, one may match nothing."""
    names = [selector for selector in selectors if ENV_NAME.fullmatch(selector)]
    patterns = [selector for selector in selectors if selector not in names]
    for name, its_marks in marks.items():
        if any(selects(pattern, name, shared=its_marks.shared) for pattern in patterns):
            names.append(name)
    return names


def _folder(command: Command) -> str | AmongScripts | None:
    """Return where a job starts. By default, a QingLong script starts among the scripts."""
    if command.working_directory:
        return command.working_directory
    if command.scripts_folder or command.qinglong:
        return AmongScripts(command.scripts_folder or TOP)
    return None


def _process_settings(command: Command) -> ProcessSettings:
    """Return those of a Task's options that the supervisor carries out."""
    values = {name: getattr(command, name) for name in ProcessSettings._fields}
    return ProcessSettings(**{name: value for name, value in values.items() if value is not UNSET})


def _run_environment(run: Run) -> dict[str, str]:
    """Return the variables that tell a job which Run it is."""
    due = time.gmtime(run.due_at_ms // 1000)
    environment = {
        "QL3_RUN_ID": str(run.run_id),
        "QL3_SCHEDULED_FOR": time.strftime("%Y-%m-%dT%H:%M:%SZ", due),
    }
    if parent := run.followed:
        environment["QL3_PARENT_RUN_ID"] = str(parent.run_id)
        environment["QL3_PARENT_TASK"] = parent.task_id
        environment["QL3_PARENT_STATE"] = parent.state
    return environment


def _ql_environment(command: Command) -> dict[str, str]:
    """Return the variables from which `ql` reads a subscription's settings or a package list."""
    if command.subscription:
        return {
            "QL3_SUBSCRIPTION_FOLDER": command.subscription.folder,
            "QL3_SUBSCRIPTION_BEFORE": command.subscription.before,
            "QL3_SUBSCRIPTION_AFTER": command.subscription.after,
        }
    if command.packages:
        requirements = [item.requirement for item in command.packages.items]
        return {f"QL3_{command.packages.manager.upper()}_PACKAGES": "\n".join(requirements)}
    return {}
