"""`ql3-task` and `ql3-trigger`: QingLong 3's command files, results, error codes and exit codes."""

import gc
import os
import sys
from contextlib import closing
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from ql3.deployment import private
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model import errors
from ql3.model.errors import Invalid, Ql3Error, Unsafe, error_context
from ql3.model.fields import END, Record, check_id, check_size, check_slug, convert, whole_numbers
from ql3.model.json_text import to_json
from ql3.model.schedules.schedule_kinds import CRON, SCHEDULES
from ql3.model.specs import TRIGGER_BUDGET, Registry
from ql3.model.tasks.definitions import Schemas
from ql3.operations.operation import Operation, PageRequest, Request
from ql3.operations.service import AuditIds, Service
from ql3.qinglong.v3 import definition_operations
from ql3.store.connect import connect

_UUID4 = rf"^[0-9a-f]{{8}}-[0-9a-f]{{4}}-4[0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-[0-9a-f]{{12}}{END}"
_FILE = "the command file"


class Tool(NamedTuple):
    noun: str
    domain: str
    """What QingLong 3 calls it in error codes."""
    operations: tuple[Operation[Any, Any], ...]
    schemas: Schemas = Schemas()


class Options(Record):
    deployment_root: str
    database_path: str
    owner_pepper_keyring_directory: str
    credential_file_path: str
    profile: Literal["edge", "standalone"]
    busy_timeout_ms: Annotated[int, Meta(ge=100, le=30_000)] = 5000


class CommandFile(Record):
    schema_version: Literal[1]
    operation: str
    options: Options
    request: dict[str, Any]


class Ids(msgspec.Struct, rename="camel"):
    project_id: str
    request_id: Annotated[str, Meta(pattern=rf"^[A-Za-z0-9][A-Za-z0-9._:-]{{0,127}}{END}")]
    failure_audit_event_id: Annotated[str, Meta(pattern=_UUID4)]


def task_tool() -> None:
    sys.exit(
        _main(
            Tool(
                "task",
                "TASK_DEFINITION",
                (
                    definition_operations.put_task,
                    definition_operations.inspect_task,
                    definition_operations.list_tasks,
                ),
            )
        )
    )


def trigger_tool() -> None:
    cron_only = Schemas(
        schedules=Registry("TRIGGER", TRIGGER_BUDGET, [SCHEDULES.descriptors[CRON]])
    )
    operations = (
        definition_operations.put_trigger,
        definition_operations.inspect_trigger,
        definition_operations.list_triggers,
    )
    sys.exit(_main(Tool("trigger", "TRIGGER", operations, cron_only)))


def _main(tool: Tool) -> int:
    gc.freeze()  # Modules are no garbage, and the exit would scan them all.
    usage = f"Usage: ql3-{tool.noun} run --command-file /absolute/private-command.json"
    match sys.argv[1:]:
        case ["--help" | "-h"]:
            print(usage)
            return 0
        case ["run", "--command-file", path]:
            try:
                sys.stdout.buffer.write(to_json(_run(tool, path)) + b"\n")
                return 0
            except (Ql3Error, OSError) as error:
                message = error.strerror if isinstance(error, OSError) else str(error)
                failure, status = (
                    {"code": _code(tool, error), "name": type(error).__name__, "message": message},
                    1,
                )
        case _:
            failure, status = (
                {"code": f"LOCAL_{tool.domain}_CLI_USAGE_INVALID", "message": usage},
                64,
            )
    sys.stderr.buffer.write(to_json(failure) + b"\n")
    return status


def _run(tool: Tool, path: str) -> dict[str, object]:
    try:
        options, operation, request, trace = _read(tool, path)
    except (Invalid, Unsafe) as error:
        raise Invalid(str(error), f"LOCAL_{tool.domain}_COMMAND_CONFIGURATION_INVALID") from None
    deployment = Deployment(
        Settings(root=options.deployment_root, credential_file=options.credential_file_path)
    )
    deployment.database, deployment.keyrings["pepper"] = (
        options.database_path,
        options.owner_pepper_keyring_directory,
    )
    if not deployment.exists():
        raise errors.NotFound(
            "databasePath does not exist; `ql3 init --json` makes one. A cluster takes no command files",
            "ENOENT",
        )
    if os.path.islink(deployment.database) or not os.path.isfile(deployment.database):
        raise Invalid("databasePath must be a plain file", "LOCAL_SQLITE_CONFIGURATION_INVALID")
    try:
        db = connect(deployment, options.busy_timeout_ms)
    except errors.Unavailable as error:
        raise (
            error
            if isinstance(error, errors.Busy)
            else Invalid(str(error), "LOCAL_SQLITE_NOT_READY")
        ) from None
    with closing(db):
        result = Service(db, deployment, tool.schemas).call(None, operation, request, trace)
    answer: dict[str, object] = {"schemaVersion": 1, "operation": operation.name}
    own_id = f"{tool.noun}Id"
    if isinstance(request, definition_operations.Put):
        return answer | dict(msgspec.to_builtins(result))
    if isinstance(request, PageRequest):
        cursor = result.next and {own_id: result.next}
        return answer | {
            "projectId": request.project_id,
            f"{tool.noun}s": result.items,
            "nextCursor": cursor,
        }
    return answer | (
        {"found": True, tool.noun: result}
        if result
        else {"found": False, **msgspec.to_builtins(request)}
    )


def _read(tool: Tool, path: str) -> tuple[Options, Operation[Any, Any], Request, AuditIds]:
    """All that can be checked without opening the database."""
    _check_path(_FILE, path)
    try:
        document = whole_numbers(
            msgspec.json.decode(private.read(path, _FILE, 16_384).decode("utf-8-sig"))
        )
    except UnicodeDecodeError:
        raise Invalid(f"{_FILE} is not UTF-8; save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"{_FILE} is not standard JSON: {error}") from None
    command = convert(document, CommandFile)
    options = _checked(command.options)
    # Resolving the folders too keeps a link inside the deployment from leading out of it.
    if not os.path.realpath(path).startswith(os.path.realpath(options.deployment_root) + "/"):
        raise Invalid(f"{_FILE} must lie inside deploymentRoot; move it there")
    operation = next((each for each in tool.operations if each.name == command.operation), None)
    if not operation:
        raise Invalid(
            f"operation must be one of {', '.join(each.name for each in tool.operations)}"
        )
    with error_context("request"):
        return options, operation, *_request(tool, operation, command.request)


def _request(
    tool: Tool, operation: Operation[Any, Any], fields: dict[str, Any]
) -> tuple[Request, AuditIds]:
    ids, is_put = convert(fields, Ids), operation is tool.operations[0]
    check_slug("projectId", ids.project_id)
    event_key, own_id = "mutationId" if is_put else "auditEventId", f"{tool.noun}Id"
    with error_context(event_key):
        event_id: str = convert(fields.get(event_key), Annotated[str, Meta(pattern=_UUID4)])  # type: ignore[arg-type]
    if event_id == ids.failure_audit_event_id:
        raise Invalid(f"{event_key} and failureAuditEventId must differ")
    for key in ("requestId", "failureAuditEventId", *["auditEventId"] * (not is_put)):
        del fields[key]
    if operation.request_type is PageRequest:
        cursor = fields.get("after", {own_id: None})
        if "limit" not in fields or not isinstance(cursor, dict) or list(cursor) != [own_id]:
            raise Invalid(f'a list needs limit, and takes after only as {{"{own_id}": …}}')
        if "after" in fields:
            fields["after"] = cursor[own_id]
    request = convert(fields, operation.request_type)
    if isinstance(request, definition_operations.PutTask | definition_operations.PutTrigger):
        request.definition().check()
    for key in fields.keys() & {own_id, "after"}:
        check_id(key, fields[key])
    return request, AuditIds(ids.request_id, event_id, ids.failure_audit_event_id)


def _check_path(field: str, path: str) -> None:
    check_size(field, path, 4096)
    if not path.startswith("/") or {"", ".", ".."} & set(path[1:].split("/")):
        raise Invalid(f"{field} must be an absolute path without . or .. or //")


def _checked(options: Options) -> Options:
    for name, key in list(
        zip(Options.__struct_fields__, Options.__struct_encode_fields__, strict=True)
    )[:4]:
        setattr(options, name, path := getattr(options, name).removesuffix("/"))
        _check_path(f"options.{key}", path)
        if name != "deployment_root" and not path.startswith(options.deployment_root + "/"):
            raise Invalid(f"options.{key} must lie inside deploymentRoot")
    return options


def _code(tool: Tool, error: Exception) -> str:
    domain, code = tool.domain, getattr(error, "code", f"LOCAL_{tool.domain}_CLI_FAILED")
    codes = {
        Unsafe.code: "AUTHENTICATED_LOCAL_COMMAND_CONFIGURATION_INVALID",
        errors.Unauthenticated.code: "AUTHENTICATED_LOCAL_COMMAND_AUTHENTICATION_FAILED",
        "KEY_UNAVAILABLE": "LOCAL_OWNER_PEPPER_UNAVAILABLE",
        "TIME_AHEAD": f"LOCAL_{domain}_ADMINISTRATION_CONFIGURATION_INVALID",
        "STRONG_AUTHENTICATION_REQUIRED": f"LOCAL_{domain}_ADMINISTRATION_AUTHENTICATION_REQUIRED",
        errors.Forbidden.code: f"LOCAL_{domain}_ADMINISTRATION_FORBIDDEN",
        errors.AccessChanged.code: f"{domain}_ADMINISTRATION_AUTHORIZATION_FENCE_CONFLICT",
        errors.MutationConflict.code: f"{domain}_ADMINISTRATION_MUTATION_CONFLICT",
        errors.Conflict.code: f"{domain}_CONFLICT",
        Invalid.code: f"LOCAL_{domain}_COMMAND_CONFIGURATION_INVALID",
        "AUDIT_UNAVAILABLE": "SECURITY_AUDIT_UNAVAILABLE",
        **dict.fromkeys(
            (errors.Unavailable.code, errors.Busy.code, errors.Damaged.code),
            f"{domain}_UNAVAILABLE",
        ),
    }
    return codes.get(code, code)
