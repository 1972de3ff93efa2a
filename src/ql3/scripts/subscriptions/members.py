"""Adds, withdraws and restores a subscription's members: the Tasks whose source it is.

Nothing here touches any other Task.
"""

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
from ql3.scripts.subscriptions.definition import member_variables
from ql3.scripts.zone import zone_of
from ql3.store import definitions, notices

_WITHDRAWN = " (withdrawn)"
"""Ends the source of a Task that its subscription took away, and may bring back.

A Task that a user archived lacks it, and so stays archived.
"""
_WITHDRAWN_OFF = " (off)" + _WITHDRAWN
"""The same, for a Task that a user had switched off."""

_MAX_ID_BYTES = 120
"""The longest path that serves as a Task's id. It leaves room for a Trigger's number."""
_CLIPPED_ID_BYTES = 100
_MAX_NOTICE_LINES = 20


class Script(Record):
    """A script that a pull found, with the name and schedule for its Task."""

    path: str
    name: str | None
    cron: str | None
    basis: str
    """Where the schedule came from, in words."""


class Pulled(Record):
    """What the job of a pull reports."""

    folder: str
    scripts: Annotated[list[Script], Meta(max_length=10_000)] | None
    """Null only asks whether the job may pull."""
    add: bool
    remove: bool


def list_members(call: Call, folder: str) -> list[CurrentTask]:
    """Return a subscription's members, including those that are withdrawn or archived."""
    source = SUBSCRIPTION + folder
    return definitions.tasks_from(
        call.db, call.project_id, source, source + _WITHDRAWN, source + _WITHDRAWN_OFF
    )


def withdraw(call: Call, planner: Planner, task: CurrentTask) -> bool:
    """Plan to disable a member, and to archive it if the caller may. Return whether it changes."""
    if task.head.archived or _is_withdrawn(task):
        return False
    definition = task.stored.intact()
    if definition is None:
        return False
    suffix = _WITHDRAWN if task.head.enabled else _WITHDRAWN_OFF
    planner.task(
        task,
        replace(definition, enabled=False),
        archive=call.rights.allows("task.delete"),
        source=f"{task.head.source}{suffix}",
    )
    return True


def limit_variables(call: Call, planner: Planner, folder: str, variables: list[str]) -> None:
    """Plan a new list of Variables for each member that still has the subscription's old one."""
    planner.plan.allow_stale_triggers = True
    old_variables = _allowed_variables(call, folder)
    if sorted(old_variables) == sorted(variables):
        return
    inherited = sorted(set(old_variables))
    for task in list_members(call, folder):
        definition = task.stored.intact()
        if definition is None:
            continue
        options = TaskOptions.of_task(definition, call.schemas)
        if (options.variables or []) != inherited:
            continue
        task_id = task.head.task_id
        options = replace(options, variables=variables)
        wanted = options.task(call.project_id, task_id, definition.enabled)
        pin = planner.task(task, wanted.normalized(call.schemas), archive=task.head.archived)
        key = call.key(task_id)
        triggers = definitions.triggers_of(call.db, [key])[key]
        planner.repin([trigger for trigger in triggers if trigger.head.state != "stale"], pin)


def sync_tasks(call: Call, pulled: Pulled) -> list[str]:
    """Make the members match the scripts that a pull found. Return a sentence for each change.

    The caller is the job of the pull, which prints the sentences in its log.
    """
    puller = definitions.task(call.db, call.project_id, call.rights.credential.name)
    _check_folder(call, puller, pulled.folder)
    call.event.target = pulled.folder
    if pulled.scripts is None:
        return []

    call.db.lock(f"subscription {call.project_id} {pulled.folder}")
    unmatched = _members_by_script(call, pulled.folder)
    planner = changes.planner(call)
    zone = zone_of(call, puller.head.task_id)
    variables = _allowed_variables(call, pulled.folder)
    sentences = []
    for script in pulled.scripts:
        if script_files.steps(script.path)[:1] != [pulled.folder]:
            raise Invalid("{path} lies outside the subscription's folder", path=script.path)
        tasks = unmatched.pop(script.path, [])
        sentences += [_restore(call, planner, task) for task in tasks if _is_withdrawn(task)]
        if pulled.add and not tasks:
            sentences.append(
                _add(call, planner, script, folder=pulled.folder, variables=variables, zone=zone)
            )
    if pulled.remove:
        for tasks in unmatched.values():
            for task in tasks:
                if withdraw(call, planner, task):
                    sentences.append(f"Withdrew {task.head.task_id}: its script is gone.")

    if planner.plan.tasks:
        changes.commit(call, planner.plan)
        title = f"ql3: {puller.head.name} changed Tasks"
        body = "\n".join(sentences[:_MAX_NOTICE_LINES])
        notices.pass_on(call.db, call.project_id, [(title, body)])
    return sentences


def _is_withdrawn(task: CurrentTask) -> bool:
    return (task.head.source or "").endswith(_WITHDRAWN)


def _allowed_variables(call: Call, folder: str) -> list[str]:
    """Return the Variables that the folder's Tasks get.

    A limit holds whichever Task pulls, and outlasts the subscription's removal.
    """
    key = call.key(SUBSCRIPTION + folder)
    task = definitions.tasks(call.db, [key]).get(key)
    if task is None:
        return ["*"]
    return member_variables(TaskOptions.of_task(task.stored.read(), call.schemas))


def _check_folder(call: Call, puller: CurrentTask, folder: str) -> None:
    """Refuse a nested folder, and any but its own if the pulling Task is a subscription."""
    environment = TaskOptions.of_task(puller.stored.read(), call.schemas).env or {}
    expected = environment.get("sub_folder") or folder
    if script_files.steps(folder) != [expected]:
        raise Invalid("that is not this subscription's folder")


def _members_by_script(call: Call, folder: str) -> dict[str, list[CurrentTask]]:
    """Group the members by their script's path, leaving out any whose script is unknown."""
    members = defaultdict(list)
    for task in list_members(call, folder):
        if path := _original_script(call, task):
            members[path].append(task)
    return members


def _original_script(call: Call, task: CurrentTask) -> str | None:
    """Return the script that a member was made for, whatever its command has become since."""
    first_revision = task.stored
    if task.head.revision > 1:
        first_revision = definitions.revision(call.db, Task, call.key(task.head.task_id), 1).stored
    definition = first_revision.intact()
    if definition is None:
        return None
    return task_line.script_of(str(TaskOptions.of_task(definition, call.schemas).command))


def _task_id_for(path: str) -> str:
    """Return a script's path as an id. A long one is clipped, and kept unique by its digest."""
    if len(path.encode()) <= _MAX_ID_BYTES:
        return path
    digest = sha256(path.encode()).hexdigest()[:8]
    return f"{clipped(path, _CLIPPED_ID_BYTES)}-{digest}"


def _add(
    call: Call, planner: Planner, script: Script, *, folder: str, variables: list[str], zone: str
) -> str:
    """Plan a Task for a new script, and return the sentence that reports it."""
    task_id = _task_id_for(script.path)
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
    if not script.cron:
        schedule = f"no schedule, {script.basis}"
    elif _has_valid_schedule(planner, options):
        schedule = f"the schedule {script.cron} ({zone}), {script.basis}"
    else:
        options.cron = UNSET
        schedule = f"no schedule, since {script.cron} {script.basis} never fires"
    planner.declare(task_id, options, current=None, triggers=(), source=SUBSCRIPTION + folder)
    return f"Added {task_id} ({options.name}) with {schedule}."


def _has_valid_schedule(planner: Planner, options: TaskOptions) -> bool:
    try:
        for spec in options.specs():
            planner.normalize(spec)
    except Invalid:
        return False
    return True


def _restore(call: Call, planner: Planner, task: CurrentTask) -> str:
    """Plan a withdrawn member's return, and return the sentence that reports it.

    It comes back as it was before: one that a user had switched off stays off.
    """
    source = task.head.source or ""
    enabled = task.head.enabled or not source.endswith(_WITHDRAWN_OFF)
    pin = planner.task(
        task,
        replace(task.stored.read(), enabled=enabled),
        source=source.removesuffix(_WITHDRAWN_OFF).removesuffix(_WITHDRAWN),
    )
    key = call.key(task.head.task_id)
    planner.repin(definitions.triggers_of(call.db, [key])[key], pin)
    return f"Brought back {task.head.task_id}."
