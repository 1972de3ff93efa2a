"""`subscriptions`. Their secrets can be written, and never read."""

from typing import Literal

from msgspec import field, to_builtins
from msgspec.structs import replace

from ql3.model.errors import NotFound
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.heads import SUBSCRIPTION
from ql3.model.units import SECOND, parse_duration
from ql3.operations.operation import Call
from ql3.operations.tasks import tasks
from ql3.qinglong.v2 import subscription_rows
from ql3.qinglong.v2.open_api import batches, crons, logs, rows
from ql3.qinglong.v2.open_api.route import (
    Body,
    Filled,
    Id,
    Ids,
    One,
    Query,
    Row,
    Search,
    route,
    times,
)
from ql3.scripts.subscriptions import operations
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand
from ql3.store import definitions, runs


class Settings(Body, kw_only=True):
    type: Literal["public-repo", "private-repo", "file"]
    url: Filled
    alias: Filled
    name: str | None = None
    schedule: str | None = None
    schedule_type: Literal["crontab", "interval"] | None = None
    interval_schedule: dict[str, str | int] | None = None
    branch: str | None = None
    whitelist: str | None = None
    blacklist: str | None = None
    dependences: str | None = None
    extensions: str | None = None
    sub_before: str | None = None
    sub_after: str | None = None
    proxy: str | None = None
    pull_type: str | None = None
    pull_option: dict[str, str | None] | None = None
    auto_add: bool | None = field(default=None, name="autoAddCron")
    auto_remove: bool | None = field(default=None, name="autoDelCron")


class Edit(Settings, kw_only=True):
    id: Id


class Removal(Query, kw_only=True):
    ids: Ids
    force: bool = False


def _task_ids(call: Call, ids: list[int]) -> list[str]:
    return [task_id for task_id, number in rows.subscription_numbers(call).items() if number in ids]


def _one(call: Call, number: int) -> str:
    for task_id in _task_ids(call, [number]):
        return task_id
    raise NotFound(f'Subscription {{"id":{number}}} not found')


def _row(call: Call, task_id: str) -> Row:
    view, key = (
        call.nested(operations.show, folder=task_id.removeprefix(SUBSCRIPTION)),
        call.key(task_id),
    )
    subscription, task = (
        view.subscription or Subscription(line=PullCommand(url="")),
        definitions.task(call.db, *key),
    )
    triggers, run = (
        definitions.triggers_of(call.db, [key])[key],
        next(iter(runs.latest(call.db, [key], 1)[key]), None),
    )
    line, schedule = subscription.line, rows.schedules(triggers)[0]
    seconds = (
        parse_duration(schedule.removeprefix("@every")) // SECOND
        if schedule.startswith("@every")
        else 0
    )
    unit, length = next(each for each in subscription_rows.SECONDS.items() if not seconds % each[1])
    pull_type = (
        "ssh-key"
        if "ssh_key" in view.secrets
        else "user-pwd"
        if "username" in view.secrets
        else None
    )
    return {
        "id": rows.subscription_numbers(call, [task_id])[task_id],
        "name": view.task.name,
        "alias": view.folder,
        "type": "file" if line.single_file else "private-repo" if pull_type else "public-repo",
        **{
            name: getattr(line, name) or None
            for name in ("url", "whitelist", "blacklist", "branch", "extensions")
        },
        "dependences": line.dependencies or None,
        "proxy": line.proxy or None,
        "autoAddCron": int(line.add),
        "autoDelCron": int(line.remove),
        "sub_before": subscription.before or None,
        "sub_after": subscription.after or None,
        "schedule_type": "interval" if seconds else "crontab",
        "schedule": None if seconds else schedule,
        "interval_schedule": {"type": unit, "value": seconds // length} if seconds else None,
        "pull_type": pull_type,
        "pull_option": {} if pull_type else None,
        "status": rows.status(run),
        "pid": run and run.run_id,
        "is_disabled": int(rows.is_off(task, triggers)),
        "log_path": rows.log_path(call, run) or None,
        **times(task.head.created_at_ms, task.head.updated_at_ms),
    }


@route("GET /subscriptions", "task.update")
def search(call: Call, query: Search) -> list[Row]:
    found = (_row(call, task_id) for task_id in rows.subscription_numbers(call))
    return [row for row in found if query.text.lower() in f"{row['name']} {row['url']}".lower()]


@route("GET /subscriptions/{id:int}", "task.update")
def show(call: Call, query: One) -> Row:
    return _row(call, _one(call, query.id))


@route("POST /subscriptions", "task.create")
def create(call: Call, body: Settings) -> Row:
    subscription, secrets, timing = subscription_rows.read(to_builtins(body))
    with rows.adding(call) as adding:
        added = adding.nested(
            operations.add, subscription=subscription, secrets=secrets, timing=timing
        )
    call.event.target = task_id = SUBSCRIPTION + added.folder
    return _row(call, task_id)


@route("PUT /subscriptions", "task.update")
def update(call: Call, body: Edit) -> Row:
    task_id, stated = (
        _one(call, body.id),
        {name: value for name, value in to_builtins(body).items() if value is not None},
    )
    old, folder = _row(call, task_id), task_id.removeprefix(SUBSCRIPTION)
    subscription, secrets, timing = subscription_rows.read(old | stated)
    if was := call.nested(operations.show, folder=folder).subscription:
        subscription = replace(subscription, variables=was.variables)
    if all(
        stated.get(name, old[name]) == old[name]
        for name in ("schedule_type", "schedule", "interval_schedule")
    ):
        timing = Timing()
    call.nested(
        operations.edit, folder=folder, subscription=subscription, secrets=secrets, timing=timing
    )
    return _row(call, task_id)


@route("DELETE /subscriptions", "task.delete")
def delete(call: Call, body: Removal) -> None:
    folders = (task_id.removeprefix(SUBSCRIPTION) for task_id in _task_ids(call, body.ids))
    batches.commit_each(call, folders, lambda folder: operations.removal(call, folder, body.force))


@route("PUT /subscriptions/enable", "task.update")
def enable(call: Call, ids: Ids) -> None:
    crons.switch_on(call, _task_ids(call, ids))


@route("PUT /subscriptions/disable", "task.update")
def disable(call: Call, ids: Ids) -> None:
    batches.commit_each(
        call, _task_ids(call, ids), lambda task_id: call.prepared(tasks.disable, task_id=task_id)
    )


@route("PUT /subscriptions/run", "run.start")
def run(call: Call, ids: Ids) -> None:
    batches.start(call, _task_ids(call, ids))


@route("PUT /subscriptions/stop", "run.stop")
def stop(call: Call, ids: Ids) -> None:
    batches.stop(call, _task_ids(call, ids))


@route("GET /subscriptions/{id:int}/log", "run.read")
def log(call: Call, query: One) -> str:
    return str(logs.latest(call, _one(call, query.id)).fields["data"])


@route("GET /subscriptions/{id:int}/logs", "run.read")
def log_files(call: Call, query: One) -> list[Row]:
    return logs.files_of(call, _one(call, query.id))
