"""Empties the outbox. All that waits for a channel goes as one message, and leaves only once it is sent."""

from datetime import tzinfo

from ql3.deployment.folder import Deployment
from ql3.model import zones
from ql3.model.errors import Ql3Error
from ql3.model.units import HOUR, MINUTE, SECOND, format_time
from ql3.notify import services
from ql3.store import logs, notices
from ql3.store.database import Database
from ql3.store.keys import Keyring
from ql3.store.notices import Channel, Notice

PAUSE_MS = 10 * SECOND
_LEASE_MS = 2 * MINUTE
_LISTED = 20
_MESSAGES_A_TURN = 10
_LOG_BUDGET = 2000


def deliver(db: Database, deployment: Deployment) -> None:
    keyring, zone = Keyring(db, deployment), zones.zone(deployment.settings.timezone or "UTC")
    for channel in notices.due_channels(db, db.now_ms()):
        # The lease keeps other nodes off. If this process dies, the notices go again when it runs out.
        if not notices.postpone(db, channel, db.now_ms() + _LEASE_MS, channel.failures):
            continue
        ids, oldest = notices.waiting(db, channel, _LISTED)
        trouble = any(each.finding.code not in ("succeeded", "recovered") for each in oldest)
        sent = not ids or _send(
            db, keyring, channel, *_compose(db, deployment, oldest, len(ids), zone), trouble
        )
        if sent:
            notices.delivered(db, ids)
        for message_id, title, text in notices.messages(db, channel, _MESSAGES_A_TURN):
            if sent := sent and _send(db, keyring, channel, title, text, trouble=False):
                notices.delivered(db, [message_id])
        failures = 0 if sent else channel.failures + 1
        notices.postpone(
            db, channel, db.now_ms() + min(HOUR, PAUSE_MS << min(failures, 10)), failures
        )


def _send(
    db: Database, keyring: Keyring, channel: Channel, title: str, body: str, trouble: bool
) -> bool:
    try:
        return services.send(
            notices.channel_url(db, keyring, channel), title, body, trouble=trouble
        )
    except Ql3Error:
        return False


def _compose(
    db: Database, deployment: Deployment, oldest: list[Notice], count: int, zone: tzinfo
) -> tuple[str, str]:
    parts = []
    for notice in oldest:
        finding = notice.finding.worded(zone)
        lines = [finding.sentence]
        if finding.due_at_ms is not None:
            lines.append(f"Due: {format_time(finding.due_at_ms, zone)}")
        if finding.remedy:
            lines.append(f"Next step: {finding.remedy}")
        if notice.log:
            size = _LOG_BUDGET // len(oldest)
            (offset, data), _ = logs.read(db, deployment, notice.log, -size, size)
            lines.append("…" * bool(offset) + data.decode(errors="ignore").rstrip())
        parts.append("\n".join(lines))
    if count > len(oldest):
        parts.append(f"And {count - len(oldest):,} more. See `ql3 status`.")
    subject = (
        f"{oldest[0].finding.values['task']} {_headline(oldest[0])}"
        if count == 1
        else f"{count:,} notices"
    )
    return f"ql3: {subject}", "\n\n".join(parts)


def _headline(notice: Notice) -> str:
    code = notice.finding.code
    special = {
        "unstartable": "could not start",
        "missed_down": "missed",
        **dict.fromkeys(("overlap", "backlog", "held_up"), "is being skipped"),
    }
    return special.get(code) or code.replace("now_", "is ").replace("_", " ")
