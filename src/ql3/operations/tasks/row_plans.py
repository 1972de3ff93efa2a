"""Plans the Task that one row of a source becomes."""

from msgspec.structs import asdict, replace

from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.members import Member
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.trigger_ids import unused_ids
from ql3.operations.operation import Call
from ql3.operations.tasks import reused_ids
from ql3.store import purposes


def plan(
    call: Call,
    planner: Planner,
    row: TaskRow,
    options: TaskOptions,
    archived: CurrentTask | None,
    old_triggers: list[CurrentTrigger],
    *,
    on: bool,
) -> Plan:
    """Return the Plan that creates a row's Task, and note on the row what stands against it.

    Each row needs a new `planner`, so that it leaves nothing behind if it fails halfway.
    `archived` is the Task that had the row's id, if one did.
    """
    try:
        declare(planner, row, options, archived, old_triggers, on=on)
    except Invalid as error:
        row.judge("broken", error.message)
    else:
        _check_subject_is_free(call, row, options)
        _mark_as_adopted(planner.plan, row)
        row.reasons += reused_ids.warnings(call, reused_ids.in_plan(planner.plan))
    row.reasons += planner.schedule_warnings
    return planner.plan


def declare(
    planner: Planner,
    row: TaskRow,
    options: TaskOptions,
    archived: CurrentTask | None,
    old_triggers: list[CurrentTrigger],
    *,
    on: bool,
) -> None:
    """Add a row's Task and Triggers to a Plan, or raise `Invalid`."""
    planner.declare(row.task_id, _with_triggers(options, row, on=on), archived, old_triggers)


def add_membership(plan: Plan, project_id: str, row: TaskRow) -> None:
    """Have the subscription that pulls a row's script look after its Task."""
    if row.source:
        member = Member(
            project_id=project_id,
            task_id=row.task_id,
            folder=row.source.folder,
            script=row.source.path,
        )
        plan.members.append(member)


def _check_subject_is_free(call: Call, row: TaskRow, options: TaskOptions) -> None:
    """Judge a subscription or a package list broken if another Task does its work."""
    if options.subscription:
        other = purposes.find(call.db, call.project_id, "subscription", options.subscription.folder)
    elif options.packages:
        other = purposes.find(call.db, call.project_id, "packages", options.packages.manager)
    else:
        return
    if other and other.head.task_id != row.task_id:
        reason = Message("the Task {task} does that already", task=other.head.task_id)
        row.judge("broken", reason)


def _with_triggers(options: TaskOptions, row: TaskRow, *, on: bool) -> TaskOptions:
    """Return a Task's options with a numbered Trigger for each of its row's schedules."""
    trigger_ids = unused_ids(row.task_id, taken=())
    triggers = {}
    for timing in row.timings:
        triggers[next(trigger_ids)] = TriggerOptions(**asdict(timing), enabled=on)
    return replace(options, triggers=triggers)


def _mark_as_adopted(plan: Plan, row: TaskRow) -> None:
    """Add what options cannot say to the Plan that creates a row's Task."""
    (task_change,) = plan.tasks
    task_change.qinglong_number = row.number
    for trigger_change in plan.triggers:
        if trigger_change.action != "remove":
            trigger_change.standalone = False
    add_membership(plan, task_change.task.project_id, row)
