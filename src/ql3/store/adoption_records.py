"""The record of what was adopted, against which a later adoption of the same source is compared."""

import sys
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ql3.model.errors import Damaged
from ql3.model.fields import PAGE, Record, pages
from ql3.store.database import Database
from ql3.store.keys import Ciphertext, Keyring

T = TypeVar("T")

_RECORDS_AT_ONCE = 8 * PAGE

TASK_ITEM = "task "
"""With a Task's id after it, the item of that Task."""
VARIABLE_ITEM = "variable "
APP_ITEM = "app "
FILE_ITEM = "file "
SOURCE_ITEM = "source "
"""With a source's name after it, the item of what concerns that source as a whole."""


class AdoptionRecord(Record, gc=False):
    """One adopted item."""

    project_id: str
    item: str
    """Its kind, as one of the prefixes above, and its name."""
    source: str
    digest: str = ""
    """Of a Task or a file as its source gave it. Empty if unknown."""
    active: bool = False
    """Whether a Task's Triggers were last switched on."""
    key_id: str | None = None
    sealed: str | None = None
    """Its base: what the source last gave, part by part. The parts may be digests of secrets."""


def each(db: Database, project_id: str) -> Iterator[AdoptionRecord]:
    """Yield a Project's records in the order of their items, without those of files."""
    after = ""
    while records := db.records(
        AdoptionRecord,
        """
        SELECT project_id, item, source, digest, active, key_id, sealed
        FROM adoptions
        WHERE project_id = $project_id AND item > $after AND item NOT LIKE $files
        ORDER BY item
        LIMIT $limit
        """,
        project_id=project_id,
        after=after,
        files=f"{FILE_ITEM}%",
        limit=_RECORDS_AT_ONCE,
    ):
        yield from records
        after = records[-1].item


def read(db: Database, project_id: str) -> dict[str, AdoptionRecord]:
    """Return the same records by item. They share the texts that repeat."""
    return {
        record.item: replace(record, project_id=project_id, source=sys.intern(record.source))
        for record in each(db, project_id)
    }


def file_digests(db: Database, project_id: str) -> dict[str, str]:
    """Return the digest with which each file was last adopted, by its path."""
    rows = db.rows(
        """
        SELECT item, digest
        FROM adoptions
        WHERE project_id = $project_id AND item LIKE $files
        """,
        project_id=project_id,
        files=f"{FILE_ITEM}%",
    )
    return {row["item"].removeprefix(FILE_ITEM): row["digest"] for row in rows}


def forget_tasks(db: Database, project_id: str, task_ids: list[str]) -> None:
    """Delete the records of those of these Tasks that were adopted."""
    db.execute(
        """
        DELETE FROM adoptions
        WHERE project_id = $project_id AND item {in_list:items}
        """,
        project_id=project_id,
        items=[TASK_ITEM + task_id for task_id in task_ids],
    )


def save(db: Database, records: list[AdoptionRecord]) -> None:
    """Add these records, or replace those of the same items."""
    for page in pages(records):
        db.upsert("adoptions", "project_id, item", page)


def with_base(keyring: Keyring, record: AdoptionRecord, base: object) -> AdoptionRecord:
    """Return a record with this base."""
    ciphertext = keyring.encrypt(msgspec.json.encode(base), _place(record))
    return replace(record, key_id=ciphertext.key_id, sealed=ciphertext.sealed)


def base_of(keyring: Keyring, record: AdoptionRecord, kind: type[T]) -> T | None:
    """Return a record's base, or None if it has none or that is damaged."""
    if record.key_id is None or record.sealed is None:
        return None
    try:
        plain = keyring.decrypt(Ciphertext(record.key_id, record.sealed), _place(record))
    except Damaged:
        return None
    return msgspec.json.decode(plain, type=kind)


def encrypt_again(db: Database, keyring: Keyring) -> None:
    """Put every base under the active key. A damaged one is dropped."""
    records = db.records(
        AdoptionRecord,
        """
        SELECT project_id, item, source, digest, active, key_id, sealed
        FROM adoptions
        WHERE sealed IS NOT NULL
        """,
    )
    for record in records:
        base = base_of(keyring, record, object)
        if base is None:
            save(db, [replace(record, key_id=None, sealed=None)])
        else:
            save(db, [with_base(keyring, record, base)])


def _place(record: AdoptionRecord) -> str:
    """Name a record's row for encryption. The text must never change."""
    return f"the adoption of {record.item} into {record.project_id}"
