"""Turns alerts and jobs' messages into rows of the outbox, for the channels that are to hear them.

A notice is queued in the transaction that records its cause. `store.outbox` reads the queue.
"""

from collections.abc import Collection, Iterable, Sequence, Set
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ql3.model.alerts import LASTING_TOPICS, AlertState, Topic
from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.store import alerts as alert_states
from ql3.store.alerts import AlertKey
from ql3.store.audiences import Audiences
from ql3.store.database import Database, Key, encode

Effect = Literal["raises", "resolves", "informs"]


class Notice(Record):
    """What the outbox holds for a channel. Release 0.1.0 stored only `finding` and `log`."""

    finding: Finding
    log: tuple[int, int] | None
    """The Run and Attempt whose last lines go with it."""
    raised_at_ms: int | None = None
    """When what it tells of was recorded."""
    topic: str | None = None
    """A `Topic`, or "outage" or "outbox"."""
    effect: Effect = "informs"
    """What it does to the problem that `key` names. Bad news that has no recovery only informs."""
    key: str | None = None
    """The same in a problem's notices and in the one that resolves it. None if it only informs."""
    task_id: str | None = None
    node: str | None = None
    """The node on which it happened, if it happened on one."""
    began_at_ms: int | None = None
    """When the problem that `key` names began."""


class Alert(NamedTuple):
    """Something about a Task that channels may need to hear."""

    project_id: str
    topic: Topic
    finding: Finding
    resolves: bool = False
    """Whether it ends the topic's problem."""
    always: bool = False
    """Whether it goes out even if it is no news."""
    log: tuple[int, int] | None = None
    is_aside: bool = False
    """Whether it says nothing of how the Task does at present, and so is never news."""
    node: str | None = None
    only: Set[str] | None = None
    """Narrows the Task's audience to these channels. Those who are owed a recovery still get it."""
    also_about: Sequence[Key] = ()
    """Further Tasks whose channels hear it."""

    @property
    def task_key(self) -> Key:
        """Return the Task that it is about."""
        return self.project_id, str(self.finding.values["task"])

    def notice(self, now_ms: int) -> Notice:
        """Return it as a notice that only informs."""
        _, task_id = self.task_key
        return Notice(
            finding=self.finding,
            log=self.log,
            raised_at_ms=now_ms,
            topic=self.topic,
            task_id=task_id,
            node=self.node,
        )


class NewMessage(NamedTuple):
    """A message for the channels, in a job's or an app's own words."""

    project_id: str
    task_id: str | None
    title: str
    text: str
    language: str | None = None
    """Only the channels with this language get it. By default, all do."""


class _OutboxRow(Record):
    """A notice as JSON, or a message's title and text, that waits for one channel."""

    project_id: str
    channel: str
    notice: str
    title: str | None = None


class Batch:
    """Changes of alerts' states, and the notices that tell of them, to be written together."""

    def __init__(self, db: Database, audiences: Audiences, task_keys: Iterable[Key]) -> None:
        self._db = db
        self._audiences = audiences
        self._stored = alert_states.of_tasks(db, task_keys)
        self._states: dict[AlertKey, AlertState] = {}
        self._outgoing: list[tuple[str, Notice, Collection[str]]] = []

    def state(self, task_key: Key, topic: Topic) -> AlertState:
        """Return a state to work on. Channels that were removed have heard nothing."""
        project_id, task_id = task_key
        key = project_id, task_id, topic
        if key not in self._states:
            blank = AlertState(project_id=project_id, task_id=task_id, topic=topic)
            stored = self._stored.setdefault(key, blank)
            heard = stored.heard & self._audiences.names(project_id)
            self._states[key] = replace(stored, heard=heard)
        return self._states[key]

    def stored_states(self, task_key: Key) -> list[AlertState]:
        """Return, to work on, the states of a Task's lasting topics that have one."""
        topics = [topic for topic in LASTING_TOPICS if (*task_key, topic) in self._stored]
        return [self.state(task_key, topic) for topic in topics]

    def inform(self, project_id: str, notice: Notice, channels: Collection[str]) -> None:
        """Queue a notice as it is."""
        if channels:
            self._outgoing.append((project_id, notice, channels))

    def tell(
        self, state: AlertState, effect: Effect, notice: Notice, channels: Collection[str]
    ) -> None:
        """Queue a notice that raises or resolves a lasting problem."""
        key = f"{state.project_id}/{state.topic}/{state.task_id}"
        paired = replace(notice, effect=effect, key=key, began_at_ms=state.began_at_ms)
        self.inform(state.project_id, paired, channels)

    def write(self) -> None:
        """Store the states that have changed, and the notices."""
        changed = [state for key, state in self._states.items() if state != self._stored[key]]
        alert_states.save(self._db, changed)
        _name_nodes(self._db, [notice for _, notice, _ in self._outgoing])
        rows = []
        for project_id, notice, channels in self._outgoing:
            text = encode(notice)
            for name in sorted(channels):
                rows.append(_OutboxRow(project_id=project_id, channel=name, notice=text))
        _queue(self._db, rows)


def _queue(db: Database, rows: list[_OutboxRow]) -> int:
    """Insert the rows whose channels still exist, so that a removal meanwhile fails nothing."""
    if rows and db.ROW_LOCKS:
        existing = db.rows(
            """
            SELECT t.project_id, t.name FROM channels t
            WHERE t.project_id {in_list:project_ids}
            {for_key_share}
            """,
            project_ids=sorted({row.project_id for row in rows}),
        )
        keys = {(channel["project_id"], channel["name"]) for channel in existing}
        rows = [row for row in rows if (row.project_id, row.channel) in keys]
    return db.insert("outbox", rows)


def _name_nodes(db: Database, notices: list[Notice]) -> None:
    """Give the problems and recoveries that tell of a Run the node of its last Attempt."""
    of_results = [
        notice
        for notice in notices
        if notice.topic in LASTING_TOPICS and not notice.node and "run" in notice.finding.values
    ]
    if not of_results:
        return
    rows = db.rows(
        "SELECT run_id, node FROM attempts WHERE run_id {in_list:run_ids} ORDER BY run_id, number",
        run_ids=[notice.finding.values["run"] for notice in of_results],
    )
    nodes = {row["run_id"]: row["node"] for row in rows}
    for notice in of_results:
        notice.node = nodes.get(notice.finding.values["run"])


def report(db: Database, alerts: list[Alert], now_ms: int) -> None:
    """Queue alerts for the channels to which they are news. The caller holds the Tasks' heads."""
    if not alerts:
        return
    audiences = Audiences(db)
    alerts = [alert for alert in alerts if audiences.channels(alert.project_id) or _is_kept(alert)]
    if not alerts:
        return

    batch = Batch(db, audiences, [alert.task_key for alert in alerts])
    routed = [alert for alert in alerts if alert.always or not alert.resolves]
    audiences.load(key for alert in routed for key in (alert.task_key, *alert.also_about))
    for alert in alerts:
        audience = audiences.of_task(alert.task_key)
        audience.update(*map(audiences.of_task, alert.also_about))
        if alert.only is not None:
            audience &= alert.only
        if alert.is_aside:
            batch.inform(alert.project_id, alert.notice(now_ms), audience if alert.always else ())
        elif alert.resolves:
            _report_recovery(batch, alert, audience, now_ms)
        elif alert.topic in LASTING_TOPICS and audiences.is_archived(alert.task_key):
            # A Run outlived its Task. Nothing would ever resolve the problem.
            batch.inform(alert.project_id, alert.notice(now_ms), audience)
        else:
            _report_problem(batch, alert, audience, now_ms)
    batch.write()


def _is_kept(alert: Alert) -> bool:
    """Tell whether an alert is kept for channels that come later. `failing` keeps the failures."""
    return alert.topic in LASTING_TOPICS and alert.topic != "failure"


def _report_problem(batch: Batch, alert: Alert, audience: set[str], now_ms: int) -> None:
    state = batch.state(alert.task_key, alert.topic)
    is_news_to = state.occur(audience, now_ms)
    told = audience if alert.always else is_news_to
    notice = alert.notice(now_ms)
    state.notice = encode(notice) if _is_kept(alert) else None
    if alert.topic in LASTING_TOPICS:
        batch.tell(state, "raises", notice, told)
    else:
        batch.inform(alert.project_id, notice, told)


def _report_recovery(batch: Batch, alert: Alert, audience: set[str], now_ms: int) -> None:
    state = batch.state(alert.task_key, alert.topic)
    if state.resolved and not alert.always:
        return
    notice = alert.notice(now_ms)
    # A success brings its log only where the Task asks for that.
    recovery = replace(notice, log=None)
    if alert.topic == "failure":
        recovery.finding = replace(alert.finding, code="recovered")

    # Good news that goes out in any case cannot be held back.
    told = state.recover(now_ms, at_once=alert.always)
    if state.release_at_ms is not None:
        state.notice = encode(recovery)
    asked_for = audience if alert.always else set()
    batch.tell(state, "resolves", recovery, told - asked_for)
    batch.tell(state, "resolves", replace(recovery, log=alert.log), told & asked_for)
    batch.inform(alert.project_id, notice, asked_for - told)


def pass_on(
    db: Database, project_id: str, messages: Sequence[tuple[str, str]], task_id: str | None = None
) -> int:
    """Queue one sender's messages, each a title and a text. Return how many rows that made."""
    new_messages = [NewMessage(project_id, task_id, title, text) for title, text in messages]
    return pass_on_all(db, new_messages)


def pass_on_all(db: Database, messages: Sequence[NewMessage]) -> int:
    """Queue the messages of many senders. Each goes out separately."""
    if not messages:
        return 0
    audiences = Audiences(db)
    audiences.load((message.project_id, message.task_id) for message in messages if message.task_id)
    rows = []
    for project_id, task_id, title, text, language in messages:
        if task_id is None:
            audience = audiences.of(project_id, "message")
        else:
            audience = audiences.of_task((project_id, task_id))
        if language:
            channels = audiences.channels(project_id)
            audience &= {channel.name for channel in channels if channel.language == language}
        for name in sorted(audience):
            rows.append(_OutboxRow(project_id=project_id, channel=name, notice=text, title=title))
    return _queue(db, rows)


def announce(db: Database, project_id: str, finding: Finding) -> None:
    """Queue the notice of an Outage."""
    node = finding.values.get("daemon")
    notice = Notice(
        finding=finding,
        log=None,
        raised_at_ms=db.now_ms(),
        topic="outage",
        node=str(node) if node else None,
    )
    rows = [
        _OutboxRow(project_id=project_id, channel=name, notice=encode(notice))
        for name in sorted(Audiences(db, project_id).of(project_id, "outage"))
    ]
    _queue(db, rows)
