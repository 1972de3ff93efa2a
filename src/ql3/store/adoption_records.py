"""The ledger of adoptions."""

from ql3.model.fields import Record
from ql3.store.database import Database


class AdoptionRecord(Record):
    project_id: str
    item: str
    """`task ID`, `variable NAME`, or `source NAME` for all that comes only once."""
    source: str
    digest: str
    active: bool


def read(db: Database, project_id: str) -> dict[str, AdoptionRecord]:
    return {
        each.item: each
        for each in db.select(AdoptionRecord, "FROM adoptions t WHERE project_id = ?", project_id)
    }


def size(db: Database, project_id: str) -> int:
    return int(db.value("SELECT count(*) FROM adoptions WHERE project_id = ?", project_id))


def save(db: Database, items: list[AdoptionRecord]) -> None:
    db.upsert("adoptions", "project_id, item", items)
