"""The record of what was adopted, which makes adopting a source again change nothing."""

from ql3.model.fields import Record
from ql3.store.database import Database


class AdoptionRecord(Record):
    """One adopted item."""

    project_id: str
    item: str
    """`task ID`, `variable NAME`, `app CLIENT_ID`, or `source NAME` for what comes only once."""
    source: str
    digest: str
    """Of a Task as its source gave it, to notice when the source changes. Empty if unknown."""
    active: bool
    """Whether a Task's Triggers were last switched on."""


def read(db: Database, project_id: str) -> dict[str, AdoptionRecord]:
    """Return a Project's records, by item."""
    records = db.records(
        AdoptionRecord,
        """
        SELECT project_id, item, source, digest, active
        FROM adoptions
        WHERE project_id = $project_id
        """,
        project_id=project_id,
    )
    return {record.item: record for record in records}


def size(db: Database, project_id: str) -> int:
    """Return how many records a Project has."""
    count: int = db.value(
        """
        SELECT count(*)
        FROM adoptions
        WHERE project_id = $project_id
        """,
        project_id=project_id,
    )
    return count


def save(db: Database, records: list[AdoptionRecord]) -> None:
    """Add these records, or replace those of the same items."""
    db.upsert("adoptions", "project_id, item", records)
