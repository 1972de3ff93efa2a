"""Records the Tasks that each afterAll Trigger names, since its head holds only the first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import msgspec

from ql3.model.schedules.schedule import ALL_EVENT
from ql3.model.tasks.heads import TriggerHead
from ql3.store.database import Database, Key

if TYPE_CHECKING:
    from ql3.model.tasks.plans import Plan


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


def of_project(db: Database, project_id: str) -> dict[str, list[str]]:
    """Return the Tasks that each of a Project's fan-ins names, by the Trigger's id."""
    rows = db.rows(
        """
        SELECT trigger_id, upstream_task_id FROM fan_in_upstreams
        WHERE project_id = $project_id
        ORDER BY trigger_id, position
        """,
        project_id=project_id,
    )
    named = defaultdict(list)
    for row in rows:
        named[row["trigger_id"]].append(row["upstream_task_id"])
    return named


def are_concerned(db: Database, project_id: str, plan: "Plan") -> bool:
    """Return whether a Plan writes a fan-in, or writes Triggers in a Project that has one."""
    if not plan.triggers:
        return False
    if any(change.schedule and change.schedule.all_of for change in plan.triggers):
        return True
    return bool(
        db.value(
            "SELECT EXISTS (SELECT 1 FROM fan_in_upstreams WHERE project_id = $project_id)",
            project_id=project_id,
        )
    )


def has_holds(db: Database) -> bool:
    """Return whether any fan-in is held back, without loading the code that deals with that."""
    return bool(db.value("SELECT EXISTS (SELECT 1 FROM fan_in_holds)"))
