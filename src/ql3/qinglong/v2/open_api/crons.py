"""`crons`. A row is a Task with its Triggers, and every edit repins them in its own transaction."""

import os
import posixpath
import re
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict, replace

from ql3.model.access.credentials import Assurance
from ql3.model.adoption import TaskRow
from ql3.model.errors import Invalid, NotFound
from ql3.model.fields import MAX_INTEGER, clipped
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import is_on
from ql3.operations.operation import Call
from ql3.operations.tasks import changes, tasks
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.open_api import batches, rows
from ql3.qinglong.v2.open_api.route import (
    Body,
    Duplicate,
    Filled,
    Id,
    Ids,
    Labels,
    Malformed,
    One,
    Query,
    Row,
    Search,
    route,
    times,
)
from ql3.scripts import task_line
from ql3.scripts.zone import zone_of
from ql3.store import cron_list, definitions

_SEARCHED = {"name": "name", "command": "command", "schedule": "schedule", "label": "labels"}
_HOOKS = ("task_before", "task_after", "work_dir")


class Extra(Query, kw_only=True):
    schedule: Filled


class NewCron(Body, kw_only=True):
    command: Filled
    schedule: Filled
    name: str | None = None
    labels: Annotated[list[str], Meta(max_length=31)] | Literal[""] | None = None
    sub_id: Id | None = None
    extra_schedules: Annotated[list[Extra], Meta(max_length=100)] | UnsetType | None = UNSET
    task_before: str | UnsetType | None = UNSET
    task_after: str | UnsetType | None = UNSET
    work_dir: str | UnsetType | None = UNSET
    log_name: str | None = None
    allow_multiple_instances: Annotated[int, Meta(ge=0, le=1)] | None = None


class CronEdit(NewCron, kw_only=True):
    id: Id


class Listing(Search, kw_only=True):
    page: Id = 0
    size: Id = 0


class ByLog(Query, kw_only=True):
    log_path: str


def one(call: Call, number: int) -> CurrentTask:
    for found in rows.crons(call, [number]):
        return found
    raise NotFound(f'Cron {{"id":{number}}} not found')


def _row(call: Call, task_id: str) -> Row:
    return next(rows.of_tasks(call, [task_id]))


def _ids(call: Call, numbers: list[int]) -> list[str]:
    return [each.head.task_id for each in rows.crons(call, numbers)]


@route("GET /crons", "task.update")
def search(call: Call, query: Listing) -> Row:
    prefix, colon, rest = query.text.strip().partition(":")
    columns, text = (
        ([_SEARCHED[prefix]], rest)
        if colon and prefix in _SEARCHED
        else (_SEARCHED.values(), query.text)
    )
    offset, limit = (
        ((query.page - 1) * query.size, query.size)
        if query.page and query.size
        else (0, MAX_INTEGER)
    )
    if text := text.strip():
        found = _holding(call, text, [*columns])
        task_ids, total = found[offset : offset + limit], len(found)
    else:
        total = cron_list.count(call.db, call.project_id, rows.NO_CRONS)
        task_ids = cron_list.page(
            call.db, call.project_id, rows.NO_CRONS, min(offset, total), limit
        )
    return {"data": list(rows.of_tasks(call, task_ids)), "total": total}


def _holding(call: Call, text: str, columns: list[str]) -> list[str]:
    """Only a Task whose name does not settle it has to be opened."""

    def candidates(in_name: bool) -> list[str]:
        return list(
            filter(rows.is_cron, cron_list.holding(call.db, call.project_id, text, in_name=in_name))
        )

    named = candidates(in_name=True) if "name" in columns else []
    if columns == ["name"]:
        return named
    anywhere, found = candidates(in_name=False), set(named)
    unsettled = rows.searchable(call, [each for each in anywhere if each not in found])
    found.update(
        task_id
        for task_id, row in unsettled
        if any(text.lower() in str(row[x]).lower() for x in columns)
    )
    return [each for each in anywhere if each in found]


@route("GET /crons/{id:int}", "task.update")
def show(call: Call, query: One) -> Row:
    return _row(call, one(call, query.id).head.task_id)


@route("GET /crons/detail", "task.update")
def by_log(call: Call, query: ByLog) -> Row:
    if not rows.is_cron(task_id := rows.run_of_log(call, query.log_path).task_id):
        raise NotFound("that log belongs to no cron")
    return _row(call, task_id)


@route("GET /crons/views", "task.read")
def views(call: Call, query: Query) -> list[Row]:
    """Only the one that 2.x always has."""
    unset = dict.fromkeys(("isDisabled", "filters", "sorts", "filterRelation"))
    return [
        {
            "id": 1,
            "name": "全部任务",
            "position": 2_250_000_000_000_000,
            "type": 1,
            **unset,
            **times(0, 0),
        }
    ]


def _timing(call: Call, texts: list[str], task_id: str) -> dict[str, Any]:
    """The schedules, as the options of a Task."""
    row, zone = TaskRow(row=""), zone_of(call, task_id)
    own: dict[str, list[str]] = {kind: [] for kind in rows.OWN_KINDS}
    for text in map(str.strip, texts):
        macro, _, value = text.partition(" ")
        if macro.startswith("@") and macro[1:] in own:
            own[macro[1:]].append(value.strip())
        else:
            crons.add_schedule(row, text, zone, call.now_ms)
    if row.verdict == "decision":
        raise Malformed(
            f"无效的定时规则: {row.reasons[-1].partition('. Accepting')[0]}", "schedule"
        )
    expressions = [expression for timing in row.timings for expression in timing.cron or ()]
    boot = any(timing.boot for timing in row.timings)
    return {"cron": expressions, "boot": boot, "timezone": zone if expressions else UNSET, **own}


def _options(body: NewCron) -> TaskOptions:
    columns = {name: value for name, value in asdict(body).items() if value is not UNSET}
    options = crons.options(row := TaskRow(row=""), columns, list(body.labels or ()), {})
    if crons.HOLDS_SECRET in row.reasons:
        raise Invalid(
            "the command holds a password, which would be stored in clear; make it a subscription"
        )
    return options


@route("POST /crons", "task.create")
def create(call: Call, body: NewCron) -> Row:
    texts = [body.schedule, *(each.schedule for each in body.extra_schedules or ())]
    options = replace(_options(body), **_timing(call, texts, ""))
    command, call.event.target = str(options.command), body.name
    stem = posixpath.splitext(posixpath.basename(task_line.script_of(command) or "cron"))[0]
    options.name = options.name or clipped(command)
    options.overlap = "allow" if body.allow_multiple_instances else "replace"
    batches.take_turn(call)
    same = options.name, command, next(iter(options.cron or ()), body.schedule.strip())
    namesakes = list(filter(rows.is_cron, cron_list.named(call.db, call.project_id, options.name)))
    if any(
        (row["name"], row["command"], row["schedule"]) == same
        for _, row in rows.searchable(call, namesakes)
    ):
        raise Duplicate(name=body.name, command=body.command, schedule=body.schedule)
    task_id = f"{re.sub(r'[^0-9A-Za-z_-]+', '', stem)[:32] or 'cron'}-{os.urandom(3).hex()}"
    with rows.adding(call) as adding:
        changes.commit(adding, call.prepared(tasks.add, task_id=task_id, options=options))
    return _row(call, task_id)


@route("PUT /crons", "task.update")
def update(call: Call, body: CronEdit) -> Row:
    """Clients send the whole row back. Only what differs is stated, so what 2.x cannot say about a Task stays."""
    batches.take_turn(call)
    task = one(call, body.id)
    task_id, before = task.head.task_id, rows.options_of(call, task)
    old, wanted = _row(call, task_id), _options(body)
    extra = old["extra_schedules"] or []
    was = [old["schedule"], *(each["schedule"] for each in extra)]
    texts = [
        body.schedule,
        *(
            was[1:]
            if body.extra_schedules is UNSET
            else (x.schedule for x in body.extra_schedules or ())
        ),
    ]
    edit = TaskOptions(name=wanted.name, **(_timing(call, texts, task_id) if texts != was else {}))
    if body.command != old["command"]:
        edit.command = wanted.command if before.qinglong else body.command
    edit.env = {
        name: (wanted.env or {}).get(name)
        for name in _HOOKS
        if getattr(body, name) not in (UNSET, old[name])
    }
    if body.allow_multiple_instances not in (None, old["allow_multiple_instances"]):
        edit.overlap = "allow" if body.allow_multiple_instances else "replace"
    if isinstance(body.labels, list):
        edit.labels = dict.fromkeys(crons.tags(old["labels"])) | crons.tags(body.labels)
    changes.commit(call, call.prepared(tasks.edit, task_id=task_id, options=edit, repin=True))
    return _row(call, task_id)


@route("DELETE /crons", "task.delete")
def delete(call: Call, ids: Ids) -> None:
    batches.commit_each(
        call, _ids(call, ids), lambda task_id: call.prepared(tasks.archive, task_id=task_id)
    )


@route("PUT /crons/enable", "task.update")
def enable(call: Call, ids: Ids) -> None:
    switch_on(call, _ids(call, ids))


def switch_on(call: Call, task_ids: list[str]) -> None:
    """Enable Tasks. One whose Triggers are all off, as adoption leaves them, gets those switched on too."""
    call.rights.require("task.update", Assurance.DELEGATED)
    batches.take_turn(call)
    plans = changes.planner(call)
    for task_id in task_ids:
        task, key = definitions.task(call.db, *call.key(task_id)), call.key(task_id)
        own = [
            each
            for each in definitions.triggers_of(call.db, [key])[key]
            if each.head.state != "removed"
        ]
        pin = plans.task(task, replace(task.stored.read(), enabled=True))
        for each in [each for each in own if is_on(each)] or own:
            plans.trigger(each, each.head.trigger_id, pin, each.stored.read().spec, on=True)
    changes.commit(call, plans.plan)


@route("PUT /crons/disable", "task.update")
def disable(call: Call, ids: Ids) -> None:
    batches.commit_each(
        call, _ids(call, ids), lambda task_id: call.prepared(tasks.disable, task_id=task_id)
    )


def _label(call: Call, ids: list[int], labels: dict[str, str | None]) -> None:
    options = TaskOptions(labels=labels)
    batches.commit_each(
        call,
        _ids(call, ids),
        lambda each: call.prepared(tasks.edit, task_id=each, options=options, repin=True),
    )


@route("PUT /crons/pin", "task.update")
def pin(call: Call, ids: Ids) -> None:
    _label(call, ids, {"pinned": "true"})


@route("PUT /crons/unpin", "task.update")
def unpin(call: Call, ids: Ids) -> None:
    _label(call, ids, {"pinned": None})


@route("POST /crons/labels", "task.update")
def add_labels(call: Call, body: Labels) -> None:
    _label(call, body.ids, {**crons.tags(body.labels)})


@route("DELETE /crons/labels", "task.update")
def remove_labels(call: Call, body: Labels) -> None:
    _label(call, body.ids, dict.fromkeys(crons.tags(body.labels)))


@route("PUT /crons/run", "run.start")
def run(call: Call, ids: Ids) -> None:
    batches.start(call, _ids(call, ids))


@route("PUT /crons/stop", "run.stop")
def stop(call: Call, ids: Ids) -> None:
    batches.stop(call, _ids(call, ids))
