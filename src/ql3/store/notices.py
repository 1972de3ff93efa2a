"""Channels and the outbox. A notice is queued in the transaction that records its cause."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.model.units import DAY, HOUR
from ql3.store.database import Database, encode
from ql3.store.keys import Ciphertext, Keyring

Topic = Literal["failure", "missed", "overlap", "stale", "damaged"]

REMIND_AFTER_MS = DAY - HOUR
"""A problem that lasts is reported again this much later: each day, for a daily job."""
FLAP_GUARD_MS = HOUR
"""A problem that comes back is reported again no sooner than this after its last report."""


class Channel(Record):
    project_id: str
    name: str
    service: str
    failures: int
    not_before_ms: int

    @property
    def place(self) -> str:
        return f"the channel {self.name} of {self.project_id}"


class Notice(Record):
    finding: Finding
    log: tuple[int, int] | None
    """The Run and Attempt whose last lines go with it."""


class Alert(NamedTuple):
    project_id: str
    topic: Topic
    finding: Finding
    resolves: bool = False
    always: bool = False
    log: tuple[int, int] | None = None


class _Reported(Record):
    project_id: str
    task_id: str
    topic: str
    raised_at_ms: int
    resolved: bool


def report(db: Database, alerts: list[Alert], now_ms: int) -> None:
    """Queue the alerts that are news for each channel of their Project."""
    listeners = db.query("SELECT project_id, name FROM channels") if alerts else []
    alerts = [
        alert
        for alert in alerts
        if any(project_id == alert.project_id for project_id, _ in listeners)
    ]
    if not alerts:
        return
    keys = [(alert.project_id, str(alert.finding.values["task"])) for alert in alerts]
    rest = "FROM {keys} CROSS JOIN alerts t WHERE t.project_id = k.project_id AND t.task_id = k.id"
    known = {
        (each.project_id, each.task_id, each.topic): each
        for each in db.select(_Reported, rest, list(set(keys)))
    }
    changed, rows = {}, []
    for key, alert in zip(keys, alerts, strict=True):
        last, finding = known.get((*key, alert.topic)), alert.finding
        if alert.resolves:
            news = last is not None and not last.resolved
            finding = Finding("recovered", finding.values, finding.due_at_ms) if news else finding
        else:
            news = not last or abs(now_ms - last.raised_at_ms) >= (
                FLAP_GUARD_MS if last.resolved else REMIND_AFTER_MS
            )
        if news:
            raised = last.raised_at_ms if last and alert.resolves else now_ms
            known[*key, alert.topic] = changed[*key, alert.topic] = _Reported(
                *key, alert.topic, raised, alert.resolves
            )
        if news or alert.always:
            notice = encode(
                Notice(finding, alert.log if alert.always or not alert.resolves else None)
            )
            rows += [
                (*listener, notice) for listener in listeners if listener[0] == alert.project_id
            ]
    db.upsert("alerts", "project_id, task_id, topic", list(changed.values()))
    db.insert_rows("outbox", "project_id, channel, notice", rows)


def pass_on(db: Database, project_id: str, messages: Sequence[Sequence[str]]) -> None:
    """Queue a job's own messages. Each goes out whole and on its own."""
    for title, text in messages:
        sql = "INSERT INTO outbox (project_id, channel, title, notice) SELECT project_id, name, ?, ? FROM channels"
        db.execute(f"{sql} WHERE project_id = ?", title, text, project_id)


def messages(db: Database, channel: Channel, limit: int) -> list[tuple[int, str, str]]:
    """The id, title and text of the oldest of those."""
    where = "project_id = ? AND channel = ? AND title IS NOT NULL ORDER BY message_id LIMIT ?"
    return db.query(
        f"SELECT message_id, title, notice FROM outbox WHERE {where}",
        channel.project_id,
        channel.name,
        limit,
    )


def channels(db: Database, project_id: str | None = None) -> list[Channel]:
    rest = "FROM channels t WHERE project_id = coalesce(?, project_id) ORDER BY project_id, name"
    return db.select(Channel, rest, project_id)


def save_channel(db: Database, keyring: Keyring, channel: Channel, url: str) -> None:
    db.execute(
        "INSERT INTO channels (project_id, name, service, key_id, sealed) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (project_id, name) DO UPDATE SET service = excluded.service,"
        " key_id = excluded.key_id, sealed = excluded.sealed, failures = 0, not_before_ms = 0",
        *(
            channel.project_id,
            channel.name,
            channel.service,
            *keyring.encrypt(url.encode(), channel.place),
        ),
    )


def encrypt_again(db: Database, keyring: Keyring) -> None:
    """Put every URL under the active key. A channel's failures and its lease stay as they are."""
    for channel in channels(db):
        ciphertext = keyring.encrypt(channel_url(db, keyring, channel).encode(), channel.place)
        sql = "UPDATE channels SET key_id = ?, sealed = ? WHERE project_id = ? AND name = ?"
        db.execute(sql, *ciphertext, channel.project_id, channel.name)


def channel_url(db: Database, keyring: Keyring, channel: Channel) -> str:
    sql = "SELECT key_id, sealed FROM channels WHERE project_id = ? AND name = ?"
    (row,) = db.query(sql, channel.project_id, channel.name)
    return keyring.decrypt(Ciphertext(*row), channel.place).decode()


def remove_channel(db: Database, channel: Channel) -> None:
    db.execute(
        "DELETE FROM channels WHERE project_id = ? AND name = ?", channel.project_id, channel.name
    )


def due_channels(db: Database, now_ms: int) -> list[Channel]:
    """Those with notices waiting. A time more than a day ahead came from a clock that was wrong."""
    return db.select(
        Channel,
        "FROM channels t WHERE not_before_ms NOT BETWEEN ? AND ?"
        " AND EXISTS (SELECT 1 FROM outbox WHERE project_id = t.project_id AND channel = t.name)",
        *(now_ms + 1, now_ms + DAY),
    )


def postpone(db: Database, channel: Channel, until_ms: int, failures: int) -> bool:
    """Move a channel's next delivery, unless another deliverer has moved it since it was read."""
    sql = "UPDATE channels SET not_before_ms = ?, failures = ? WHERE project_id = ? AND name = ? AND not_before_ms = ?"
    moved = db.execute(
        sql, until_ms, failures, channel.project_id, channel.name, channel.not_before_ms
    )
    channel.not_before_ms = until_ms
    return bool(moved)


def waiting(db: Database, channel: Channel, limit: int) -> tuple[list[int], list[Notice]]:
    """The ids of all of a channel's notices, and the oldest `limit` of them."""
    where = "FROM outbox WHERE project_id = ? AND channel = ? AND title IS NULL ORDER BY message_id"
    ids = db.query(f"SELECT message_id {where}", channel.project_id, channel.name)
    rows = db.query(f"SELECT notice {where} LIMIT ?", channel.project_id, channel.name, limit)
    return [each for (each,) in ids], [
        msgspec.json.decode(notice, type=Notice) for (notice,) in rows
    ]


def delivered(db: Database, message_ids: list[int]) -> None:
    db.execute("DELETE FROM outbox WHERE message_id IN {numbers}", message_ids)
