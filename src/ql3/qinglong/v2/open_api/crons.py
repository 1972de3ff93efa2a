"""The routes under `/crons`.

A row is a Task with its Triggers. Every edit repins the Triggers in the same transaction.
"""

import os
import posixpath
import re
from collections.abc import Mapping

from ql3.model.errors import NotFound
from ql3.model.fields import MAX_INTEGER
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call
from ql3.operations.tasks import changes, favorites, tasks
from ql3.operations.variables import sharing
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.open_api import batches, cron_options, cron_search, rows
from ql3.qinglong.v2.open_api.bodies import ById, Id, Ids, Labels, Query, Search
from ql3.qinglong.v2.open_api.cron_options import CronEdit, NewCron
from ql3.qinglong.v2.open_api.dates import row_dates
from ql3.qinglong.v2.open_api.route import Duplicate, Reply, Row, route
from ql3.scripts import task_line
from ql3.store import cron_list, definitions

_MAX_STEM_LENGTH = 32


class Listing(Search, kw_only=True):
    """A search with a page, counted from 1. Without both `page` and `size`, all is listed."""

    page: Id = 0
    size: Id = 0


class ByLog(Query, kw_only=True):
    """A request for the cron that wrote a log."""

    log_path: str


def _row(call: Call, task_id: str) -> Row:
    (row,) = rows.cron_rows(call, [task_id])
    return row


def _task_ids(call: Call, numbers: list[int]) -> list[str]:
    return [task.head.task_id for task in rows.find_crons(call, numbers)]


@route("GET /crons", "task.update")
def search(call: Call, query: Listing) -> Row:
    """Return a page of the crons that match, and how many match in all."""
    offset = 0
    limit = MAX_INTEGER
    if query.page and query.size:
        offset = (query.page - 1) * query.size
        limit = query.size
    task_ids, total = cron_search.find(call, query.text, offset, limit)
    return {"data": list(rows.cron_rows(call, task_ids)), "total": total}


@route("GET /crons/{id:int}", "task.update")
def show(call: Call, query: ById) -> Row:
    """Return one cron."""
    return _row(call, rows.get_cron(call, query.id).head.task_id)


@route("GET /crons/detail", "task.update")
def by_log(call: Call, query: ByLog) -> Row:
    """Return the cron that wrote a log."""
    task_id = rows.run_of_log(call, query.log_path).task_id
    if definitions.task(call.db, call.project_id, task_id).head.purpose != "ordinary":
        raise NotFound("that log belongs to no cron")
    return _row(call, task_id)


@route("GET /crons/views", "task.read")
def views(call: Call, query: Query) -> list[Row]:
    """Return the one view that 2.x always has, which shows all crons."""
    all_crons = {
        "id": 1,
        "name": "全部任务",
        "position": 2_250_000_000_000_000,
        "type": 1,
        "isDisabled": None,
        "filters": None,
        "sorts": None,
        "filterRelation": None,
        **row_dates(created_ms=0, updated_ms=0),
    }
    return [all_crons]


@route("POST /crons", "task.create")
def create(call: Call, body: NewCron) -> Row:
    """Add a Task with its Triggers."""
    options = cron_options.for_new_task(call, body)
    call.event.target = body.name
    batches.lock_tasks(call)
    _refuse_duplicate(call, body, options)
    task_id = _new_task_id(str(options.command))
    _commit(call, call.prepared(tasks.add, task_id=task_id, options=options))
    return _row(call, task_id)


def _commit(call: Call, plan: Plan) -> None:
    """Commit a Plan that holds a command of the caller's choice."""
    for change in plan.tasks:
        sharing.check_job_may_write(call, change.as_read())
    changes.commit(call, plan)


def _refuse_duplicate(call: Call, body: NewCron, options: TaskOptions) -> None:
    """Fail if a cron has the same name, command and first schedule."""
    schedule = options.cron[0] if options.cron else body.schedule.strip()
    same_name = cron_list.named(call.db, call.project_id, str(options.name))
    for row in rows.cron_rows(call, same_name):
        if row["command"] == options.command and row["schedule"] == schedule:
            raise Duplicate(
                "a row with this name and command and schedule exists",
                fields={"name": body.name, "command": body.command, "schedule": body.schedule},
            )


def _new_task_id(command: str) -> str:
    """Return an id made of the name of the command's script and a random suffix."""
    script = posixpath.basename(task_line.script_of(command) or "")
    stem, _ = posixpath.splitext(script)
    stem = re.sub(r"[^0-9A-Za-z_-]+", "", stem)[:_MAX_STEM_LENGTH] or "cron"
    return f"{stem}-{os.urandom(3).hex()}"


@route("PUT /crons", "task.update")
def update(call: Call, body: CronEdit) -> Row:
    """Change what differs between a cron and the row that the client sent."""
    batches.lock_tasks(call)
    task = rows.get_cron(call, body.id)
    task_id = task.head.task_id
    options = cron_options.for_edit(call, task, _row(call, task_id), body)
    _commit(call, _plan_edit(call, task_id, options))
    return _row(call, task_id)


def _plan_edit(call: Call, task_id: str, options: TaskOptions) -> Plan:
    plan: Plan = call.prepared(tasks.edit, task_id=task_id, options=options, repin=True)
    return plan


@route("DELETE /crons", "task.delete")
def delete(call: Call, ids: Ids) -> Reply:
    """Archive crons."""
    task_ids = _task_ids(call, ids)
    return batches.commit_each(
        call, task_ids, lambda task_id: call.prepared(tasks.archive, task_id=task_id)
    )


@route("PUT /crons/enable", "task.update")
def enable(call: Call, ids: Ids) -> Reply:
    """Enable crons."""
    return batches.enable(call, _task_ids(call, ids))


@route("PUT /crons/disable", "task.update")
def disable(call: Call, ids: Ids) -> Reply:
    """Disable crons."""
    return batches.disable(call, _task_ids(call, ids))


def _edit_labels(call: Call, numbers: list[int], labels: Mapping[str, str | None]) -> Reply:
    """Set labels on crons. A value of None removes its label."""
    options = TaskOptions(labels=dict(labels))
    task_ids = _task_ids(call, numbers)
    return batches.commit_each(call, task_ids, lambda task_id: _plan_edit(call, task_id, options))


@route("PUT /crons/pin", "task.update")
def pin(call: Call, ids: Ids) -> Reply:
    """Put crons at the top of the list."""
    return batches.call_each(call, favorites.favorite, _task_ids(call, ids))


@route("PUT /crons/unpin", "task.update")
def unpin(call: Call, ids: Ids) -> Reply:
    """Return crons from the top of the list to their places."""
    return batches.call_each(call, favorites.unfavorite, _task_ids(call, ids))


@route("POST /crons/labels", "task.update")
def add_labels(call: Call, body: Labels) -> Reply:
    """Add labels to crons."""
    return _edit_labels(call, body.ids, crons.tags(body.labels))


@route("DELETE /crons/labels", "task.update")
def remove_labels(call: Call, body: Labels) -> Reply:
    """Remove labels from crons."""
    return _edit_labels(call, body.ids, dict.fromkeys(crons.tags(body.labels)))


@route("PUT /crons/run", "run.start")
def run(call: Call, ids: Ids) -> Reply:
    """Start a Run of each cron."""
    return batches.start(call, _task_ids(call, ids))


@route("PUT /crons/stop", "run.stop")
def stop(call: Call, ids: Ids) -> None:
    """Cancel the unfinished Runs of crons."""
    batches.stop(call, _task_ids(call, ids))
