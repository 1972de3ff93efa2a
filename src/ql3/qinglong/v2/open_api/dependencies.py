"""`dependencies`: pip's and npm's. ql3 installs nothing into the system."""

from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Invalid, NotFound
from ql3.model.packages import Manager, name_of
from ql3.operations.operation import Call
from ql3.qinglong.v2.open_api import batches, logs
from ql3.qinglong.v2.open_api.route import (
    Body,
    Filled,
    Id,
    Ids,
    One,
    Row,
    Search,
    route,
    times,
    timestamp,
)
from ql3.scripts.packages import operations, package_list
from ql3.scripts.packages.operations import Package
from ql3.store import definitions

_STATUS = {"installing": 0, "installed": 1, "failed": 2, "waiting": 6}


class NewDependency(Body, kw_only=True):
    name: Filled
    type: Id
    remark: str | None = None


class Edit(NewDependency, kw_only=True):
    id: Id


class Listing(Search, kw_only=True):
    type: str = ""


def _manager(number: int) -> Manager:
    if number not in package_list.TYPES:
        raise Invalid(
            "type must be 0 for npm or 1 for pip; install a system package on the machine or in its image"
        )
    return package_list.TYPES[number]


def _packages(call: Call, ids: list[int] | None = None) -> list[Package]:
    return [
        each
        for each in call.nested(operations.list_packages)
        if ids is None or each.package_id in ids
    ]


def _row(call: Call, package: Package) -> Row:
    head = definitions.task(call.db, *call.key(package_list.PREFIX + package.manager)).head
    return {
        "id": package.package_id,
        "name": package.requirement,
        "type": int(package.manager == "pip"),
        "status": _STATUS[package.state],
        "log": [],
        "remark": None,
        "timestamp": timestamp(call, head.updated_at_ms),
        **times(head.created_at_ms, head.updated_at_ms),
    }


def _grouped(packages: list[Package], keep: bool) -> dict[Manager, dict[int, str | None]]:
    found: dict[Manager, dict[int, str | None]] = {}
    for each in packages:
        found.setdefault(each.manager, {})[each.package_id] = each.requirement if keep else None
    return found


@route("GET /dependencies", "task.update")
def search(call: Call, query: Listing) -> list[Row]:
    wanted = {"": None, "nodejs": "npm", "0": "npm", "python3": "pip", "1": "pip"}.get(
        query.type, "other"
    )
    found = (
        each
        for each in _packages(call)
        if wanted in (None, each.manager) and query.text in each.requirement
    )
    return [_row(call, each) for each in found]


@route("GET /dependencies/{id:int}", "task.update")
def show(call: Call, query: One) -> Row:
    return _with_log(call, query.id)


def _with_log(call: Call, number: int) -> Row:
    for package in _packages(call, [number]):
        return _row(call, package) | {
            "log": [logs.latest(call, package_list.PREFIX + package.manager).fields["data"]]
        }
    raise NotFound(f'Dependence {{"id":{number}}} not found')


@route("POST /dependencies", "task.update")
def create(call: Call, body: Annotated[list[NewDependency], Meta(max_length=500)]) -> list[Row]:
    wanted: dict[Manager, list[str]] = {}
    for each in body:
        wanted.setdefault(_manager(each.type), []).append(each.name.strip())
    operations.revise(call, numbered := operations.numbered(call, wanted))
    return [
        _row(call, each)
        for each in _packages(call, [number for own in numbered.values() for number in own])
    ]


@route("PUT /dependencies", "task.update")
def update(call: Call, body: Edit) -> Row:
    for old in _packages(call, [body.id]):
        if _manager(body.type) != old.manager:
            raise Invalid("a dependency keeps its type; delete it, and add another")
        name_of(old.manager, body.name)
        operations.revise(call, {old.manager: {body.id: body.name}})
    return _with_log(call, body.id)


def _delete(call: Call, ids: Ids) -> list[Row]:
    gone = _packages(call, ids)
    answer = [_row(call, each) | {"status": 3} for each in gone]
    operations.revise(call, _grouped(gone, keep=False))
    return answer


delete = route("DELETE /dependencies", "task.update")(_delete)
force = route("DELETE /dependencies/force", "task.update")(_delete)


@route("PUT /dependencies/reinstall", "task.update")
def reinstall(call: Call, ids: Ids) -> list[Row]:
    operations.revise(call, _grouped(_packages(call, ids), keep=True))
    return [_row(call, each) for each in _packages(call, ids)]


@route("PUT /dependencies/cancel", "run.stop")
def cancel(call: Call, ids: Ids) -> None:
    batches.stop(
        call, sorted({package_list.PREFIX + each.manager for each in _packages(call, ids)})
    )
