"""A job's credential. No row holds it: it follows from a running Attempt, and ends with that."""

from ql3.model.access.credentials import JOB_PREFIX, Assurance, Credential
from ql3.model.fields import MAX_INTEGER
from ql3.model.tasks.definitions import Schemas, Task
from ql3.store import access, revisions
from ql3.store.database import Database, NamedRow

_ENABLED_USER = """
    SELECT 1
    FROM users t
    WHERE user_id = $user_id AND enabled
"""
_LOCK_ENABLED_USER = """
    SELECT 1
    FROM users t
    WHERE user_id = $user_id AND enabled
    {for_share}
"""


def of_job(db: Database, schemas: Schemas, credential_id: str, *, lock: bool) -> Credential | None:
    """Return a running job's credential, or None. `lock` holds its user until the commit.

    It acts for whoever chose what the Task runs, with no higher role than they used for that.
    Once they are removed it acts for nobody, even if their name gets a role again.
    """
    job = _running_job(db, credential_id)
    if job is None:
        return None
    if not db.value(_LOCK_ENABLED_USER if lock else _ENABLED_USER, user_id=job["user_id"]):
        return None
    if access.was_removed_since(db, job["project_id"], job["user_id"], sequence=job["sequence"]):
        return None

    task_key = job["project_id"], job["task_id"]
    task = revisions.get(db, Task, task_key, job["task_revision"]).stored.read()
    command = schemas.commands.read(task.spec)

    scopes = ["envs", "system"]
    # Other Tasks' commands and hooks may hold secrets, so only a job that gets every Variable
    # sees them, or one that may manage them.
    if command.manage or ("*" in command.variables and not command.pull):
        scopes.append("crons")
    if command.pull:
        scopes.append("pull")

    return Credential(
        credential_id=credential_id,
        kind="job",
        name=task.task_id,
        user_id=job["user_id"],
        assurance=int(Assurance.DELEGATED if command.manage or command.pull else Assurance.WEAK),
        project_id=task.project_id,
        role=job["role"],
        scopes=" ".join(scopes),
        variables=" ".join(command.variables),
        pepper_id="",
        created_at_ms=job["started_at_ms"],
        expires_at_ms=MAX_INTEGER,
    )


def _running_job(db: Database, credential_id: str) -> NamedRow | None:
    """Return the Task of the Attempt that a credential names, and who chose what it runs.

    Switching a Task on or off chooses nothing, so it does not change whom the job acts for.
    """
    run_id, _, number = credential_id.removeprefix(JOB_PREFIX).partition(".")
    rows = db.rows(
        """
        SELECT r.project_id, r.task_id, r.task_revision, e.user_id, e.role, e.sequence,
            a.started_at_ms
        FROM attempts a
        {lookup: runs r ON r.run_id = a.run_id}
        {lookup: task_revisions d ON d.project_id = r.project_id AND d.task_id = r.task_id
            AND d.revision <= r.task_revision}
        {lookup: audit e ON e.event_id = d.mutation_id}
        WHERE a.run_id = $run_id AND a.number = $number AND a.finished_at_ms IS NULL
            AND e.operation IN ('task.create', 'task.update')
        ORDER BY d.revision DESC
        LIMIT 1
        """,
        run_id=int(run_id),
        number=int(number),
    )
    return rows[0] if rows else None
