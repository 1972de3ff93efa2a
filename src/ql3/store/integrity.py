"""The checks behind `verify`. They read in pages, and change nothing."""

from collections.abc import Iterator
from itertools import chain, islice

from ql3.model.errors import Damaged, Unavailable
from ql3.model.fields import PAGE
from ql3.model.tasks.definitions import Task, Trigger
from ql3.model.tasks.heads import D, Stored
from ql3.store import notices, variables
from ql3.store.database import Database, Row
from ql3.store.keys import Keyring

_REMEDIES = {
    "Task": "if it is current, `ql3 task rollback` or `ql3 task add --replace` writes a sound one",
    "Trigger": "if it is current, `ql3 trigger edit` with its whole schedule writes a sound one",
}

_RULES = {
    "the revisions of {noun} {id} do not run from 1 to its head": """
        SELECT h.{noun}_id FROM {noun}s h LEFT JOIN {noun}_revisions r USING (project_id, {noun}_id)
        GROUP BY h.project_id, h.{noun}_id, h.revision HAVING count(r.revision) <> h.revision
            OR max(r.revision) <> h.revision""",
    "a revision of {noun} {id} has no audit row": """
        SELECT r.{noun}_id FROM {noun}_revisions r LEFT JOIN audit a ON a.event_id = r.mutation_id
        WHERE a.event_id IS NULL OR a.outcome <> 'changed' OR a.project_id <> r.project_id
            OR a.target <> r.{noun}_id""",
    "a Run of {noun} {id} records another digest than its revision has": """
        SELECT DISTINCT u.{noun}_id FROM runs u CROSS JOIN {noun}_revisions r
        WHERE r.project_id = u.project_id AND r.{noun}_id = u.{noun}_id AND r.revision = u.{noun}_revision
            AND r.content_digest <> u.{noun}_content_digest""",
}


def check(db: Database, keyring: Keyring) -> tuple[int, list[str]]:
    """The number of revisions, and the first 256 problems."""
    total = db.value(
        "SELECT (SELECT count(*) FROM task_revisions) + (SELECT count(*) FROM trigger_revisions)"
    )
    problems = chain(
        db.file_problems(), _tasks(db), _triggers(db), _rules(db), _secrets(db, keyring)
    )
    return total, list(islice(problems, PAGE))


def _revisions(
    db: Database, kind: type[D], extra: str, joins: str
) -> Iterator[tuple[Stored[D], Row]]:
    noun = kind.NOUN.lower()
    key = f"r.project_id, r.{noun}_id, r.revision"
    sql = f"""SELECT {key}, {{utf8 r.content}}, r.content_digest, {extra} FROM {noun}_revisions r
        LEFT JOIN {noun}s h ON (h.project_id, h.{noun}_id, h.revision) = ({key}) {joins}
        WHERE ({key}) > (?, ?, ?) ORDER BY {key} LIMIT ?"""
    after: Row = ("", "", 0)
    while rows := db.query(sql, *after, PAGE):
        yield from ((Stored(kind, row[:3], row[3], row[4]), row[5:]) for row in rows)
        after = rows[-1][:3]


def _mismatch(stored: Stored[D], what: str) -> str:
    project_id, own_id, revision = stored.identity
    noun = stored.kind.NOUN
    return f"revision {revision} of {noun} {own_id} in {project_id} does not match {what}; {_REMEDIES[noun]}"


def _tasks(db: Database) -> Iterator[str]:
    for stored, head in _revisions(db, Task, "h.content_digest, h.enabled", ""):
        if not (task := stored.intact()):
            yield _mismatch(stored, "its digest")
        elif head[0] is not None and head != (stored.digest, task.enabled):
            yield _mismatch(stored, "its head")


def _triggers(db: Database) -> Iterator[str]:
    extra = "r.task_id, r.task_revision, p.content_digest, h.task_id, h.task_revision, h.enabled"
    pin = """LEFT JOIN task_revisions p
        ON (p.project_id, p.task_id, p.revision) = (r.project_id, r.task_id, r.task_revision)"""
    for stored, row in _revisions(db, Trigger, extra, pin):
        if not (trigger := stored.intact()):
            yield _mismatch(stored, "its digest")
        elif row[:3] != (trigger.task_id, trigger.task_revision, trigger.task_content_digest):
            yield _mismatch(stored, "the Task revision that it pins")
        elif row[3] is not None and row[3:] != (
            trigger.task_id,
            trigger.task_revision,
            trigger.enabled,
        ):
            yield _mismatch(stored, "its head")


def _rules(db: Database) -> Iterator[str]:
    for message, sql in _RULES.items():
        for noun in ("Task", "Trigger"):
            for (own_id,) in db.query(sql.format(noun=noun.lower()) + " LIMIT ?", PAGE):
                yield message.format(noun=noun, id=own_id)


def _secrets(db: Database, keyring: Keyring) -> Iterator[str]:
    for row in db.query("SELECT project_id, name, version FROM variable_versions"):
        try:
            variables.find(db, keyring, *row)
        except (Damaged, Unavailable) as error:
            yield str(error)
    for channel in notices.channels(db):
        try:
            notices.channel_url(db, keyring, channel)
        except (Damaged, Unavailable) as error:
            yield str(error)
