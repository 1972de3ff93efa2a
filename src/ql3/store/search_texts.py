"""The copies of a Task's texts by which lists search and sort, whatever the case of any letter."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ql3.model.fields import pages
from ql3.model.schedules import schedule_kinds
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.commands import Argv
from ql3.model.tasks.definitions import FAVORITE_LABEL, TAG_PREFIX, Task, Trigger
from ql3.model.tasks.heads import CurrentTrigger, TaskHead, is_removed
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.stored_options import typed_command
from ql3.store import definitions
from ql3.store.database import Database, Key
from ql3.store.definitions import TriggersByTask
from ql3.store.text_matching import fold

_KEY = ("project_id", "task_id")


class SearchableHead(TaskHead):
    """A whole row of `tasks`. A column that holds several texts has a line for each."""

    folded_name: str
    folded_id: str
    folded_tags: str
    """The labels that are a single word, as QingLong's are."""
    folded_labels: str
    """The others, as `key=value`."""
    folded_command: str
    folded_schedules: str


class _SchedulesRow(msgspec.Struct):
    project_id: str
    task_id: str
    folded_schedules: str


def save(
    db: Database, plan: Plan, new_heads: dict[Key, TaskHead], old_triggers: TriggersByTask
) -> None:
    """Store a Plan's Task heads with their texts, and the schedules of other Tasks that it changes.

    The Plan's Triggers are not written yet.
    """
    tasks = {change.key: change.task for change in plan.tasks}
    planned: defaultdict[Key, dict[str, Trigger | None]] = defaultdict(dict)
    for change in plan.triggers:
        trigger = change.trigger
        remaining = None if change.action == "remove" else trigger
        planned[trigger.project_id, trigger.task_id][trigger.trigger_id] = remaining

    for keys in pages(sorted(new_heads.keys() | planned.keys())):
        stored = {key: _remaining(old_triggers.get(key, ())) for key in keys}
        whole_rows = []
        rescheduled = []
        for key in keys:
            schedules = _schedules((stored[key] | planned[key]).values())
            if key in new_heads:
                whole_rows.append(_searchable(new_heads[key], tasks[key], schedules))
            elif schedules != _schedules(stored[key].values()):
                rescheduled.append(_SchedulesRow(*key, schedules))
        db.upsert("tasks", ", ".join(_KEY), whole_rows)
        db.update("tasks", rescheduled, columns=("folded_schedules",), key=_KEY)


def rebuild(db: Database) -> None:
    """Fill in the texts of all Tasks."""
    columns = [name for name in SearchableHead.__struct_fields__ if name.startswith("folded_")]
    rows = db.rows("SELECT project_id, task_id FROM tasks ORDER BY project_id, task_id")
    for keys in pages([(row["project_id"], row["task_id"]) for row in rows]):
        triggers = definitions.triggers_of(db, keys)
        heads = [
            _searchable(
                task.head, task.stored.intact(), _schedules(_remaining(triggers[key]).values())
            )
            for key, task in definitions.tasks(db, keys).items()
        ]
        db.update("tasks", heads, columns=columns, key=_KEY)


def _searchable(head: TaskHead, task: Task | None, schedules: str) -> SearchableHead:
    """Return a head with the texts of its revision. A damaged one has no labels and no command."""
    tags = []
    labels = []
    for key, value in task.labels.items() if task else ():
        if key.startswith(TAG_PREFIX) and value:
            tags.append(value)
        elif f"{key}={value}" != FAVORITE_LABEL:
            labels.append(f"{key}={value}")
    return SearchableHead(
        **msgspec.structs.asdict(head),
        folded_name=fold(head.name),
        folded_id=fold(head.task_id),
        folded_tags=fold("\n".join(tags)),
        folded_labels=fold("\n".join(labels)),
        folded_command=fold(_command_line(task)) if task else "",
        folded_schedules=schedules,
    )


def _command_line(task: Task) -> str:
    """Return what a Task runs, as the editor shows it. An unknown schema may give nothing."""
    match task.spec.config.get("command"):
        case {"command": str(line)}:
            return line
        case {"file": str(program), "args": list(arguments)}:
            return command_line(typed_command(Argv(file=program, args=[*map(str, arguments)])))
    return ""


def _remaining(triggers: Iterable[CurrentTrigger]) -> dict[str, Trigger | None]:
    """Return the Triggers that a Task still has, by id. A damaged one is None."""
    return {each.head.trigger_id: each.stored.intact() for each in triggers if not is_removed(each)}


def _schedules(triggers: Iterable[Trigger | None]) -> str:
    """Return schedules as a crontab has them. QingLong writes `@once` for having none."""
    texts = [schedule_kinds.crontab_text(trigger.spec) for trigger in triggers if trigger]
    return fold("\n".join(sorted(filter(None, texts)))) or "@once"
