"""Records the Tasks that each afterAll Trigger names, since its head holds only the first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from ql3.model.schedules.schedule import ALL_EVENT
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, Key


class _UpstreamRow(msgspec.Struct, kw_only=True):
    """A row of `fan_in_upstreams`."""

    project_id: str
    trigger_id: str
    position: int
    upstream_task_id: str


def save(db: Database, upstreams: Mapping[Key, tuple[str, ...]]) -> None:
    """Replace the Tasks that these Triggers name."""
    rows = []
    for (project_id, trigger_id), task_ids in upstreams.items():
        db.execute(
            """
            DELETE FROM fan_in_upstreams
            WHERE project_id = $project_id AND trigger_id = $trigger_id
            """,
            project_id=project_id,
            trigger_id=trigger_id,
        )
        rows += [
            _UpstreamRow(
                project_id=project_id,
                trigger_id=trigger_id,
                position=position,
                upstream_task_id=task_id,
            )
            for position, task_id in enumerate(task_ids)
        ]
    db.insert("fan_in_upstreams", rows)


def of_heads(db: Database, heads: Iterable[TriggerHead]) -> dict[Key, tuple[str, ...]]:
    """Return the Tasks that each Trigger follows, of any kind. Only fan-ins cost a statement."""
    followed: dict[Key, tuple[str, ...]] = {}
    fan_ins = []
    for head in heads:
        key = head.project_id, head.trigger_id
        followed[key] = (head.upstream_task_id,) if head.upstream_task_id else ()
        if head.event == ALL_EVENT:
            fan_ins.append(key)
    return followed | _named_by(db, fan_ins) if fan_ins else followed


def of_head(db: Database, head: TriggerHead) -> tuple[str, ...]:
    """Return the Tasks that one Trigger follows."""
    return of_heads(db, [head])[head.project_id, head.trigger_id]


def _named_by(db: Database, trigger_keys: list[Key]) -> dict[Key, tuple[str, ...]]:
    rows = db.rows(
        """
        SELECT u.project_id, u.trigger_id, u.upstream_task_id
        FROM {keys:triggers}
        {lookup: fan_in_upstreams u ON u.project_id = k.project_id AND u.trigger_id = k.id}
        ORDER BY u.position
        """,
        triggers=list(set(trigger_keys)),
    )
    named = defaultdict(list)
    for row in rows:
        named[row["project_id"], row["trigger_id"]].append(row["upstream_task_id"])
    return {key: tuple(task_ids) for key, task_ids in named.items()}
