"""Variables: each version is its list of entries, encrypted as a whole."""

import msgspec

from ql3.model.errors import NotFound
from ql3.model.fields import Record
from ql3.model.variables import VariableEntry
from ql3.store import schema
from ql3.store.database import Database
from ql3.store.keys import Ciphertext, Keyring

KEPT_VERSIONS = 20


class Variable(Record):
    name: str
    version: int
    updated_at_ms: int
    entries: list[VariableEntry]


def _place(project_id: str, name: str, version: int) -> str:
    return f"version {version} of the Variable {name} of {project_id}"


def names(db: Database, project_id: str, after: str = "", limit: int = 2**31) -> list[str]:
    sql = "SELECT name FROM variables WHERE project_id = ? AND name > ? AND NOT deleted ORDER BY name LIMIT ?"
    return [name for (name,) in db.query(sql, project_id, after, limit)]


def find(
    db: Database, keyring: Keyring, project_id: str, name: str, version: int | None = None
) -> Variable | None:
    rows = db.query(
        "SELECT v.version, v.created_at_ms, v.key_id, v.sealed FROM variables h CROSS JOIN variable_versions v"
        " WHERE h.project_id = ? AND h.name = ?"
        " AND v.project_id = h.project_id AND v.name = h.name AND v.version = coalesce(?, h.version)",
        *(project_id, name, version),
    )
    for number, created_at_ms, *ciphertext in rows:
        plain = keyring.decrypt(Ciphertext(*ciphertext), _place(project_id, name, number))
        return Variable(
            name, number, created_at_ms, msgspec.json.decode(plain, type=list[VariableEntry])
        )
    return None


def get(
    db: Database, keyring: Keyring, project_id: str, name: str, version: int | None = None
) -> Variable:
    if found := find(db, keyring, project_id, name, version):
        return found
    which = f"version {version} of the " if version else ""
    raise NotFound(f"there is no {which}Variable {name}; set it with `ql3 var set {name}`")


def unopened(db: Database, project_id: str, name: str) -> Variable:
    """What is known of the newest version without its entries."""
    sql = "SELECT version, created_at_ms FROM variable_versions WHERE project_id = ? AND name = ? ORDER BY version DESC"
    version, created_at_ms = db.query(sql, project_id, name)[0]
    return Variable(name, version, created_at_ms, [])


def drop_newest(db: Database, project_id: str, name: str) -> None:
    sql = "DELETE FROM variable_versions WHERE project_id = ? AND name = ? AND version = ?"
    db.execute(sql, project_id, name, unopened(db, project_id, name).version)


def new_entry_id(db: Database) -> int:
    """Never given out again. The caller holds the lock "secrets"."""
    schema.set_fact(db, "entry_id", entry_id := schema.fact(db, "entry_id") + 1)
    return entry_id


def reserve_entry_ids(db: Database, highest: int) -> None:
    if highest > schema.fact(db, "entry_id"):
        schema.set_fact(db, "entry_id", highest)


def save(
    db: Database,
    keyring: Keyring,
    project_id: str,
    name: str,
    entries: list[VariableEntry],
    now_ms: int,
) -> Variable:
    version = db.value(
        "INSERT INTO variables VALUES (?, ?, 1, FALSE) ON CONFLICT (project_id, name)"
        " DO UPDATE SET version = variables.version + 1, deleted = FALSE RETURNING version",
        *(project_id, name),
    )
    ciphertext = keyring.encrypt(msgspec.json.encode(entries), _place(project_id, name, version))
    db.execute(
        "INSERT INTO variable_versions VALUES (?, ?, ?, ?, ?, ?)",
        project_id,
        name,
        version,
        *ciphertext,
        now_ms,
    )
    sql = "DELETE FROM variable_versions WHERE project_id = ? AND name = ? AND version <= ?"
    db.execute(sql, project_id, name, version - KEPT_VERSIONS)
    return Variable(name, version, now_ms, entries)


def delete(db: Database, project_id: str, name: str) -> bool:
    db.execute(
        "UPDATE variables SET deleted = TRUE WHERE project_id = ? AND name = ?", project_id, name
    )
    return bool(
        db.execute(
            "DELETE FROM variable_versions WHERE project_id = ? AND name = ?", project_id, name
        )
    )


def encrypt_again(db: Database, keyring: Keyring) -> None:
    """Put every stored version under the active key."""
    where = "WHERE project_id = ? AND name = ? AND version = ?"
    for row in db.query("SELECT project_id, name, version FROM variable_versions"):
        (old,) = db.query(f"SELECT key_id, sealed FROM variable_versions {where}", *row)
        new = keyring.encrypt(keyring.decrypt(Ciphertext(*old), _place(*row)), _place(*row))
        db.execute(f"UPDATE variable_versions SET key_id = ?, sealed = ? {where}", *new, *row)
