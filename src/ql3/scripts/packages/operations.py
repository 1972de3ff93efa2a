"""Listing, adding and removing packages. Each change is a revision of the manager's Task, and starts a Run of it."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Annotated, Literal

from msgspec import Meta

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Invalid, NotFound
from ql3.model.fields import Record
from ql3.model.packages import MANAGERS, MIRRORS, Manager, name_of
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import runs
from ql3.operations.tasks import changes, tasks
from ql3.operations.variables import variables
from ql3.scripts import files
from ql3.scripts.packages import installing, package_list
from ql3.store import definitions
from ql3.store import runs as stored_runs

MAX_PACKAGES = 250


class Package(Record):
    package_id: int
    manager: Manager
    requirement: str
    state: Literal["installed", "failed", "installing", "waiting"]
    run_id: int | None
    """The manager's newest install."""


class ChangePackages(WriteRequest, kw_only=True):
    manager: Manager
    packages: Annotated[str, Meta(max_length=16_384)]
    """Separated by white space, each with a version or without."""


class SetMirror(WriteRequest, kw_only=True):
    manager: Manager
    url: str
    """Empty for the manager's own registry."""


class Installing(WriteResult, kw_only=True):
    run_id: int


def wished(call: Call, manager: Manager) -> dict[int, str] | None:
    """None while the manager has no Task."""
    for current in definitions.tasks(call.db, [call.key(package_list.PREFIX + manager)]).values():
        if not current.head.archived:
            return package_list.read(
                TaskOptions.of_task(current.stored.read(), call.schemas).env or {}
            )
    return None


def revise(call: Call, changed: Mapping[Manager, Mapping[int, str | None]]) -> list[int]:
    """Set or remove requirements by their ids, and start the installs. Returns their Runs."""
    plan = Plan()
    for manager, requirements in changed.items():
        task_id, old = package_list.PREFIX + manager, wished(call, manager)
        if sum(map(bool, {**(old or {}), **requirements}.values())) > MAX_PACKAGES:
            raise Invalid(f"{manager} takes at most {MAX_PACKAGES} packages; remove some")
        if old is None:
            plan.include(
                call.prepared(
                    tasks.add, task_id=task_id, options=package_list.new_task(manager, requirements)
                )
            )
        else:
            options = TaskOptions(env=package_list.environment(requirements))
            plan.include(call.prepared(tasks.edit, task_id=task_id, options=options, repin=True))
    changes.commit(call, plan)
    return [
        call.nested(runs.start, task_id=package_list.PREFIX + manager).run.run_id
        for manager in changed
    ]


def numbered(call: Call, wanted: Mapping[Manager, list[str]]) -> dict[Manager, dict[int, str]]:
    """A package that is listed already keeps its id, whatever its version."""
    call.db.lock(f"packages {call.project_id}")
    old = {manager: wished(call, manager) or {} for manager in MANAGERS}
    fresh, result = (
        count(max((number for each in old.values() for number in each), default=0) + 1),
        {},
    )
    for manager, requirements in wanted.items():
        ids = {name_of(manager, each): number for number, each in old[manager].items()}
        named = {name_of(manager, each): each for each in requirements}
        result[manager] = {ids.get(name) or next(fresh): each for name, each in named.items()}
    return result


def _requirements(request: ChangePackages) -> list[str]:
    return [word for word in re.split(r"[\s，]+|,(?![<>=!~])", request.packages) if word]


@operation("package.list", "task.update")
def list_packages(call: Call, request: Request) -> list[Package]:
    """The packages that are listed, and whether each is installed."""
    found = []
    for manager in MANAGERS:
        key = call.key(package_list.PREFIX + manager)
        run = next(iter(stored_runs.latest(call.db, [key], 1)[key]), None)
        tried = installing.installed(files.root_of(call), manager).requirements
        for number, requirement in (wished(call, manager) or {}).items():
            found.append(
                package := Package(
                    number, manager, requirement, "waiting", run.run_id if run else None
                )
            )
            if tried.get(requirement):
                package.state = "installed"
            elif run and run.state == "running":
                package.state = "installing"
            elif run and run.finished_at_ms is not None and run.state != "succeeded":
                package.state = "failed"
    return found


@operation("package.add", "task.update", Assurance.DELEGATED)
def add(call: Call, request: ChangePackages) -> Installing:
    """List packages and start their install. With none, it tries again whatever is not installed."""
    return Installing(
        run_id=revise(call, numbered(call, {request.manager: _requirements(request)}))[0]
    )


@operation("package.remove", "task.update", Assurance.DELEGATED)
def remove(call: Call, request: ChangePackages) -> Installing:
    """Take packages off the list, and start the Run that uninstalls them."""
    manager = request.manager
    listed, gone = (
        wished(call, manager) or {},
        numbered(call, {manager: _requirements(request)})[manager],
    )
    if unknown := [each for number, each in gone.items() if number not in listed]:
        raise NotFound(f"{unknown[0]} is not among the {manager} packages; see `ql3 deps list`")
    return Installing(run_id=revise(call, {manager: dict.fromkeys(gone)})[0])


@operation("package.mirror", "secret.manage", Assurance.DELEGATED)
def set_mirror(call: Call, request: SetMirror) -> WriteResult:
    """Choose a manager's registry. It is kept as a Variable, since its URL may hold a password."""
    name, url = MIRRORS[request.manager], request.url.strip()
    if url and not re.fullmatch(r"https?://\S+", url):
        raise Invalid("a mirror must read like https://mirror.example.org/simple")
    call.event.target = name
    try:
        call.nested(variables.set_variables, values={name: url}) if url else call.nested(
            variables.delete, name=name
        )
    except NotFound:
        return WriteResult(status="unchanged")
    return WriteResult()
