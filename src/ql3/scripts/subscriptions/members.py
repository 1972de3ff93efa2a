"""A subscription's own Tasks: those whose source is the subscription. Nothing here touches any other."""

import posixpath
import shlex
from collections import defaultdict
from hashlib import sha256
from typing import Annotated

from msgspec import UNSET, Meta
from msgspec.structs import replace

from ql3.deployment import script_files
from ql3.model.errors import Invalid
from ql3.model.fields import Record, clipped
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import SUBSCRIPTION, CurrentTask
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.operations.operation import Call
from ql3.operations.tasks import changes
from ql3.scripts import task_line
from ql3.scripts.subscriptions.definition import variables_in
from ql3.scripts.zone import zone_of
from ql3.store import definitions, notices

_WITHDRAWN = " (withdrawn)"
"""Ends the source of a Task that its subscription took away, and may bring back. One that a user archived stays so."""
_WITHDRAWN_OFF = " (off)" + _WITHDRAWN
"""The same, for one that a user had switched off."""


class Script(Record):
    path: str
    name: str | None
    cron: str | None
    basis: str
    """Where the schedule came from, in words."""


class Pulled(Record):
    folder: str
    scripts: Annotated[list[Script], Meta(max_length=10_000)] | None
    """Null only asks whether the job may pull."""
    add: bool
    remove: bool


def of(call: Call, folder: str) -> list[CurrentTask]:
    sources = (SUBSCRIPTION + folder + ending for ending in ("", _WITHDRAWN, _WITHDRAWN_OFF))
    return definitions.tasks_from(call.db, call.project_id, *sources)


def variables_of(call: Call, folder: str) -> list[str]:
    """What the folder's Tasks get. A limit holds whichever Task pulls, and outlasts the subscription's removal."""
    found = definitions.tasks(call.db, [key := call.key(SUBSCRIPTION + folder)]).get(key)
    return variables_in(TaskOptions.of_task(found.stored.read(), call.schemas)) if found else ["*"]


def is_withdrawn(task: CurrentTask) -> bool:
    return (task.head.source or "").endswith(_WITHDRAWN)


def withdraw(call: Call, plans: Planner, task: CurrentTask) -> bool:
    if task.head.archived or is_withdrawn(task) or not (stored := task.stored.intact()):
        return False
    source = f"{task.head.source}{_WITHDRAWN if task.head.enabled else _WITHDRAWN_OFF}"
    plans.task(
        task,
        replace(stored, enabled=False),
        archive=call.rights.allows("task.delete"),
        source=source,
    )
    return True


def limit(call: Call, plans: Planner, folder: str, new: list[str]) -> None:
    """Give a new list of Variables to each Task that still has the subscription's old one."""
    old = variables_of(call, folder)
    for task in of(call, folder) if sorted(old) != sorted(new) else ():
        stored, key = task.stored.intact(), call.key(task.head.task_id)
        if stored and (
            (options := TaskOptions.of_task(stored, call.schemas)).variables or []
        ) == sorted(set(old)):
            wanted = (
                replace(options, variables=new).task(*key, stored.enabled).normalized(call.schemas)
            )
            pin = plans.task(task, wanted, archive=task.head.archived)
            plans.repin(
                (
                    each
                    for each in definitions.triggers_of(call.db, [key])[key]
                    if each.head.state != "stale"
                ),
                pin,
            )
    plans.plan.allow_stale_triggers = True


def sync_tasks(call: Call, pulled: Pulled) -> list[str]:
    """Called by the job of a pull. Returns a sentence for each change."""
    puller = definitions.task(call.db, *call.key(call.rights.credential.name))
    settings = TaskOptions.of_task(puller.stored.read(), call.schemas).env or {}
    if script_files.steps(pulled.folder) != [settings.get("sub_folder") or pulled.folder]:
        raise Invalid("that is not this subscription's folder")
    call.event.target = pulled.folder
    if pulled.scripts is None:
        return []
    call.db.lock(f"subscription {call.project_id} {pulled.folder}")
    own: defaultdict[str | None, list[CurrentTask]] = defaultdict(list)
    for task in of(call, pulled.folder):
        own[_script_of(call, task)].append(task)
    plans, zone, said = changes.planner(call), zone_of(call, puller.head.task_id), []
    variables = variables_of(call, pulled.folder)
    for script in pulled.scripts:
        if script_files.steps(script.path)[:1] != [pulled.folder]:
            raise Invalid(f"{script.path} lies outside the subscription's folder")
        tasks = own.pop(script.path, [])
        said += [_restore(call, plans, task) for task in tasks if is_withdrawn(task)]
        if pulled.add and not tasks:
            said.append(_add(call, plans, script, SUBSCRIPTION + pulled.folder, variables, zone))
    gone = [task for path, tasks in own.items() for task in tasks if path and pulled.remove]
    said += [
        f"Withdrew {task.head.task_id}: its script is gone."
        for task in gone
        if withdraw(call, plans, task)
    ]
    if plans.plan.tasks:
        changes.commit(call, plans.plan)
        notices.pass_on(
            call.db,
            call.project_id,
            [(f"ql3: {puller.head.name} changed Tasks", "\n".join(said[:20]))],
        )
    return said


def _script_of(call: Call, task: CurrentTask) -> str | None:
    """The script that it was made for, whatever its command has become since."""
    first = task.stored
    if task.head.revision > 1:
        first = definitions.revision(call.db, Task, call.key(task.head.task_id), 1).stored
    stored = first.intact()
    return (
        task_line.script_of(str(TaskOptions.of_task(stored, call.schemas).command))
        if stored
        else None
    )


def _add(
    call: Call, plans: Planner, script: Script, source: str, variables: list[str], zone: str
) -> str:
    task_id = script.path
    if len(task_id.encode()) > 120:
        task_id = f"{clipped(task_id, 100)}-{sha256(task_id.encode()).hexdigest()[:8]}"
    if definitions.tasks(call.db, [call.key(task_id)]):
        return f"Left {task_id} alone: a Task with that id is not this subscription's."
    options = TaskOptions(
        name=script.name or clipped(posixpath.basename(script.path)),
        command=f"task {shlex.quote(script.path)}",
        shell="/bin/bash",
        qinglong=True,
        variables=variables,
        cron=[script.cron] if script.cron else UNSET,
        timezone=zone,
    )
    schedule = (
        f"the schedule {script.cron} ({zone}), {script.basis}"
        if script.cron
        else f"no schedule, {script.basis}"
    )
    try:
        for spec in options.specs():
            plans.normalize(spec)
    except Invalid:
        options.cron, schedule = (
            UNSET,
            f"no schedule, since {script.cron} {script.basis} never fires",
        )
    plans.declare(task_id, options, None, (), source)
    return f"Added {task_id} ({options.name}) with {schedule}."


def _restore(call: Call, plans: Planner, task: CurrentTask) -> str:
    """It comes back as it was before it was withdrawn: one that a user had switched off stays off."""
    key, source = call.key(task.head.task_id), str(task.head.source)
    wanted = replace(
        task.stored.read(), enabled=task.head.enabled or not source.endswith(_WITHDRAWN_OFF)
    )
    pin = plans.task(
        task, wanted, source=source.removesuffix(_WITHDRAWN_OFF).removesuffix(_WITHDRAWN)
    )
    plans.repin(definitions.triggers_of(call.db, [key])[key], pin)
    return f"Brought back {task.head.task_id}."
