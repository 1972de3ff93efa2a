"""Lists, adds and removes packages.

Each change is a revision of the manager's Task, and starts a Run of it.
"""

import os
import re
from collections.abc import Mapping
from itertools import count
from typing import Annotated, Literal

from msgspec import Meta

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Damaged, Invalid, NotFound, Unsupported
from ql3.model.fields import Record
from ql3.model.packages import MANAGERS, Manager, name_of
from ql3.model.runs.run import Run
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import runs
from ql3.operations.tasks import changes, script_access, tasks
from ql3.scripts.packages import package_list, records
from ql3.store import purposes
from ql3.store import runs as stored_runs

MAX_PACKAGES = 250

PackageState = Literal[
    "installed", "broken", "unchecked", "failed", "installing", "waiting", "damaged", "unsupported"
]

_SEPARATOR = re.compile(
    r"""
    [\s，]+
    | ,(?![<>=!~])  # A comma, except between two versions as in `httpx>=0.27,<1`.
    """,
    re.VERBOSE,
)


class Package(Record):
    """A listed package, and whether it is installed."""

    package_id: int
    manager: Manager
    requirement: str
    state: PackageState
    run_id: int | None
    """The manager's newest install."""


class ChangePackages(WriteRequest, kw_only=True):
    """A request to add or remove packages of one manager."""

    manager: Manager
    packages: Annotated[str, Meta(max_length=16_384)]
    """Separated by white space, each with a version or without."""


class Installing(WriteResult, kw_only=True):
    """The Run that carries out a change of packages."""

    run_id: int


@operation("package.list", "task.update")
def list_packages(call: Call, request: Request) -> list[Package]:
    """List the packages, and whether each is installed.

    A manager whose list is damaged or unsupported has one entry, which names the list's Task.
    """
    packages = []
    for manager in MANAGERS:
        try:
            packages += _packages_of(call, manager)
        except Damaged:
            packages.append(_unreadable_list(call, manager, "damaged"))
        except Unsupported:
            packages.append(_unreadable_list(call, manager, "unsupported"))
    return packages


@operation("package.add", "task.update", Assurance.DELEGATED)
def add(call: Call, request: ChangePackages) -> Installing:
    """Put packages on the list and install them. Any install also repairs and retries the rest."""
    requirements = assign_ids(call, {request.manager: split(request.packages)})
    (run_id,) = revise(call, requirements)
    return Installing(run_id=run_id)


@operation("package.remove", "task.update", Assurance.DELEGATED)
def remove(call: Call, request: ChangePackages) -> Installing:
    """Take packages off the list, and start the Run that uninstalls them."""
    manager = request.manager
    listed = _listed(call, manager) or {}
    unwanted = assign_ids(call, {manager: split(request.packages)})[manager]
    for package_id, requirement in unwanted.items():
        if package_id not in listed:
            raise NotFound(
                "{requirement} is not among the {manager} packages; see `ql3 deps list`",
                requirement=requirement,
                manager=manager,
            )
    (run_id,) = revise(call, {manager: dict.fromkeys(unwanted, None)})
    return Installing(run_id=run_id)


def assign_ids(call: Call, wanted: Mapping[Manager, list[str]]) -> dict[Manager, dict[int, str]]:
    """Lock the lists, and return each manager's wanted requirements by their ids.

    A package that is listed already keeps its id, whatever its version. The managers share one
    series of ids.
    """
    call.db.lock(f"packages {call.project_id}")
    listed = {manager: _listed(call, manager) or {} for manager in MANAGERS}
    highest_id = max(max(requirements, default=0) for requirements in listed.values())
    unused_ids = count(highest_id + 1)
    result: dict[Manager, dict[int, str]] = {}
    for manager, requirements in wanted.items():
        ids = {
            name_of(manager, requirement): package_id
            for package_id, requirement in listed[manager].items()
        }
        # Of two requirements for one package, the last wins.
        by_name = {name_of(manager, requirement): requirement for requirement in requirements}
        result[manager] = {}
        for name, requirement in by_name.items():
            package_id = ids.get(name) or next(unused_ids)
            result[manager][package_id] = requirement
    return result


def revise(call: Call, changed: Mapping[Manager, Mapping[int, str | None]]) -> list[int]:
    """Set requirements by their ids, or remove those that are None, and start the installs.

    Return the id of each manager's Run.
    """
    plan = Plan()
    for manager, requirements in changed.items():
        _plan_revision(call, plan, manager, requirements)
    superseded = changes.commit(call, plan).runs
    # An install that was still waiting has been taken over, and will install the new list.
    takeovers = {run.task_id: run.taken_over_by for run in superseded}
    task_ids = [installer_id(call, manager) for manager in changed]
    return [
        takeovers.get(task_id) or call.nested(runs.start, task_id=task_id).run.run_id
        for task_id in task_ids
    ]


def installer_id(call: Call, manager: Manager) -> str:
    """Return the id of the Task that installs a manager's packages, or the id that it will get."""
    return purposes.task_id_for(call.db, call.project_id, "packages", manager)


def split(packages: str) -> list[str]:
    """Return the requirements in a text that lists them."""
    return [word for word in _SEPARATOR.split(packages) if word]


def _plan_revision(
    call: Call, plan: Plan, manager: Manager, changed: Mapping[int, str | None]
) -> None:
    """Add the creation or the edit of a manager's Task to a Plan."""
    listed = _listed(call, manager)
    merged = {**(listed or {}), **changed}
    remaining = {package_id: text for package_id, text in merged.items() if text}
    if len(remaining) > MAX_PACKAGES:
        raise Invalid(
            "{manager} takes at most {limit} packages; remove some",
            manager=manager,
            limit=MAX_PACKAGES,
        )
    task_id = installer_id(call, manager)
    if listed is None:
        options = package_list.new_task(manager, remaining)
        plan.include(call.prepared(tasks.add, task_id=task_id, options=options))
    else:
        options = TaskOptions(
            packages=package_list.of(manager, remaining),
            env=dict.fromkeys(package_list.left_over_keys(listed)),
        )
        plan.include(call.prepared(tasks.edit, task_id=task_id, options=options, repin=True))


def _listed(call: Call, manager: Manager) -> dict[int, str] | None:
    """Return a manager's requirements by their ids, or None while it has no Task."""
    task = purposes.find(call.db, call.project_id, "packages", manager)
    if task is None or task.head.archived:
        return None
    packages = call.schemas.commands.read(task.stored.read().spec).packages
    return {item.id: item.requirement for item in packages.items} if packages else {}


def _packages_of(call: Call, manager: Manager) -> list[Package]:
    key = call.key(installer_id(call, manager))
    latest_runs = stored_runs.latest(call.db, [key], 1)[key]
    run = latest_runs[0] if latest_runs else None
    listed = _listed(call, manager) or {}
    root = script_access.root_of(call)
    record = records.read(root, manager)
    folder = records.folder_of(root, manager)
    whole = records.whole_requirements(folder, record)

    def state_of(requirement: str) -> PackageState:
        if requirement in whole:
            return "installed"
        return _other_state(requirement, record, run, has_folder=os.path.isdir(folder))

    return [
        Package(
            package_id=package_id,
            manager=manager,
            requirement=requirement,
            state=state_of(requirement),
            run_id=run.run_id if run else None,
        )
        for package_id, requirement in listed.items()
    ]


def _unreadable_list(call: Call, manager: Manager, state: PackageState) -> Package:
    """Return the entry that stands for a manager's whole list. No package has its id."""
    task_id = installer_id(call, manager)
    return Package(package_id=0, manager=manager, requirement=task_id, state=state, run_id=None)


def _other_state(
    requirement: str, record: records.Installed, run: Run | None, *, has_folder: bool
) -> PackageState:
    """Return the state of a package that is not whole, given its manager's newest Run."""
    if run and run.finished_at_ms is None:
        return "installing" if run.state == "running" else "waiting"
    if run and run.exit_code is not None and not has_folder:
        return "broken"  # Any install that ran made the folder. A restore leaves it behind.
    if requirement in record.needs:
        return "broken"
    if requirement in record.requirements:
        # Release 0.1.0 recorded a success, and no files to compare.
        return "unchecked" if record.requirements[requirement] else "failed"
    if run is None:
        return "waiting"
    # After a success, the record has been lost.
    return "broken" if run.state == "succeeded" else "failed"
