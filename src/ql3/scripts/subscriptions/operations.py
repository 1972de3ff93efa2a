"""Adds, changes and removes subscriptions.

Starting, stopping and switching a subscription are operations on its Task.
"""

from contextlib import suppress
from functools import partial

from msgspec import UNSET, field
from msgspec.structs import asdict, replace

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import Record, RevisionNumber
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.members import SOURCE_PREFIX
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.model.units import MINUTE
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, changes, privileges, script_access, tasks
from ql3.operations.tasks.catalog import TaskView
from ql3.operations.variables import variables
from ql3.scripts.subscriptions import checkouts, members
from ql3.scripts.subscriptions.daily import daily_cron
from ql3.scripts.subscriptions.definition import (
    LEFT_OVER_KEYS,
    TIMEOUT,
    Subscription,
    stored_secrets,
    variable_of,
)
from ql3.scripts.subscriptions.line import PullCommand, Secrets
from ql3.scripts.zone import zone_of
from ql3.store import members as stored_members
from ql3.store import purposes


class SubscriptionWrite(WriteRequest, kw_only=True):
    """The settings that adding and editing a subscription share."""

    subscription: Subscription
    secrets: Secrets = field(default_factory=Secrets)
    timing: Timing = field(default_factory=Timing)
    """When to pull. A new subscription without a schedule is pulled daily."""


class AddSubscription(SubscriptionWrite, kw_only=True):
    """A request for a new subscription."""

    pull: bool = False
    """Also start the first pull."""


class EditSubscription(SubscriptionWrite, kw_only=True):
    """A request to replace a subscription's settings."""

    folder: str
    expected_revision: RevisionNumber | None = None


class RemoveSubscription(WriteRequest, kw_only=True):
    """A request to remove a subscription."""

    folder: str
    with_tasks: bool = False


class SubscriptionRef(Request, kw_only=True):
    """A request that names one subscription."""

    folder: str


class SubscriptionWritten(WriteResult, kw_only=True):
    """The subscription that was written, and the Run of any pull that was started."""

    folder: str
    run_id: int | None = None
    shareable: list[str] = []
    """The private Variables, if this is the first in its Project to take `*`."""
    warnings: list[str] = []
    """A sentence for each Task that a removal left alone."""


class SubscriptionView(Record):
    """A subscription and its Task, without the values of its secrets."""

    folder: str
    """Where its scripts are, and its id. It stays when the URL or the branch changes."""
    subscription: Subscription | None
    """Null if its Task was edited into something else."""
    secrets: list[str]
    """The names of the secrets that are stored."""
    tasks: int
    """How many members it has."""
    task: TaskView
    timezone: str
    """The zone that new scripts' schedules get."""
    source: str = ""
    """What its members show as their source."""


@operation("subscription.list", "task.update")
def list_subscriptions(call: Call, request: Request) -> list[SubscriptionView]:
    """List the Project's subscriptions, without their secrets."""
    return [_view(call, folder) for folder in purposes.subscriptions(call.db, call.project_id)]


@operation("subscription.show", "task.update")
def show(call: Call, request: SubscriptionRef) -> SubscriptionView:
    """Show one subscription, without its secrets."""
    return _view(call, request.folder)


@operation("subscription.add", "task.create", Assurance.DELEGATED)
def add(call: Call, request: AddSubscription) -> SubscriptionWritten:
    """Subscribe to a git repository or to one file. Its pulls act for the caller."""
    line, _ = request.subscription.line.without_secrets()
    line.check()
    folder = line.folder()
    existing = purposes.find(call.db, call.project_id, "subscription", folder)
    if existing and not existing.head.archived:
        raise Conflict(
            "the subscription {folder} exists; change it with `ql3 subscription edit`",
            folder=folder,
        )

    task_id = purposes.task_id_for(call.db, call.project_id, "subscription", folder)
    secrets = _write_secrets(call, folder, _secret_changes(request), stored=[])
    zone = request.timing.timezone or members.zone_of_scripts(call, folder, task_id)
    options = _task_options(request, folder=folder, secrets=secrets, zone=zone)
    options.timeout = TIMEOUT
    options.enabled = True
    if not options.kinds():
        # Pulling at the time of day when it was added spreads the load on the hosts.
        options.cron = [daily_cron(call.now_ms // MINUTE)]
        options.timezone = zone

    planner = changes.planner(call)
    planner.plan = call.prepared(tasks.add, task_id=task_id, options=options)
    members.limit_variables(call, planner, folder, request.subscription.variables)
    written = _commit(call, planner.plan, folder=folder, operation_name="subscription.add")
    if request.pull:
        written.run_id = call.nested(runs.start, task_id=task_id).run.run_id
    return written


@operation("subscription.edit", "task.update", Assurance.DELEGATED)
def edit(call: Call, request: EditSubscription) -> SubscriptionWritten:
    """Replace a subscription's settings, and repin. New Variables reach its Tasks too."""
    folder = request.folder
    current = _view(call, folder)
    old_line = current.subscription.line if current.subscription else None
    new_line, _ = request.subscription.line.without_secrets()
    if old_line and old_line.single_file != new_line.single_file:
        raise Invalid(
            "a repository cannot become a single file, nor the reverse; add a new subscription"
        )

    deletions = dict.fromkeys(_outdated_secrets(old=old_line, new=new_line), "")
    secret_changes = deletions | _secret_changes(request)
    if secret_changes:  # They may decide what is fetched, and yet change no Task.
        privileges.check_file(call, folder if new_line.single_file else f"{folder}/")
    secrets = _write_secrets(call, folder, secret_changes, stored=current.secrets)
    task_id = current.task.task_id
    zone = request.timing.timezone or current.timezone
    options = _task_options(request, folder=folder, secrets=secrets, zone=zone)
    options.env = dict.fromkeys(LEFT_OVER_KEYS)
    if options.cron is not UNSET or options.every is not UNSET:
        # A schedule of either kind replaces those of both.
        options.cron = options.cron or []
        options.every = options.every or []

    planner = changes.planner(call)
    planner.plan = call.prepared(
        tasks.edit,
        task_id=task_id,
        expected_revision=request.expected_revision,
        options=options,
        repin=True,
    )
    members.limit_variables(call, planner, folder, request.subscription.variables)
    return _commit(call, planner.plan, folder=folder, operation_name="subscription.edit")


@operation("subscription.remove", "task.delete", Assurance.DELEGATED)
def remove(call: Call, request: RemoveSubscription) -> SubscriptionWritten:
    """Archive a subscription and delete its secrets.

    Its files stay, and so do its Tasks and its checkout unless the request says otherwise.
    """
    plan = plan_removal(call, request.folder, with_tasks=request.with_tasks)
    written = _commit(call, plan, folder=request.folder, operation_name="subscription.remove")
    written.warnings = plan.warnings
    return written


def plan_removal(call: Call, folder: str, with_tasks: bool) -> Plan:
    """Delete a subscription's secrets, and return the Plan that archives it."""
    current = _view(call, folder)
    _write_secrets(call, folder, dict.fromkeys(current.secrets, ""), stored=current.secrets)
    planner = changes.planner(call)
    planner.plan.include(call.prepared(tasks.archive, task_id=current.task.task_id))
    if with_tasks:
        for member, task in members.list_members(call, folder):
            members.withdraw(call, planner, member, task)
        call.after_commit.append(partial(checkouts.remove, script_access.root_of(call), folder))
    return planner.plan


def _view(call: Call, folder: str) -> SubscriptionView:
    """Return a subscription that has not been removed, or raise NotFound."""
    current = purposes.find(call.db, call.project_id, "subscription", folder)
    if current is None or current.head.archived:
        raise NotFound(
            "there is no subscription {folder}; see `ql3 subscription list`", folder=folder
        )
    task = call.nested(catalog.show_task, task_id=current.head.task_id)
    options = task.options or TaskOptions()
    subscription = None
    remembered_zone = options.subscription.timezone if options.subscription else UNSET
    if options.subscription:
        with suppress(Invalid):
            subscription = Subscription.from_options(options, options.subscription)
    return SubscriptionView(
        folder=folder,
        subscription=subscription,
        secrets=stored_secrets(options),
        tasks=stored_members.count(call.db, call.project_id, folder),
        source=SOURCE_PREFIX + folder,
        task=task,
        timezone=zone_of(call, task.task_id, remembered_zone or None),
    )


def _secret_changes(request: SubscriptionWrite) -> dict[str, str]:
    """Return the secrets that a request gives. Its own fields win over any pasted in a URL."""
    _, pasted = request.subscription.line.without_secrets()
    values: dict[str, str] = {}
    for secrets in (pasted, request.secrets):
        values |= {name: value for name, value in asdict(secrets).items() if value is not None}
    return values


def _outdated_secrets(*, old: PullCommand | None, new: PullCommand) -> list[str]:
    """Return the secrets that must go, since each is only for the address it was given for."""
    outdated = []
    if old is None or old.proxy != new.proxy:
        outdated.append("proxy_login")
    if old is None or old.host() != new.host():
        outdated += ["username", "password"]
    if old is None or old.url != new.url:
        outdated.append("query")
    return outdated


def _write_secrets(
    call: Call, folder: str, values: dict[str, str], *, stored: list[str]
) -> list[str]:
    """Store each value, or delete its secret if it is empty. Return the secrets that remain."""
    new_variables = {variable_of(folder, name): value for name, value in values.items() if value}
    if new_variables:
        call.nested(variables.set_variables, values=new_variables)
    deleted = [name for name in stored if values.get(name) == ""]
    for name in deleted:
        with suppress(NotFound):
            call.nested(variables.delete, name=variable_of(folder, name))
    kept = [name for name in stored if name not in values]
    return kept + [name for name, value in values.items() if value]


def _task_options(
    request: SubscriptionWrite, *, folder: str, secrets: list[str], zone: str
) -> TaskOptions:
    """Return the options that a request gives the subscription's Task, free of any secret."""
    line, _ = request.subscription.line.without_secrets()
    subscription = replace(request.subscription, line=line)
    options = replace(subscription.options(folder, secrets, zone), **asdict(request.timing))
    if options.cron:
        options.timezone = zone
    return options


def _commit(call: Call, plan: Plan, *, folder: str, operation_name: str) -> SubscriptionWritten:
    """Commit a Plan, and have it audited as a change of the subscription."""
    result = changes.commit(call, plan)
    status = result.status
    # With exactly one change, the call's audit event is that change's own.
    if len(plan.changes()) != 1:
        call.event.operation = operation_name
        call.event.target = folder
    # A secret may have changed even though no definition did.
    if status == "unchanged":
        status = "updated"
    return SubscriptionWritten(status=status, folder=folder, shareable=result.shareable)
