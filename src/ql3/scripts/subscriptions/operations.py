"""Adding, changing and removing subscriptions. Starting, stopping and switching one are its Task's operations."""

from contextlib import suppress

from msgspec import UNSET, field
from msgspec.structs import asdict, replace

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Invalid, NotFound
from ql3.model.fields import Record, RevisionNumber
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.heads import SUBSCRIPTION
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, changes, tasks
from ql3.operations.tasks.catalog import TaskView
from ql3.operations.variables import variables
from ql3.scripts.subscriptions import members
from ql3.scripts.subscriptions.definition import TIMEOUT, Subscription, stored_secrets, variable_of
from ql3.scripts.subscriptions.line import Secrets
from ql3.scripts.zone import zone_of
from ql3.store import definitions


class Stated(WriteRequest, kw_only=True):
    subscription: Subscription
    secrets: Secrets = field(default_factory=Secrets)
    timing: Timing = field(default_factory=Timing)
    """When to pull. A new subscription without a schedule is pulled daily."""


class AddSubscription(Stated, kw_only=True):
    pull: bool = False
    """Also start the first pull."""


class EditSubscription(Stated, kw_only=True):
    folder: str
    expected_revision: RevisionNumber | None = None


class RemoveSubscription(WriteRequest, kw_only=True):
    folder: str
    with_tasks: bool = False


class SubscriptionRef(Request, kw_only=True):
    folder: str


class SubscriptionWritten(WriteResult, kw_only=True):
    folder: str
    run_id: int | None = None


class SubscriptionView(Record):
    folder: str
    """Where its scripts are, and its id. It stays when the URL or the branch changes."""
    subscription: Subscription | None
    """Null if its Task was edited into something else."""
    secrets: list[str]
    """Which are stored."""
    tasks: int
    task: TaskView


def _view(call: Call, folder: str) -> SubscriptionView:
    try:
        task = call.nested(catalog.show_task, task_id=SUBSCRIPTION + folder)
    except NotFound:
        task = None
    if not task or task.state == "archived":
        raise NotFound(f"there is no subscription {folder}; see `ql3 subscription list`")
    count = definitions.count_from(call.db, call.project_id, task.task_id)
    view = SubscriptionView(
        folder, None, stored_secrets(options := task.options or TaskOptions()), count, task
    )
    with suppress(Invalid):
        view.subscription = Subscription.of(options)
    return view


@operation("subscription.list", "task.update")
def list_subscriptions(call: Call, request: Request) -> list[SubscriptionView]:
    """The Project's subscriptions, without their secrets."""
    ids = [
        each.head.task_id
        for each in definitions.tasks_named(call.db, call.project_id, SUBSCRIPTION)
    ]
    return [_view(call, task_id.removeprefix(SUBSCRIPTION)) for task_id in ids]


@operation("subscription.show", "task.update")
def show(call: Call, request: SubscriptionRef) -> SubscriptionView:
    """One subscription, without its secrets."""
    return _view(call, request.folder)


def _keep_secrets(call: Call, folder: str, stored: list[str], *given: Secrets) -> list[str]:
    """Store or delete each secret that is stated, and return the ones that exist afterwards."""
    values = {
        name: value
        for secrets in given
        for name, value in asdict(secrets).items()
        if value is not None
    }
    if kept := {variable_of(folder, name): value for name, value in values.items() if value}:
        call.nested(variables.set_variables, values=kept)
    for name in stored:
        if values.get(name) == "":
            with suppress(NotFound):
                call.nested(variables.delete, name=variable_of(folder, name))
    return [name for name in Secrets.__struct_fields__ if values.get(name, name in stored)]


def _stated(
    call: Call, request: Stated, folder: str, stored: list[str], *cleared: Secrets
) -> TaskOptions:
    line, pasted = request.subscription.line.without_secrets()
    kept = _keep_secrets(call, folder, stored, *cleared, pasted, request.secrets)
    options = replace(
        replace(request.subscription, line=line).options(folder, kept), **asdict(request.timing)
    )
    if options.cron and not options.timezone:
        options.timezone = zone_of(call, SUBSCRIPTION + folder)
    return options


def _commit(call: Call, plan: Plan, folder: str, name: str) -> SubscriptionWritten:
    status = changes.commit(call, plan).status
    if len(plan.changes()) != 1:  # Otherwise this event is that change's own.
        call.event.operation, call.event.target = name, folder
    return SubscriptionWritten(status="updated" if status == "unchanged" else status, folder=folder)


@operation("subscription.add", "task.create", Assurance.DELEGATED)
def add(call: Call, request: AddSubscription) -> SubscriptionWritten:
    """Subscribe to a git repository or to one file. Its pulls act for the caller."""
    line = request.subscription.line.without_secrets()[0]
    line.check()
    task_id = SUBSCRIPTION + (folder := line.folder())
    if any(
        not each.head.archived for each in definitions.tasks(call.db, [call.key(task_id)]).values()
    ):
        raise Conflict(f"the subscription {folder} exists; change it with `ql3 subscription edit`")
    options = replace(_stated(call, request, folder, []), timeout=TIMEOUT, enabled=True)
    if not options.kinds():
        minutes = (
            call.now_ms // 60_000 % 1440
        )  # Its creation's time of day spreads the load on the hosts.
        options.cron, options.timezone = (
            [f"{minutes % 60} {minutes // 60} * * *"],
            options.timezone or zone_of(call),
        )
    plans = changes.planner(call)
    plans.plan = call.prepared(tasks.add, task_id=task_id, options=options)
    members.limit(call, plans, folder, request.subscription.variables)
    written = _commit(call, plans.plan, folder, "subscription.add")
    written.run_id = call.nested(runs.start, task_id=task_id).run.run_id if request.pull else None
    return written


@operation("subscription.edit", "task.update", Assurance.DELEGATED)
def edit(call: Call, request: EditSubscription) -> SubscriptionWritten:
    """Replace a subscription's settings, and repin. A change of its Variables reaches its Tasks too."""
    old, folder, plans = _view(call, request.folder), request.folder, changes.planner(call)
    was, line = old.subscription, request.subscription.line.without_secrets()[0]
    if was and was.line.single_file != line.single_file:
        raise Invalid(
            "a repository cannot become a single file, nor the reverse; add a new subscription"
        )
    # A stored password is for the host that it was given for.
    cleared = Secrets(proxy_login=None if was and was.line.proxy == line.proxy else "")
    if not was or was.line.host() != line.host():
        cleared.username = cleared.password = ""
    if not was or was.line.url != line.url:
        cleared.query = ""
    options = _stated(call, request, folder, old.secrets, cleared)
    if options.cron is not UNSET or options.every is not UNSET:
        options.cron, options.every = options.cron or [], options.every or []
    fields = {"task_id": old.task.task_id, "expected_revision": request.expected_revision}
    plans.plan = call.prepared(tasks.edit, options=options, repin=True, **fields)
    members.limit(call, plans, folder, request.subscription.variables)
    return _commit(call, plans.plan, folder, "subscription.edit")


def removal(call: Call, folder: str, with_tasks: bool) -> Plan:
    old, plans = _view(call, folder), changes.planner(call)
    _keep_secrets(
        call, folder, old.secrets, Secrets(**dict.fromkeys(Secrets.__struct_fields__, ""))
    )
    plans.plan.include(call.prepared(tasks.archive, task_id=old.task.task_id))
    for task in members.of(call, folder) if with_tasks else ():
        members.withdraw(call, plans, task)
    return plans.plan


@operation("subscription.remove", "task.delete", Assurance.DELEGATED)
def remove(call: Call, request: RemoveSubscription) -> SubscriptionWritten:
    """Archive a subscription and delete its secrets. Its files stay, and so do its Tasks unless asked."""
    return _commit(
        call,
        removal(call, request.folder, request.with_tasks),
        request.folder,
        "subscription.remove",
    )
