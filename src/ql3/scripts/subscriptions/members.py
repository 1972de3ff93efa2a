"""Adds, withdraws and restores a subscription's members: the Tasks that run its scripts.

Nothing here touches any other Task.
"""

import posixpath
import shlex
from collections import defaultdict
from hashlib import sha256
from itertools import chain
from typing import Annotated

from msgspec import UNSET, Meta
from msgspec.structs import replace

from ql3.deployment import script_files
from ql3.model import hints
from ql3.model.access.credentials import JOB_PREFIX
from ql3.model.errors import Forbidden, Invalid
from ql3.model.fields import Record, clipped
from ql3.model.messages import Message
from ql3.model.tasks.commands import Shell, SubscriptionSettings, is_folder_name
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.members import Member
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.working_directory import TOP
from ql3.operations.operation import Call
from ql3.operations.tasks import changes, privileges
from ql3.scripts import task_line
from ql3.scripts.zone import zone_of
from ql3.store import definitions, members, notices, purposes, revisions, runs
from ql3.words.catalogues import LANGUAGES
from ql3.words.language import Language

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


def list_members(call: Call, folder: str) -> list[tuple[Member, CurrentTask]]:
    """Return a folder's members with their Tasks, including withdrawn and archived ones."""
    found = members.of_folder(call.db, call.project_id, folder)
    tasks = definitions.tasks(call.db, [call.key(member.task_id) for member in found])
    return [(member, tasks[call.key(member.task_id)]) for member in found]


def withdraw(call: Call, planner: Planner, member: Member, task: CurrentTask) -> bool:
    """Plan to disable a member, and to archive it if the caller may. Return whether it changes.

    One that a user has pointed at something else is theirs. It stays, and the Plan warns of it.
    """
    if task.head.archived or member.withdrawn_from:
        return False
    definition = task.stored.intact()
    if definition is None:
        return False
    if not _runs_its_script(call, member, definition):
        planner.plan.warnings.append(
            Message(
                "Left {task} alone: its command was changed to run something else.",
                task=member.task_id,
            )
        )
        return False
    may_archive = call.rights.allows("task.delete")
    planner.task(task, replace(definition, enabled=False), archive=may_archive)
    member.withdrawn_from = "enabled" if task.head.enabled else "disabled"
    planner.plan.members.append(member)
    return True


def zone_of_scripts(call: Call, folder: str, task_id: str) -> str:
    """Return the zone for the schedules of a folder's new members, when this Task pulls."""
    settings = _settings(call, folder)
    remembered = settings.timezone if settings else UNSET
    return zone_of(call, task_id, remembered or None)


def limit_variables(call: Call, planner: Planner, folder: str, variables: list[str]) -> None:
    """Plan a new list of Variables for each member that still has the subscription's old one."""
    planner.plan.allow_stale_triggers = True
    old_variables = _allowed_variables(call, folder)
    if sorted(old_variables) == sorted(variables):
        return
    inherited = sorted(set(old_variables))
    for _, task in list_members(call, folder):
        definition = task.stored.intact()
        if definition is None:
            continue
        if call.schemas.commands.read(definition.spec).variables != inherited:
            continue
        task_id = task.head.task_id
        wanted = definition.with_config({"variables": variables})
        pin = planner.task(task, wanted.normalized(call.schemas), archive=task.head.archived)
        key = call.key(task_id)
        triggers = definitions.triggers_of(call.db, [key])[key]
        planner.repin([trigger for trigger in triggers if trigger.head.state != "stale"], pin)


def sync_tasks(call: Call, pulled: Pulled) -> list[str]:
    """Make the members match the scripts that a pull found. Return a sentence for each change.

    The caller is the job of the pull, which prints the sentences in its log.
    """
    puller = definitions.task(call.db, call.project_id, call.rights.credential.name)
    _check_folder(call, pulled.folder)
    call.event.target = pulled.folder
    call.event.source = pulled.folder
    if pulled.scripts is None:
        return []

    call.db.lock(f"subscription {call.project_id} {pulled.folder}")
    unmatched = _members_by_script(call, pulled.folder)
    planner = changes.planner(call)
    inherited = TaskOptions(
        variables=_allowed_variables(call, pulled.folder),
        timezone=zone_of_scripts(call, pulled.folder, puller.head.task_id),
        node=call.schemas.commands.read(puller.stored.read().spec).node or UNSET,
    )
    sentences: list[str] = []
    for script in pulled.scripts:
        if script_files.steps(script.path)[:1] != [pulled.folder]:
            raise Invalid("{path} lies outside the subscription's folder", path=script.path)
        matched = unmatched.pop(script.path, [])
        for member, task in matched:
            if member.withdrawn_from:
                sentences.append(_restore(call, planner, member, task))
        if pulled.add and not matched:
            sentences.append(_add(call, planner, script, pulled.folder, inherited))
    if pulled.remove:
        for member, task in chain.from_iterable(unmatched.values()):
            if withdraw(call, planner, member, task):
                sentences.append(
                    Message("Withdrew {task}: its script is gone.", task=member.task_id)
                )
        sentences += planner.plan.warnings

    if planner.plan.members:
        result = changes.commit(call, planner.plan)
        sentences += [run.sentence() for run in result.runs]
        _notify(call, puller, sentences[:_MAX_NOTICE_LINES])
    return sentences


def _notify(call: Call, puller: CurrentTask, sentences: list[str]) -> None:
    """Tell the channels what a pull has changed, each in its language."""
    messages = []
    for code in LANGUAGES:
        say = Language(code, "UTC", call.now_ms)
        title = say("ql3: {name} changed Tasks", name=puller.head.name)
        text = "\n".join(map(say.message, sentences))
        messages.append(notices.NewMessage(call.project_id, puller.head.task_id, title, text, code))
    notices.pass_on_all(call.db, messages)


def _allowed_variables(call: Call, folder: str) -> list[str]:
    """Return the Variables that the folder's Tasks get.

    A limit holds whichever Task pulls, and outlasts the subscription's removal.
    """
    settings = _settings(call, folder)
    return settings.variables if settings else ["*"]


def _settings(call: Call, folder: str) -> SubscriptionSettings | None:
    """Return the settings of a folder's subscription, even of one that was removed."""
    task = purposes.find(call.db, call.project_id, "subscription", folder)
    return call.schemas.commands.read(task.stored.read().spec).subscription if task else None


def _runs_its_script(call: Call, member: Member, definition: Task) -> bool:
    """Return whether a member still runs what it was made for. If that is unknown, it does."""
    if member.script is None:
        return True
    program = call.schemas.commands.read(definition.spec).command
    line = program.command if isinstance(program, Shell) else shlex.join(program.argv)
    return task_line.runs_only(line, member.script)


def _check_folder(call: Call, folder: str) -> None:
    """Refuse any folder but one of the calling job's own, by the revision that it runs."""
    credential = call.rights.credential
    run_id, _, _ = credential.credential_id.removeprefix(JOB_PREFIX).partition(".")
    run = runs.get(call.db, call.project_id, int(run_id))
    task = revisions.get(call.db, Task, call.key(run.task_id), run.task_revision).stored.read()
    command = call.schemas.commands.read(task.spec)
    expected = command.subscription.folder if command.subscription else folder
    if folder != expected or folder == TOP or not is_folder_name(folder):
        raise Invalid("that is not this subscription's folder")
    if command.confined and folder not in command.folders:
        raise Invalid(
            "{folder} is not among the folders of this job; allow it with `{command}`",
            folder=folder,
            command=hints.command(
                "ql3 task edit {task} --folder {folder} --repin", task=run.task_id, folder=folder
            ),
        )


def _members_by_script(call: Call, folder: str) -> dict[str, list[tuple[Member, CurrentTask]]]:
    """Group the members by their script's path, leaving out any whose script is unknown."""
    by_script = defaultdict(list)
    for member, task in list_members(call, folder):
        if member.script:
            by_script[member.script].append((member, task))
    return by_script


def _task_id_for(path: str) -> str:
    """Return a script's path as an id. A long one is clipped, and kept unique by its digest."""
    if len(path.encode()) <= _MAX_ID_BYTES:
        return path
    digest = sha256(path.encode()).hexdigest()[:8]
    return f"{clipped(path, _CLIPPED_ID_BYTES)}-{digest}"


def _add(call: Call, planner: Planner, script: Script, folder: str, inherited: TaskOptions) -> str:
    """Plan a Task for a new script, and return the sentence that reports it.

    `inherited` holds the options that it takes from the subscription.
    """
    task_id = _task_id_for(script.path)
    if definitions.tasks(call.db, [call.key(task_id)]):
        return Message(
            "Left {task} alone: a Task with that id is not this subscription's.", task=task_id
        )
    options = replace(
        inherited,
        name=script.name or clipped(posixpath.basename(script.path)),
        command=f"task {shlex.quote(script.path)}",
        shell="/bin/bash",
        qinglong=True,
        folders=[folder],
        cron=[script.cron] if script.cron else UNSET,
    )
    if not script.cron:
        schedule = Message("no schedule, {basis}", basis=script.basis)
    elif _has_valid_schedule(planner, options):
        schedule = Message(
            "the schedule {cron} ({zone}), {basis}",
            cron=script.cron,
            zone=options.timezone,
            basis=script.basis,
        )
    else:
        options.cron = UNSET
        schedule = Message(
            "no schedule, since {cron} ({basis}) never fires", cron=script.cron, basis=script.basis
        )
    planner.declare(task_id, options, current=None, triggers=())
    planner.plan.members.append(
        Member(project_id=call.project_id, task_id=task_id, folder=folder, script=script.path)
    )
    return Message(
        "Added {task} ({name}) with {schedule}.", task=task_id, name=options.name, schedule=schedule
    )


def _has_valid_schedule(planner: Planner, options: TaskOptions) -> bool:
    try:
        for spec in options.specs():
            planner.normalize(spec)
    except Invalid:
        return False
    return True


def _restore(call: Call, planner: Planner, member: Member, task: CurrentTask) -> str:
    """Plan a withdrawn member's return, and return the sentence that reports it.

    It comes back as it was before: one that a user had switched off stays off.
    """
    definition = task.stored.intact()
    if definition is None:
        return Message("Left {task} alone: it is damaged.", task=task.head.task_id)
    enabled = task.head.enabled or member.withdrawn_from == "enabled"
    draft = changes.planner(call)
    pin = draft.task(task, replace(definition, enabled=enabled))
    draft.plan.members.append(replace(member, withdrawn_from=None))
    try:
        privileges.check(call, draft.plan)
    except Forbidden as error:
        return Message(
            "Left {task} alone: {problem}.", task=task.head.task_id, problem=error.message
        )
    planner.plan.include(draft.plan)
    key = call.key(task.head.task_id)
    planner.repin(definitions.triggers_of(call.db, [key])[key], pin)
    return Message("Brought back {task}.", task=task.head.task_id)
