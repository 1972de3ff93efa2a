"""A job's own credential. No row holds it: it follows from a running Attempt, and ends with that."""

from ql3.model.access.credentials import JOB_PREFIX, Assurance, Credential
from ql3.model.fields import MAX_INTEGER
from ql3.model.tasks.definitions import Schemas, Task
from ql3.model.tasks.options import TaskOptions, calls_pull
from ql3.store import definitions
from ql3.store.database import Database


def of_job(db: Database, schemas: Schemas, credential_id: str, *, lock: bool) -> Credential | None:
    """It acts for whoever chose what the Task runs, with no higher role than they used for that.

    Switching a Task on or off chooses nothing, so it does not change whom the job acts for.
    """
    rows = db.query(
        """SELECT r.project_id, r.task_id, r.task_revision, e.user_id, e.role, a.started_at_ms
        FROM attempts a CROSS JOIN runs r CROSS JOIN task_revisions d CROSS JOIN audit e
        WHERE a.run_id = ? AND a.number = ? AND a.finished_at_ms IS NULL AND r.run_id = a.run_id
            AND d.project_id = r.project_id AND d.task_id = r.task_id AND d.revision <= r.task_revision
            AND e.event_id = d.mutation_id AND e.operation IN ('task.create', 'task.update')
        ORDER BY d.revision DESC LIMIT 1""",
        *map(int, credential_id.removeprefix(JOB_PREFIX).split(".")),
    )
    if not rows:
        return None
    project_id, task_id, revision, user_id, role, started_at_ms = rows[0]
    if not db.value(
        "SELECT 1 FROM users t WHERE user_id = ? AND enabled " + "{for_share}" * lock, user_id
    ):
        return None
    task = definitions.revision(db, Task, (project_id, task_id), revision).stored.read()
    options = TaskOptions.of_task(task, schemas)
    variables, pulls = options.variables or [], calls_pull(options.command or "")
    # Other Tasks' commands and hooks may hold secrets, so only a job that gets every Variable sees them.
    scopes = (
        ["envs", "system"]
        + ["crons"] * bool(options.manage or ("*" in variables and not pulls))
        + ["pull"] * pulls
    )
    return Credential(
        credential_id=credential_id,
        kind="job",
        name=task_id,
        user_id=user_id,
        assurance=int(Assurance.DELEGATED if options.manage or pulls else Assurance.WEAK),
        project_id=project_id,
        role=role,
        scopes=" ".join(scopes),
        variables=" ".join(variables),
        pepper_id="",
        created_at_ms=started_at_ms,
        expires_at_ms=MAX_INTEGER,
    )
