"""`QLAPI`: the Open API's routes under other names, with the shorter rows of 2.x's gRPC service."""

from collections.abc import Callable
from typing import Any

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid, Ql3Error
from ql3.operations.operation import Call
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.qinglong.v2.open_api import batches, crons, envs, system
from ql3.qinglong.v2.open_api.route import Route, refusal
from ql3.scripts.subscriptions import members

Argument = dict[str, Any]

_ENV = ("id", "name", "value", "remarks", "status", "position")
_CRON = (
    *(
        "id",
        "name",
        "command",
        "schedule",
        "labels",
        "extra_schedules",
        "sub_id",
        "task_before",
        "task_after",
    ),
    *("status", "isDisabled", "log_path", "pid", "last_running_time", "last_execution_time"),
)
_AS_TEXT = ("position", "last_running_time", "last_execution_time")


def _only(*names: str) -> Callable[[Argument], Argument]:
    """Scripts hand a row back as they got it, with fields that cannot be set."""
    return lambda row: {name: row[name] for name in names if row.get(name) is not None}


_new_env, _env = _only("name", "value", "remarks"), _only("id", "name", "value", "remarks")
_new_cron, _cron = _only(*_CRON[1:9]), _only(*_CRON[:9])


def _ids(argument: Argument) -> object:
    return argument["ids"]


def _amend_env(call: Call, given: Argument) -> object:
    """Unlike the Open API, QLAPI takes only the fields that change."""
    call.db.lock("secrets")
    return envs.update.handle(call, _only("name", "value")(envs.show.handle(call, given)) | given)


def _amend_cron(call: Call, given: Argument) -> object:
    batches.take_turn(call)
    return crons.update.handle(
        call, _only("command", "schedule")(crons.show.handle(call, given)) | given
    )


_METHODS: dict[str, tuple[Route, Callable[[Argument], object]]] = {
    "getEnvs": (envs.search, _only("searchValue")),
    "getEnvById": (envs.show, _only("id")),
    "createEnv": (envs.create, lambda argument: [_new_env(each) for each in argument["envs"]]),
    "updateEnv": (
        Route("PUT", "/envs", _amend_env, "secret.manage"),
        lambda argument: _env(argument["env"]),
    ),
    "deleteEnvs": (envs.delete, _ids),
    "enableEnvs": (envs.enable, _ids),
    "disableEnvs": (envs.disable, _ids),
    "updateEnvNames": (envs.rename, _only("ids", "name")),
    "moveEnv": (envs.move, _only("id", "fromIndex", "toIndex")),
    "systemNotify": (system.notify, _only("title", "content")),
    "getCrons": (crons.search, _only("searchValue")),
    "getCronById": (crons.show, _only("id")),
    "getCronDetail": (crons.by_log, _only("log_path")),
    "createCron": (crons.create, _new_cron),
    "updateCron": (Route("PUT", "/crons", _amend_cron, "task.update"), _cron),
    "deleteCrons": (crons.delete, _ids),
    "enableCrons": (crons.enable, _ids),
    "disableCrons": (crons.disable, _ids),
    "runCrons": (crons.run, _ids),
    "pulled": (Route("PUT", "/pull", members.sync_tasks, "task.create", Assurance.DELEGATED), dict),
}


def answer(
    service: Service, job: AuthenticatedCaller, project_id: str, name: str, argument: Any
) -> dict[str, Any]:
    try:
        try:
            route, shape = _METHODS[name]
            body = shape(argument or {})
        except (KeyError, TypeError, AttributeError, ValueError):
            raise Invalid(f"QLAPI has no {name}, or it does not take such an argument") from None
        reply = route.call(service, job, project_id, body)
    except Ql3Error as error:
        return {"code": refusal(error)[1].get("code", 400), "message": str(error)}
    data = reply["data"]["data"] if name == "getCrons" else reply.get("data")
    if data is not None and name != "pulled":
        fields = _ENV if "Env" in name else _CRON
        reply["data"] = (
            [_short(row, fields) for row in data]
            if isinstance(data, list)
            else _short(data, fields)
        )
    return reply


def _short(row: dict[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    row = {**row, "extra_schedules": row.get("extra_schedules") or []}
    return {
        name: str(row[name]) if name in _AS_TEXT else row[name]
        for name in fields
        if row[name] is not None
    }
