"""The audit log. The row of a change is permanent, and is also its replay record."""

from typing import Literal

from ql3.model.access.roles import DEFAULT_PROJECT, Role
from ql3.model.fields import Record
from ql3.model.ids import new_id
from ql3.store.database import Database, columns

AuditOutcome = Literal["changed", "read", "denied", "authentication_rejected"]


class EventFields(Record, kw_only=True):
    """Who asked for what, with which rights, and how it ended."""

    event_id: str
    request_id: str
    at_ms: int
    operation: str
    project_id: str
    target: str | None = None
    user_id: str | None = None
    credential_id: str | None = None
    role: Role | None = None
    outcome: AuditOutcome
    reason: str
    project_version: int | None = None
    binding_version: int | None = None


class Event(EventFields, kw_only=True):
    """An audit row, with what a replay needs."""

    identity: str | None = None
    """A keyed digest of the request."""
    result: str | None = None
    """The answer, as JSON."""
    source: str | None = None
    """The manifest that it applied, or the folder of the subscription whose pull it is."""


class AuditEntry(EventFields, kw_only=True):
    """An audit row as a list shows it."""

    sequence: int
    credential_name: str | None = None


def find(db: Database, event_id: str) -> Event | None:
    """Return the event with this id."""
    return db.record(
        Event,
        f"""
        SELECT {columns(Event)}
        FROM audit
        WHERE event_id = $event_id
        """,
        event_id=event_id,
    )


def targets(db: Database, project_id: str, operation: str) -> set[str]:
    """Return all that an operation has ever changed in a Project."""
    found = db.values(
        """
        SELECT DISTINCT target
        FROM audit
        WHERE project_id = $project_id AND operation = $operation AND outcome = 'changed'
        """,
        project_id=project_id,
        operation=operation,
    )
    return set(found)


def append(db: Database, events: list[Event]) -> None:
    """Add events to the log."""
    db.insert("audit", events)


def page(
    db: Database, project_id: str, refused_only: bool, before: int, limit: int
) -> list[AuditEntry]:
    """Return a Project's events before a sequence number, newest first."""
    if refused_only:
        # The condition `<> 'changed'` stands alone, since it is that of a partial index.
        sql = f"""
            SELECT {columns(EventFields, "a")}, a.sequence,
                coalesce(c.name, a.credential_id) AS credential_name
            FROM audit a
            LEFT JOIN credentials c USING (credential_id)
            WHERE a.project_id = $project_id AND a.sequence < $before
                AND a.outcome <> 'changed' AND a.outcome <> 'read'
            ORDER BY a.sequence DESC
            LIMIT $limit
        """
    else:
        sql = f"""
            SELECT {columns(EventFields, "a")}, a.sequence,
                coalesce(c.name, a.credential_id) AS credential_name
            FROM audit a
            LEFT JOIN credentials c USING (credential_id)
            WHERE a.project_id = $project_id AND a.sequence < $before
            ORDER BY a.sequence DESC
            LIMIT $limit
        """
    return db.records(AuditEntry, sql, project_id=project_id, before=before, limit=limit)


def record(
    db: Database,
    operation: str,
    user_id: str | None,
    reason: str = "folder_owner",
    target: str | None = None,
) -> None:
    """Audit what happens outside the table of operations. With no user, it is a failed sign-in."""
    event_id = new_id()
    event = Event(
        event_id=event_id,
        request_id=event_id,
        at_ms=db.now_ms(),
        operation=operation,
        project_id=DEFAULT_PROJECT,
        user_id=user_id,
        target=target,
        outcome="changed" if user_id else "authentication_rejected",
        reason=reason,
    )
    append(db, [event])
