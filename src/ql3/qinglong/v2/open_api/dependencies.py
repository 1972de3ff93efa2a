"""The routes under `/dependencies`: pip's and npm's. ql3 installs nothing into the system."""

from collections import defaultdict
from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Invalid, NotFound
from ql3.model.packages import Manager, name_of
from ql3.operations.operation import Call
from ql3.qinglong.v2.open_api import batches, logs
from ql3.qinglong.v2.open_api.bodies import Body, ById, Id, Ids, NonEmpty, Search
from ql3.qinglong.v2.open_api.dates import javascript_date, row_dates
from ql3.qinglong.v2.open_api.route import Route, Row, route
from ql3.scripts.packages import operations, package_list
from ql3.scripts.packages.operations import Package, installer_id
from ql3.store import definitions

_STATUS = {
    "installing": 0,
    "installed": 1,
    "unchecked": 1,
    "failed": 2,
    "broken": 2,
    "removing": 3,
    "waiting": 6,
    "damaged": 2,
    "unsupported": 2,
}
_TYPE_BY_MANAGER = {manager: number for number, manager in package_list.TYPES.items()}
_MANAGER_BY_FILTER = {"nodejs": "npm", "0": "npm", "python3": "pip", "1": "pip"}


class NewDependency(Body, kw_only=True):
    """A package to install. `type` is 2.x's number for its package manager."""

    name: NonEmpty
    type: Id
    remark: str | None = None


class DependencyEdit(NewDependency, kw_only=True):
    """A changed requirement."""

    id: Id


class Listing(Search, kw_only=True):
    """A search, which may be limited to one package manager."""

    type: str = ""


def _manager(type_number: int) -> Manager:
    if type_number not in package_list.TYPES:
        raise Invalid(
            "type must be 0 for npm or 1 for pip; "
            "install a system package on the machine or in its image"
        )
    return package_list.TYPES[type_number]


def _find_packages(call: Call, ids: list[int]) -> list[Package]:
    packages = call.nested(operations.list_packages)
    return [package for package in packages if package.package_id in ids]


def _row(call: Call, package: Package) -> Row:
    """Return a package as a row of 2.x's Dependences table, without its log."""
    head = definitions.task(call.db, call.project_id, installer_id(call, package.manager)).head
    return {
        "id": package.package_id,
        "name": package.requirement,
        "type": _TYPE_BY_MANAGER[package.manager],
        "status": _STATUS[package.state],
        "log": [],
        "remark": None,
        "timestamp": javascript_date(call, head.updated_at_ms),
        **row_dates(created_ms=head.created_at_ms, updated_ms=head.updated_at_ms),
    }


def _rows(call: Call, ids: list[int]) -> list[Row]:
    return [_row(call, package) for package in _find_packages(call, ids)]


def _row_with_log(call: Call, number: int) -> Row:
    packages = _find_packages(call, [number])
    if not packages:
        raise NotFound('Dependence {{"id":{number}}} not found', number=number)
    package = packages[0]
    return _row(call, package) | {
        "log": [logs.latest(call, installer_id(call, package.manager)).text]
    }


def _revise(call: Call, packages: list[Package], *, remove: bool) -> None:
    """Remove packages, or else install them again."""
    revisions: defaultdict[Manager, dict[int, str | None]] = defaultdict(dict)
    for package in packages:
        revisions[package.manager][package.package_id] = None if remove else package.requirement
    operations.revise(call, dict(revisions))


@route("GET /dependencies", "task.update")
def search(call: Call, query: Listing) -> list[Row]:
    """Return the packages whose requirement holds a text."""
    packages = call.nested(operations.list_packages)
    if query.type:
        manager = _MANAGER_BY_FILTER.get(query.type)
        packages = [package for package in packages if package.manager == manager]
    return [_row(call, package) for package in packages if query.text in package.requirement]


@route("GET /dependencies/{id:int}", "task.update")
def show(call: Call, query: ById) -> Row:
    """Return one package, with the log of the latest installation."""
    return _row_with_log(call, query.id)


@route("POST /dependencies", "task.update")
def create(call: Call, body: Annotated[list[NewDependency], Meta(max_length=500)]) -> list[Row]:
    """Add packages, and start installing them."""
    requirements: dict[Manager, list[str]] = {}
    for dependency in body:
        requirements.setdefault(_manager(dependency.type), []).append(dependency.name.strip())
    revisions = operations.assign_ids(call, requirements)
    operations.revise(call, revisions)
    return _rows(call, [number for by_number in revisions.values() for number in by_number])


@route("PUT /dependencies", "task.update")
def update(call: Call, body: DependencyEdit) -> Row:
    """Replace a package's requirement, and start installing it."""
    for package in _find_packages(call, [body.id]):
        if _manager(body.type) != package.manager:
            raise Invalid("a dependency keeps its type; delete it, and add another")
        name_of(package.manager, body.name)  # This refuses a malformed requirement.
        operations.revise(call, {package.manager: {body.id: body.name}})
    return _row_with_log(call, body.id)


def _delete(call: Call, ids: Ids) -> list[Row]:
    """Remove packages, and return their last rows."""
    packages = _find_packages(call, ids)
    last_rows = [_row(call, package) | {"status": _STATUS["removing"]} for package in packages]
    _revise(call, packages, remove=True)
    return last_rows


delete = Route("DELETE /dependencies", _delete, permission="task.update", name="delete")
force_delete = Route("DELETE /dependencies/force", _delete, permission="task.update", name="delete")


@route("PUT /dependencies/reinstall", "task.update")
def reinstall(call: Call, ids: Ids) -> list[Row]:
    """Start an install, which repairs or retries whatever is not whole."""
    _revise(call, _find_packages(call, ids), remove=False)
    return _rows(call, ids)


@route("PUT /dependencies/cancel", "run.stop")
def cancel(call: Call, ids: Ids) -> None:
    """Cancel the installations that these packages are part of."""
    task_ids = {installer_id(call, package.manager) for package in _find_packages(call, ids)}
    batches.stop(call, sorted(task_ids))
