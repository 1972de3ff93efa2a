"""The crons that clients send, as the options of Tasks."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict, replace

from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid
from ql3.model.fields import clipped
from ql3.model.messages import Message
from ql3.model.tasks.command_text import calls_pull
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.options import TaskOptions
from ql3.operations.operation import Call
from ql3.qinglong.v2 import cron_schedules, crons
from ql3.qinglong.v2.open_api import rows
from ql3.qinglong.v2.open_api.bodies import Body, Id, NonEmpty, Query
from ql3.qinglong.v2.open_api.route import Malformed, Row
from ql3.scripts.zone import zone_of


class ExtraSchedule(Query, kw_only=True):
    """A schedule beside a cron's first."""

    schedule: NonEmpty


class NewCron(Body, kw_only=True):
    """A cron as a client sends it. An edit leaves a field that is UNSET as it was."""

    command: NonEmpty
    schedule: NonEmpty
    name: str | None = None
    labels: Annotated[list[str], Meta(max_length=crons.MAX_LABELS)] | Literal[""] | None = None
    sub_id: Id | None = None
    extra_schedules: Annotated[list[ExtraSchedule], Meta(max_length=100)] | UnsetType | None = UNSET
    task_before: str | UnsetType | None = UNSET
    task_after: str | UnsetType | None = UNSET
    work_dir: str | UnsetType | None = UNSET
    log_name: str | None = None
    allow_multiple_instances: Annotated[int, Meta(ge=0, le=1)] | None = None

    def schedules(self) -> list[str]:
        """Return the first schedule and the extra ones."""
        return [self.schedule, *(extra.schedule for extra in self.extra_schedules or ())]

    def overlap(self) -> Literal["allow", "replace"]:
        """Return what a new Run does about one that is still running."""
        return "allow" if self.allow_multiple_instances else "replace"


class CronEdit(NewCron, kw_only=True):
    """A changed cron."""

    id: Id


def for_new_task(call: Call, body: NewCron) -> TaskOptions:
    """Return all the options of the Task that a new cron becomes."""
    options = _translate(body)
    options = _with_schedules(options, body.schedules(), zone_of(call, ""), call.now_ms)
    options.name = options.name or clipped(str(options.command))
    options.overlap = body.overlap()
    return options


def for_edit(call: Call, task: CurrentTask, old_row: Row, body: CronEdit) -> TaskOptions:
    """Return only the options that an edit changes.

    Clients send the whole row back, and what 2.x cannot say about a Task has to stay as it is.
    """
    wanted = _translate(body)
    edit = TaskOptions(name=wanted.name)

    old_extras = [extra["schedule"] for extra in old_row["extra_schedules"] or ()]
    schedules = body.schedules()
    if body.extra_schedules is UNSET:
        schedules += old_extras
    if schedules != [old_row["schedule"], *old_extras]:
        edit = _with_schedules(edit, schedules, zone_of(call, task.head.task_id), call.now_ms)

    if body.command != old_row["command"]:
        for_qinglong = bool(rows.options_of(call, task).qinglong)
        edit.command = wanted.command if for_qinglong else body.command
        # A client has no other way to state the option.
        edit.pull = for_qinglong and calls_pull(body.command)
    wanted_env = wanted.env or {}
    edit.env = {
        name: wanted_env.get(name)
        for name in rows.ENV_COLUMNS
        if getattr(body, name) not in (UNSET, old_row[name])
    }
    if body.allow_multiple_instances not in (None, old_row["allow_multiple_instances"]):
        edit.overlap = body.overlap()
    if isinstance(body.labels, list):
        removals = dict.fromkeys(crons.tags(old_row["labels"]))
        edit.labels = removals | crons.tags(body.labels)
    return edit


def _translate(body: NewCron) -> TaskOptions:
    """Return a cron's options as adoption makes them, without its schedules."""
    columns = {name: value for name, value in asdict(body).items() if value is not UNSET}
    options = crons.task_options(TaskRow(row=""), columns, labels=body.labels or (), files={})
    if crons.holds_password(str(options.command)):
        raise Invalid(
            "the command holds a password, which would be stored in clear; make it a subscription"
        )
    return options


def _with_schedules(options: TaskOptions, texts: list[str], zone: str, now_ms: int) -> TaskOptions:
    """Return options with these schedules. One that adoption would ask about is refused."""
    row = TaskRow(row="")
    by_kind: dict[str, Any] = {kind: [] for kind in rows.MACRO_KINDS}
    for text in map(str.strip, texts):
        macro, _, value = text.partition(" ")
        kind = macro.removeprefix("@")
        if macro.startswith("@") and kind in by_kind:
            by_kind[kind].append(value.strip())
            continue
        problem = cron_schedules.add(row, text, zone, now_ms)
        if problem:
            raise Malformed(Message("无效的定时规则: {problem}", problem=problem), key="schedule")
    expressions = [expression for timing in row.timings for expression in timing.cron or ()]
    return replace(
        options,
        cron=expressions,
        boot=any(timing.boot for timing in row.timings),
        timezone=zone if expressions else UNSET,
        **by_kind,
    )
