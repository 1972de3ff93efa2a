"""What the reviewed Runs take, for each Task and in all.

Retention alone counts, some time after a Run has finished, so that ending a Run costs nothing
more. Whoever changes these counts holds the lock `LOCK`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from ql3.model.runs.retention import KeptRun
from ql3.store.database import Database, Key, columns

LOCK = "retention"


class Usage(msgspec.Struct, kw_only=True):
    """Numbers of Runs and the bytes of their logs, and the parts of both that are spare."""

    runs: int = 0
    spare_runs: int = 0
    log_space: int = 0
    spare_log_space: int = 0


class TaskUsage(Usage, kw_only=True):
    """The Usage of one Task."""

    project_id: str
    task_id: str

    @property
    def task_key(self) -> Key:
        """Return the Project and the id of the Task."""
        return self.project_id, self.task_id


class _Total(msgspec.Struct, kw_only=True):
    name: str
    value: int


def total(db: Database) -> Usage:
    """Return the Usage of all Tasks together."""
    rows = db.records(_Total, "SELECT name, value FROM total_usage")
    return Usage(**{row.name: row.value for row in rows})


def most_spare_runs(db: Database, limit: int) -> list[TaskUsage]:
    """Return the Tasks with the most spare Runs."""
    return db.records(
        TaskUsage,
        f"""
        SELECT {columns(TaskUsage)} FROM task_usage {{index:usage_by_spare_runs}}
        WHERE spare_runs > 0
        ORDER BY spare_runs DESC LIMIT $limit
        """,
        limit=limit,
    )


def most_spare_log_space(db: Database, limit: int) -> list[TaskUsage]:
    """Return the Tasks whose spare logs take the most."""
    return db.records(
        TaskUsage,
        f"""
        SELECT {columns(TaskUsage)} FROM task_usage {{index:usage_by_spare_log_space}}
        WHERE spare_log_space > 0
        ORDER BY spare_log_space DESC LIMIT $limit
        """,
        limit=limit,
    )


def most_log_space(db: Database, limit: int) -> list[TaskUsage]:
    """Return the Tasks whose logs take the most, protected ones included."""
    return db.records(
        TaskUsage,
        f"""
        SELECT {columns(TaskUsage)} FROM task_usage {{index:usage_by_log_space}}
        WHERE log_space > 0
        ORDER BY log_space DESC LIMIT $limit
        """,
        limit=limit,
    )


def save_runs(db: Database, *, before: list[KeptRun], after: list[KeptRun]) -> None:
    """Store the new retention and log space of Runs, and count the difference."""
    db.update("runs", after, columns=("retention", "log_space"), key=("run_id",))
    count(db, removed=before, added=after)


def count(db: Database, *, removed: Iterable[KeptRun], added: Iterable[KeptRun] = ()) -> None:
    """Take some Runs off the counts, and add others."""
    changes: defaultdict[Key, Counter[str]] = defaultdict(Counter)
    for run in removed:
        changes[run.task_key].subtract(_usage_of(run))
    for run in added:
        changes[run.task_key].update(_usage_of(run))

    of_tasks = []
    of_all: Counter[str] = Counter()
    for (project_id, task_id), change in sorted(changes.items()):
        of_tasks.append(TaskUsage(project_id=project_id, task_id=task_id, **change))
        of_all.update(change)
    db.insert(
        "task_usage",
        of_tasks,
        """
        ON CONFLICT (project_id, task_id) DO UPDATE SET
            runs = task_usage.runs + excluded.runs,
            spare_runs = task_usage.spare_runs + excluded.spare_runs,
            log_space = task_usage.log_space + excluded.log_space,
            spare_log_space = task_usage.spare_log_space + excluded.spare_log_space
        """,
    )
    db.insert(
        "total_usage",
        [_Total(name=name, value=value) for name, value in of_all.items() if value],
        "ON CONFLICT (name) DO UPDATE SET value = total_usage.value + excluded.value",
    )


def _usage_of(run: KeptRun) -> dict[str, int]:
    """Return what a Run adds to the fields of a Usage."""
    if run.retention is None:
        return {}
    usage = {"runs": 1, "log_space": run.log_space}
    if run.retention == "spare":
        usage |= {"spare_runs": 1, "spare_log_space": run.log_space}
    return usage


def forget(db: Database, run_id: int) -> None:
    """Have a Run reviewed again, because its log has changed."""
    db.lock(LOCK)
    run = db.record(
        KeptRun, f"SELECT {columns(KeptRun)} FROM runs WHERE run_id = $run_id", run_id=run_id
    )
    if run is not None:
        unreviewed = msgspec.structs.replace(run, retention=None, log_space=0)
        save_runs(db, before=[run], after=[unreviewed])


def forget_logs(db: Database) -> None:
    """Count no log any more, since all are gone."""
    db.execute("UPDATE runs SET log_space = 0 WHERE log_space > 0")
    db.execute("UPDATE task_usage SET log_space = 0, spare_log_space = 0")
    db.execute("DELETE FROM total_usage WHERE name IN ('log_space', 'spare_log_space')")
