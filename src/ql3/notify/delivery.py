"""Empties the outbox.

All the notices that wait for a channel go as one message, and leave the outbox once it is sent.
"""

import time
from datetime import tzinfo

from ql3.deployment.folder import Deployment
from ql3.model import zones
from ql3.model.errors import Ql3Error
from ql3.model.findings import Finding, in_project
from ql3.model.units import HOUR, MINUTE, SECOND, format_time
from ql3.notify import services
from ql3.store import log_losses, logs, notices, outbox
from ql3.store.database import Database
from ql3.store.keys import Keyring
from ql3.store.notices import Channel, Notice

PAUSE_MS = 10 * SECOND
"""The pause between two deliveries to a channel. It doubles with each failure."""
_LONGEST_PAUSE_MS = HOUR
_MAX_DOUBLINGS = 10
_LEASE_MS = 2 * MINUTE
_WORKING_SECONDS = 30
"""After this long nothing more is begun. So a notifier that works is never taken for stalled."""

_MAX_LISTED_NOTICES = 20
_MAX_JOB_MESSAGES = 10
_LOG_BUDGET = 2000
"""The bytes of log that the notices in one message share."""

_GOOD_NEWS = ("succeeded", "recovered", "backfill_succeeded")
_HEADLINES = {
    "unstartable": "could not start",
    "over_limit": "was killed at its limit",
    "signal_exit": "failed",
    "missed_before_start": "missed",
    "overlap": "is being skipped",
    "backlog": "is being skipped",
    "held_up": "is being skipped",
}
"""The words for the codes that do not read well in a title."""


def deliver(db: Database, deployment: Deployment) -> None:
    """Send what waits for each channel that is due. The next notifier does what is left."""
    deliverer = _Deliverer(db, deployment)
    channels = notices.due_channels(db, db.now_ms())
    # The longest wait goes first, so that slow services cannot take every notifier's time.
    for channel in sorted(channels, key=lambda channel: channel.not_before_ms):
        if deliverer.has_time():
            deliverer.serve(channel)


class _Deliverer:
    """Words and sends the contents of the outbox."""

    def __init__(self, db: Database, deployment: Deployment) -> None:
        self._db = db
        self._deployment = deployment
        self._keyring = Keyring(db, deployment)
        self._zone = zones.zone(deployment.settings.timezone or "UTC")
        self._deadline = time.monotonic() + _WORKING_SECONDS

    def has_time(self) -> bool:
        """Tell whether another message may be begun."""
        return time.monotonic() < self._deadline

    def serve(self, channel: Channel) -> None:
        """Deliver to one channel, and set the time of its next delivery."""
        db = self._db
        # The lease keeps other nodes off. If this process dies, it runs out and they try again.
        lease_end_ms = db.now_ms() + _LEASE_MS
        if not outbox.postpone(db, channel, until_ms=lease_end_ms, failures=channel.failures):
            return
        sent = self._send_notices(channel) and self._send_job_messages(channel)
        failures = 0 if sent else channel.failures + 1
        pause_ms = min(_LONGEST_PAUSE_MS, PAUSE_MS * 2 ** min(failures, _MAX_DOUBLINGS))
        outbox.postpone(db, channel, until_ms=db.now_ms() + pause_ms, failures=failures)

    def _send_notices(self, channel: Channel) -> bool:
        """Send all of a channel's notices as one message. Return False if that fails."""
        ids = outbox.notice_ids(self._db, channel)
        listed = outbox.notices(self._db, ids[:_MAX_LISTED_NOTICES])
        if not listed:
            return True
        subject = _headline(listed[0].finding) if len(ids) == 1 else f"{len(ids):,} notices"
        log_size = _LOG_BUDGET // len(listed)
        paragraphs = [self._paragraph(notice, channel, log_size) for notice in listed]
        if len(ids) > len(listed):
            command = in_project("ql3 status", channel.project_id)
            paragraphs.append(f"And {len(ids) - len(listed):,} more. See `{command}`.")
        sent = self._send(
            channel,
            title=f"ql3: {subject}",
            body="\n\n".join(paragraphs),
            trouble=any(notice.finding.code not in _GOOD_NEWS for notice in listed),
        )
        if sent:
            outbox.remove(self._db, ids)
        return sent

    def _send_job_messages(self, channel: Channel) -> bool:
        """Send the oldest of the jobs' messages, one by one. Return False at the first failure."""
        for message in outbox.job_messages(self._db, channel, _MAX_JOB_MESSAGES):
            if not self.has_time():
                break
            if not self._send(channel, title=message.title, body=message.text, trouble=False):
                return False
            outbox.remove(self._db, [message.message_id])
        return True

    def _send(self, channel: Channel, *, title: str, body: str, trouble: bool) -> bool:
        """Send one message, and return whether the service took it."""
        try:
            url = notices.channel_url(self._db, self._keyring, channel)
            return services.send(url, title=title, body=body, trouble=trouble)
        except Ql3Error:
            return False

    def _paragraph(self, notice: Notice, channel: Channel, log_size: int) -> str:
        """Return a notice as text, with the last `log_size` bytes of its log."""
        finding = _worded(notice.finding, self._zone)
        lines = [finding.sentence]
        if finding.due_at_ms is not None:
            lines.append(f"Due: {format_time(finding.due_at_ms, self._zone)}")
        if finding.remedy:
            lines.append(f"Next step: {in_project(finding.remedy, channel.project_id)}")
        if notice.log:
            tail, _ = logs.read(
                self._db, self._deployment, notice.log, offset=-log_size, limit=log_size
            )
            text = tail.data.decode(errors="ignore").rstrip()
            if text:
                lines.append(f"…{text}" if tail.offset else text)
            if loss := log_losses.find(self._db, self._deployment, notice.log):
                lines.append(f"[{loss.sentence}]")
        return "\n".join(lines)


def _worded(finding: Finding, zone: tzinfo) -> Finding:
    """Give a finding its sentence, even if a newer node stored it with another code or values."""
    try:
        return finding.worded(zone)
    except KeyError:
        sentence = (
            f"{_headline(finding)}. A newer release of ql3 recorded this, "
            "and the node that sent it cannot say more until it is upgraded."
        )
        return Finding(
            code=finding.code,
            values=finding.values,
            due_at_ms=finding.due_at_ms,
            sentence=sentence,
            remedy="ql3 status",
        )


def _headline(finding: Finding) -> str:
    """Return a finding in a few words, such as "backup timed out"."""
    words = _HEADLINES.get(finding.code)
    if words is None:
        words = finding.code.replace("now_", "is ").replace("_", " ")
    task_id = finding.values.get("task")
    return words if task_id is None else f"{task_id} {words}"
