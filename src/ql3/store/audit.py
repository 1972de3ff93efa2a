"""The audit log. The row of a change is permanent, and is also its replay record."""

from typing import Literal

from ql3.model.access.roles import DEFAULT_PROJECT, Role
from ql3.model.fields import Record
from ql3.model.ids import new_id
from ql3.store.database import Database, build, columns

AuditOutcome = Literal["changed", "read", "denied", "authentication_rejected"]


class EventFields(Record, kw_only=True):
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
    identity: str | None = None
    result: str | None = None


class AuditEntry(EventFields, kw_only=True):
    sequence: int
    credential_name: str | None = None


def find(db: Database, event_id: str) -> Event | None:
    return db.first(Event, "FROM audit t WHERE event_id = ?", event_id)


def append(db: Database, events: list[Event]) -> None:
    db.insert("audit", events)


def page(
    db: Database, project_id: str, refused_only: bool, before: int, limit: int
) -> list[AuditEntry]:
    rows = db.query(
        f"SELECT {columns(EventFields, 'a')}, a.sequence, coalesce(c.name, a.credential_id)"
        " FROM audit a LEFT JOIN credentials c USING (credential_id) WHERE a.project_id = ? AND a.sequence < ?"
        + " AND a.outcome <> 'changed' AND a.outcome <> 'read'" * refused_only
        + " ORDER BY a.sequence DESC LIMIT ?",
        *(project_id, before, limit),
    )
    return [build(AuditEntry, row) for row in rows]


def record(
    db: Database,
    operation: str,
    user_id: str | None,
    reason: str = "folder_owner",
    target: str | None = None,
) -> None:
    """Audit what happens outside the table of operations. Without a user, it is a failed sign-in."""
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
