"""`QLAPI`: the Open API's routes under other names, with the shorter rows of 2.x's gRPC service."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid, Ql3Error
from ql3.operations.operation import Call
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.qinglong.v2.open_api import batches, crons, envs, system
from ql3.qinglong.v2.open_api.route import Handler, Route, Row, refusal, route
from ql3.scripts.subscriptions import members, single_file

_SETTABLE_ENV_FIELDS = ("name", "value", "remarks")
_ENV_FIELDS = ("id", *_SETTABLE_ENV_FIELDS, "status", "position")
_SETTABLE_CRON_FIELDS = (
    "name",
    "command",
    "schedule",
    "labels",
    "extra_schedules",
    "sub_id",
    "task_before",
    "task_after",
)
_CRON_FIELDS = (
    "id",
    *_SETTABLE_CRON_FIELDS,
    "status",
    "isDisabled",
    "log_path",
    "pid",
    "last_running_time",
    "last_execution_time",
)
_TEXT_FIELDS = ("position", "last_running_time", "last_execution_time")
"""The 64-bit numbers, which gRPC gives to scripts as text."""


class _Method(NamedTuple):
    """A route, with the translations of a script's argument and of the route's data."""

    route: Route
    to_body: Callable[[Row], object]
    to_data: Callable[[Any], object] | None = None


def _pick(row: Row, *names: str) -> Row:
    """Return those of some fields that have a value.

    Scripts hand a row back as they got it, with fields that cannot be set.
    """
    return {name: row[name] for name in names if row.get(name) is not None}


def _fields(*names: str) -> Callable[[Row], Row]:
    return lambda argument: _pick(argument, *names)


def _ids(argument: Row) -> object:
    return argument["ids"]


def _new_envs(argument: Row) -> list[Row]:
    return [_pick(row, *_SETTABLE_ENV_FIELDS) for row in argument["envs"]]


def _changed_env(argument: Row) -> Row:
    return _pick(argument["env"], "id", *_SETTABLE_ENV_FIELDS)


def _shorten(row: Row, fields: tuple[str, ...]) -> Row:
    short = _pick(row, *fields)
    return {name: str(value) if name in _TEXT_FIELDS else value for name, value in short.items()}


def _short_env(row: Row) -> Row:
    return _shorten(row, _ENV_FIELDS)


def _short_envs(rows: list[Row]) -> list[Row]:
    return [_short_env(row) for row in rows]


def _short_cron(row: Row) -> Row:
    return _shorten({**row, "extra_schedules": row["extra_schedules"] or []}, _CRON_FIELDS)


def _short_crons(page: Row) -> list[Row]:
    return [_short_cron(row) for row in page["data"]]


@route("PUT /envs", "secret.manage")
def amend_env(call: Call, changes: Row) -> object:
    """Change a row of a Variable. Unlike the Open API, QLAPI takes only the fields that change."""
    envs.lock_variables(call)
    required = _pick(envs.show.handle(call, changes), "name", "value")
    return envs.update.handle(call, required | changes)


@route("PUT /crons", "task.update")
def amend_cron(call: Call, changes: Row) -> object:
    """Change a cron. Unlike the Open API, QLAPI takes only the fields that change."""
    batches.lock_tasks(call)
    required = _pick(crons.show.handle(call, changes), "command", "schedule")
    return crons.update.handle(call, required | changes)


def _pull_route(handler: Handler, name: str, *, read_only: bool = False) -> Route:
    return Route(
        "PUT /pull",
        handler,
        permission="task.create",
        assurance=Assurance.DELEGATED,
        name=name,
        read_only=read_only,
    )


_METHODS = {
    "getEnvs": _Method(envs.search, _fields("searchValue"), _short_envs),
    "getEnvById": _Method(envs.show, _fields("id"), _short_env),
    "createEnv": _Method(envs.create, _new_envs, _short_envs),
    "updateEnv": _Method(amend_env, _changed_env, _short_env),
    "deleteEnvs": _Method(envs.delete, _ids),
    "enableEnvs": _Method(envs.enable, _ids),
    "disableEnvs": _Method(envs.disable, _ids),
    "updateEnvNames": _Method(envs.rename, _fields("ids", "name")),
    "moveEnv": _Method(envs.move, _fields("id", "fromIndex", "toIndex"), _short_env),
    "systemNotify": _Method(system.notify, _fields("title", "content", "notificationInfo")),
    "getCrons": _Method(crons.search, _fields("searchValue"), _short_crons),
    "getCronById": _Method(crons.show, _fields("id"), _short_cron),
    "getCronDetail": _Method(crons.by_log, _fields("log_path"), _short_cron),
    "createCron": _Method(crons.create, _fields(*_SETTABLE_CRON_FIELDS), _short_cron),
    "updateCron": _Method(amend_cron, _fields("id", *_SETTABLE_CRON_FIELDS), _short_cron),
    "deleteCrons": _Method(crons.delete, _ids),
    "enableCrons": _Method(crons.enable, _ids),
    "disableCrons": _Method(crons.disable, _ids),
    "runCrons": _Method(crons.run, _ids),
    # 2.x has no such methods. A pull calls them to say which scripts it found, and for its file.
    "pulled": _Method(_pull_route(members.sync_tasks, "sync_tasks"), dict),
    "readPulledFile": _Method(_pull_route(single_file.read, "read_file", read_only=True), dict),
    "placePulledFile": _Method(_pull_route(single_file.place, "place_file"), dict),
}


def answer(
    service: Service, job: AuthenticatedCaller, project_id: str, name: str, argument: Any
) -> Row:
    """Call the method `name` for a job, and return the answer or the refusal."""
    try:
        method, body = _resolve(name, argument)
        reply = method.route.call(service, job, project_id, body)
    except Ql3Error as error:
        _, envelope = refusal(error)
        return {"code": envelope.get("code", 400), "message": str(error)}
    if method.to_data:
        reply["data"] = method.to_data(reply["data"])
    return reply


def _resolve(name: str, argument: Any) -> tuple[_Method, object]:
    """Return a method, and its route's body for an argument that may be any JSON."""
    try:
        method = _METHODS[name]
        return method, method.to_body(argument or {})
    except (KeyError, TypeError, AttributeError, ValueError):
        raise Invalid(
            "QLAPI has no {method}, or it does not take such an argument", method=name
        ) from None
