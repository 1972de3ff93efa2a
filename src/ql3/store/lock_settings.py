"""The locks whose slots were set."""

import msgspec

from ql3.store.database import Database, Key


class LockSetting(msgspec.Struct, kw_only=True):
    """A row of `locks`."""

    project_id: str
    name: str
    slots: int
    source: str | None
    """The manifest that states it."""


def guard_name(project_id: str) -> str:
    """Return the database's named lock under which a Project's locks are set and taken."""
    return f"locks/{project_id}"


def of_project(db: Database, project_id: str) -> dict[str, LockSetting]:
    """Return a Project's settings by name, in order."""
    found = db.records(
        LockSetting,
        """
        SELECT project_id, name, slots, source FROM locks
        WHERE project_id = $project_id
        ORDER BY name
        """,
        project_id=project_id,
    )
    return {setting.name: setting for setting in found}


def slots(db: Database, locks: list[Key]) -> dict[Key, int]:
    """Return the slots of those of these locks that have a setting."""
    rows = db.rows(
        """
        SELECT l.project_id, l.name, l.slots
        FROM {keys:locks}
        {lookup: locks l ON l.project_id = k.project_id AND l.name = k.id}
        """,
        locks=locks,
    )
    return {(row["project_id"], row["name"]): row["slots"] for row in rows}


def save(db: Database, settings: list[LockSetting]) -> None:
    """Store settings, new or changed."""
    db.upsert("locks", "project_id, name", settings)


def remove(db: Database, project_id: str, names: list[str]) -> None:
    """Return locks to their one slot."""
    db.execute(
        "DELETE FROM locks WHERE project_id = $project_id AND name {in_list:names}",
        project_id=project_id,
        names=names,
    )
