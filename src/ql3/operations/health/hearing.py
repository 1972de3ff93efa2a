"""Says who hears of a Task, and where nobody would. None of that makes a Project unhealthy."""

from ql3.model import routing
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.model.tasks.plans import Plan
from ql3.operations.health.problems import SHOWN, with_remainder
from ql3.operations.operation import Call
from ql3.store import channel_uses
from ql3.store.audiences import Audiences, quiet_tasks, tasks_to_hear

_TASKS_NAMED = 5


def gaps(call: Call) -> list[Finding]:
    """Report the Tasks of which no channel hears, and the channels that Tasks name in vain."""
    missing = [
        _of_missing(name, task_ids)
        for name, task_ids in channel_uses.without_channel(call.db, call.project_id).items()
    ]
    return _unheard(call) + with_remainder(missing[:SHOWN], len(missing))


def _unheard(call: Call) -> list[Finding]:
    audiences = Audiences(call.db, call.project_id)
    channels = audiences.channels(call.project_id)
    if any(map(routing.hears_everything, channels)):
        return []
    if not channels:
        has_tasks = bool(tasks_to_hear(call.db, call.project_id, limit=1))
        return [Finding.of("no_channels")] if has_tasks else []

    keys = tasks_to_hear(call.db, call.project_id)
    audiences.load(keys)
    unheard = [key for key in keys if not audiences.of_task(key)]
    quiet = quiet_tasks(call.db, unheard)
    task_ids = [key[1] for key in unheard if key not in quiet]
    if len(task_ids) > 1:
        return [Finding.of("unheard_tasks", count=len(task_ids), tasks=_first(task_ids))]
    return [Finding.of("unheard", task=task_id) for task_id in task_ids]


def _of_missing(name: str, task_ids: list[str]) -> Finding:
    if len(task_ids) == 1:
        return Finding.of("channel_missing", channel=name, task=task_ids[0])
    return Finding.of(
        "channel_missing_for_tasks", channel=name, count=len(task_ids), tasks=_first(task_ids)
    )


def _first(task_ids: list[str]) -> str:
    return ", ".join(task_ids[:_TASKS_NAMED])


def of_task(call: Call, task_id: str) -> tuple[list[str], list[Finding]]:
    """Return the channels that hear of a Task, and what is amiss with that."""
    key = call.key(task_id)
    audiences = Audiences(call.db, call.project_id)
    audiences.load([key])
    audience = sorted(audiences.of_task(key))
    existing = audiences.names(call.project_id)
    found = [
        _of_missing(name, [task_id])
        for name in channel_uses.of_task(call.db, key)
        if name not in existing
    ]
    if not audience and not quiet_tasks(call.db, [key]):
        found.insert(0, Finding.of("unheard" if existing else "no_channels", task=task_id))
    return audience, found


def named_channels(plan: Plan) -> set[str]:
    """Return the channels that a Plan's Tasks name."""
    return {
        name
        for change in plan.tasks
        if not change.archived
        for name in channel_uses.names_in(change.task)
    }


def warnings(call: Call, named: set[str]) -> list[str]:
    """Warn of each of these channels that does not exist."""
    if not named:
        return []
    missing = named - Audiences(call.db, call.project_id).names(call.project_id)
    return [
        Message(
            "there is no channel {name} yet, so nothing goes there; see `ql3 notify list`",
            name=name,
        )
        for name in sorted(missing)[:SHOWN]
    ]


def after_removal(call: Call, name: str) -> list[str]:
    """Warn if Tasks name a channel that has just been removed."""
    task_ids = channel_uses.without_channel(call.db, call.project_id).get(name)
    if not task_ids:
        return []
    warning = Message(
        "Tasks that still name it: {count}, such as {tasks}.",
        count=len(task_ids),
        tasks=_first(task_ids),
    )
    return [warning]


def after_change(call: Call) -> list[str]:
    """Warn if the channels, as they now are, leave Tasks unheard."""
    return [
        Message("no channel hears of some Tasks; see `ql3 status`")
        for finding in _unheard(call)
        if finding.code != "no_channels"
    ]
