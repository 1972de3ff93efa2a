"""`ql3-task` and `ql3-trigger`: QingLong 3's command files, results, and error and exit codes."""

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
from ql3.model.messages import Message
from ql3.model.schedules.kinds.cron import CRON
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.specs import TRIGGER_BUDGET, Registry
from ql3.model.tasks.definitions import Schemas
from ql3.operations.operation import Operation, PageRequest, Request, WriteRequest
from ql3.operations.service import AuditIds, Service
from ql3.qinglong.v3 import definition_reads
from ql3.store.connect import connect
from ql3.store.database import Database

_UUID4 = rf"^[0-9a-f]{{8}}-[0-9a-f]{{4}}-4[0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-[0-9a-f]{{12}}{END}"
_REQUEST_ID = rf"^[A-Za-z0-9][A-Za-z0-9._:-]{{0,127}}{END}"
_Uuid4: Any = Annotated[str, Meta(pattern=_UUID4)]

_FILE = Message("the command file")
_MAX_FILE_BYTES = 16_384
_MAX_PATH_BYTES = 4096

_EXIT_FAILURE = 1
_EXIT_USAGE = 64


class Tool(NamedTuple):
    """One of the two programs, with the operations and schemas that it takes."""

    noun: str
    domain: str
    """What QingLong 3 calls it in error codes."""
    reads: tuple[Operation[Any, Any], ...]
    schemas: Schemas = Schemas()

    @property
    def id_key(self) -> str:
        """The JSON key of a definition's id."""
        return f"{self.noun}Id"

    def operation(self, name: str) -> Operation[Any, Any]:
        """Return its put or one of its reads."""
        put_name = f"{self.noun}.put"
        if name == put_name:
            # Writing a definition takes twice the modules that reading one does.
            from ql3.qinglong.v3.definition_operations import put_task, put_trigger

            return put_task if name == put_task.name else put_trigger
        reads = {read.name: read for read in self.reads}
        if name not in reads:
            raise Invalid("operation must be one of {names}", names=", ".join([put_name, *reads]))
        return reads[name]


class Options(Record):
    """Where a command file finds its deployment."""

    deployment_root: str
    database_path: str
    owner_pepper_keyring_directory: str
    credential_file_path: str
    profile: Literal["edge", "standalone"]
    busy_timeout_ms: Annotated[int, Meta(ge=100, le=30_000)] = 5000


class CommandFile(Record):
    """The document in a command file."""

    schema_version: Literal[1]
    operation: str
    options: Options
    request: dict[str, Any]


class Ids(msgspec.Struct, rename="camel"):
    """The ids that every request carries."""

    project_id: str
    request_id: Annotated[str, Meta(pattern=_REQUEST_ID)]
    failure_audit_event_id: Annotated[str, Meta(pattern=_UUID4)]


class CheckedCommand(NamedTuple):
    """A command file that has passed every check that needs no database."""

    options: Options
    operation: Operation[Any, Any]
    request: Request
    audit_ids: AuditIds


TASK_TOOL = Tool(
    noun="task",
    domain="TASK_DEFINITION",
    reads=(definition_reads.inspect_task, definition_reads.list_tasks),
)
TRIGGER_TOOL = Tool(
    noun="trigger",
    domain="TRIGGER",
    reads=(definition_reads.inspect_trigger, definition_reads.list_triggers),
    # Like QingLong 3, it knows no schedule but cron.
    schemas=Schemas(schedules=Registry("TRIGGER", TRIGGER_BUDGET, [SCHEDULES.descriptors[CRON]])),
)


def main(tool: Tool) -> int:
    """Act on the command line, and return the exit code."""
    usage = f"Usage: ql3-{tool.noun} run --command-file /absolute/private-command.json"
    match sys.argv[1:]:
        case ["--help" | "-h"]:
            print(usage)
            return 0
        case ["run", "--command-file", path]:
            try:
                sys.stdout.buffer.write(to_json(_run(tool, path)) + b"\n")
            except (Ql3Error, OSError) as error:
                sys.stderr.buffer.write(to_json(_failure(tool, error)) + b"\n")
                return _EXIT_FAILURE
            return 0
        case _:
            failure = {"code": f"LOCAL_{tool.domain}_CLI_USAGE_INVALID", "message": usage}
            sys.stderr.buffer.write(to_json(failure) + b"\n")
            return _EXIT_USAGE


def _run(tool: Tool, path: str) -> dict[str, object]:
    """Carry out a command file, and return its answer."""
    try:
        command = _read(tool, path)
    except (Invalid, Unsafe) as error:
        code = f"LOCAL_{tool.domain}_COMMAND_CONFIGURATION_INVALID"
        raise Invalid(error.message, code=code) from None

    deployment = _deployment(command.options)
    with closing(_connect(deployment, command.options.busy_timeout_ms)) as db:
        service = Service(db, deployment, tool.schemas)
        result = service.call(None, command.operation, command.request, command.audit_ids)
    header = {"schemaVersion": 1, "operation": command.operation.name}
    return header | _answer(tool, command.request, result)


def _deployment(options: Options) -> Deployment:
    """Return the deployment that a command file names, which must exist."""
    settings = Settings(root=options.deployment_root, credential_file=options.credential_file_path)
    deployment = Deployment(settings)
    deployment.database = options.database_path
    deployment.keyrings["pepper"] = options.owner_pepper_keyring_directory
    if not deployment.exists():
        raise errors.NotFound(
            "databasePath does not exist; `ql3 init --json` makes one."
            " A cluster takes no command files",
            code="ENOENT",
        )
    if os.path.islink(deployment.database) or not os.path.isfile(deployment.database):
        raise Invalid(
            "databasePath must be a plain file", code="LOCAL_SQLITE_CONFIGURATION_INVALID"
        )
    return deployment


def _connect(deployment: Deployment, busy_timeout_ms: int) -> Database:
    try:
        return connect(deployment, busy_timeout_ms)
    except errors.Busy:
        raise
    except errors.Unavailable as error:
        raise Invalid(error.message, code="LOCAL_SQLITE_NOT_READY") from None


def _answer(tool: Tool, request: Request, result: Any) -> dict[str, object]:
    """Return the result of a put, a list or an inspection in QingLong 3's shape."""
    if isinstance(request, WriteRequest):
        return dict(msgspec.to_builtins(result))
    if isinstance(request, PageRequest):
        return {
            "projectId": request.project_id,
            f"{tool.noun}s": result.items,
            "nextCursor": {tool.id_key: result.next} if result.next else None,
        }
    if result is None:
        return {"found": False, **msgspec.to_builtins(request)}
    return {"found": True, tool.noun: result}


def _read(tool: Tool, path: str) -> CheckedCommand:
    """Read a command file, and check all that can be checked without opening the database."""
    _check_path(_FILE, path)
    command = convert(_read_json(path), CommandFile)
    options = _checked_options(command.options)
    # Resolving the folders too keeps a link inside the deployment from leading out of it.
    if not os.path.realpath(path).startswith(os.path.realpath(options.deployment_root) + "/"):
        raise Invalid("the command file must lie inside deploymentRoot; move it there")

    operation = tool.operation(command.operation)
    with error_context("request"):
        audit_ids = _take_audit_ids(command.request, is_put=operation.is_write)
        request = _request(tool, operation, command.request)
    return CheckedCommand(
        options=options, operation=operation, request=request, audit_ids=audit_ids
    )


def _read_json(path: str) -> object:
    content = private.read(path, _FILE, _MAX_FILE_BYTES)
    try:
        return whole_numbers(msgspec.json.decode(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise Invalid("the command file is not UTF-8; save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid("the command file is not standard JSON: {cause}", cause=str(error)) from None


def _take_audit_ids(fields: dict[str, Any], *, is_put: bool) -> AuditIds:
    """Check a request's ids, and take out of it those that only the audit log needs."""
    ids = convert(fields, Ids)
    check_slug("projectId", ids.project_id)
    event_key = "mutationId" if is_put else "auditEventId"
    with error_context(event_key):
        event_id: str = convert(fields.get(event_key), _Uuid4)
    if event_id == ids.failure_audit_event_id:
        raise Invalid("{field} and failureAuditEventId must differ", field=event_key)

    del fields["requestId"]
    del fields["failureAuditEventId"]
    if not is_put:
        del fields["auditEventId"]
    return AuditIds(ids.request_id, event_id, ids.failure_audit_event_id)


def _request(tool: Tool, operation: Operation[Any, Any], fields: dict[str, Any]) -> Any:
    """Return the operation's request, checked as far as no schema is needed."""
    if operation.request_type is PageRequest:
        _unwrap_cursor(tool, fields)
    request = convert(fields, operation.request_type)
    if operation.is_write:
        request.definition().check()
    for key in (tool.id_key, "after"):
        if key in fields:
            check_id(key, fields[key])
    return request


def _unwrap_cursor(tool: Tool, fields: dict[str, Any]) -> None:
    """Check a list's paging, and replace QingLong 3's cursor by the id that it holds."""
    cursor = fields.get("after")
    well_formed = isinstance(cursor, dict) and list(cursor) == [tool.id_key]
    if "limit" not in fields or ("after" in fields and not well_formed):
        raise Invalid('a list needs limit, and takes after only as {{"{key}": …}}', key=tool.id_key)
    if cursor:
        fields["after"] = cursor[tool.id_key]


def _checked_options(options: Options) -> Options:
    """Return the options without final slashes. Every path must lie inside the deployment."""
    root = options.deployment_root.removesuffix("/")
    _check_path("options.deploymentRoot", root)

    def inside_root(field: str, path: str) -> str:
        path = path.removesuffix("/")
        _check_path(field, path)
        if not path.startswith(root + "/"):
            raise Invalid("{field} must lie inside deploymentRoot", field=field)
        return path

    return msgspec.structs.replace(
        options,
        deployment_root=root,
        database_path=inside_root("options.databasePath", options.database_path),
        owner_pepper_keyring_directory=inside_root(
            "options.ownerPepperKeyringDirectory", options.owner_pepper_keyring_directory
        ),
        credential_file_path=inside_root(
            "options.credentialFilePath", options.credential_file_path
        ),
    )


def _check_path(field: str, path: str) -> None:
    check_size(field, path, _MAX_PATH_BYTES)
    segments = path.removeprefix("/").split("/")
    if not path.startswith("/") or any(segment in ("", ".", "..") for segment in segments):
        raise Invalid("{field} must be an absolute path without . or .. or //", field=field)


def _failure(tool: Tool, error: Ql3Error | OSError) -> dict[str, str | None]:
    """Return an error as QingLong 3 reports it. That of the system loses its path."""
    message: str | None
    if isinstance(error, OSError):
        code = f"LOCAL_{tool.domain}_CLI_FAILED"
        message = error.strerror
    else:
        code = _upstream_code(tool.domain, error.code)
        message = error.message
    return {"code": code, "name": type(error).__name__, "message": message}


def _upstream_code(domain: str, code: str) -> str:
    """Return QingLong 3's name for one of ql3's error codes."""
    local = f"LOCAL_{domain}"
    codes = {
        Unsafe.code: "AUTHENTICATED_LOCAL_COMMAND_CONFIGURATION_INVALID",
        errors.Unauthenticated.code: "AUTHENTICATED_LOCAL_COMMAND_AUTHENTICATION_FAILED",
        "KEY_UNAVAILABLE": "LOCAL_OWNER_PEPPER_UNAVAILABLE",
        "TIME_AHEAD": f"{local}_ADMINISTRATION_CONFIGURATION_INVALID",
        "STRONG_AUTHENTICATION_REQUIRED": f"{local}_ADMINISTRATION_AUTHENTICATION_REQUIRED",
        errors.Forbidden.code: f"{local}_ADMINISTRATION_FORBIDDEN",
        errors.AccessChanged.code: f"{domain}_ADMINISTRATION_AUTHORIZATION_FENCE_CONFLICT",
        errors.MutationConflict.code: f"{domain}_ADMINISTRATION_MUTATION_CONFLICT",
        errors.Conflict.code: f"{domain}_CONFLICT",
        Invalid.code: f"{local}_COMMAND_CONFIGURATION_INVALID",
        "AUDIT_UNAVAILABLE": "SECURITY_AUDIT_UNAVAILABLE",
        errors.Unavailable.code: f"{domain}_UNAVAILABLE",
        errors.Busy.code: f"{domain}_UNAVAILABLE",
        errors.Damaged.code: f"{domain}_UNAVAILABLE",
    }
    return codes.get(code, code)
