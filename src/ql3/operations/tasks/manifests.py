"""Declared Tasks: comparing a file's worth of them with the stored ones, and applying it."""

import posixpath
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import replace

from ql3.model.access.credentials import Assurance
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import PAGE, Record, check_text, pages
from ql3.model.messages import Message
from ql3.model.tasks.drift import Drift
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_removed
from ql3.model.tasks.locks import MAX_SETTINGS, LockOptions
from ql3.model.tasks.needs import ApplierRole
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.plans import Change, Plan
from ql3.model.tasks.sandboxing import Writer
from ql3.model.tasks.stored_options import options_of
from ql3.operations.blackouts import declared as declared_blackouts
from ql3.operations.blackouts.writes import MAX_BLACKOUTS
from ql3.operations.operation import (
    Call,
    Operation,
    Request,
    WriteRequest,
    operation,
)
from ql3.operations.tasks import (
    appliers,
    changes,
    declared_locks,
    followers,
    prerequisites,
    privileges,
)
from ql3.operations.tasks.changes import ChangeResult
from ql3.operations.tasks.drift_survey import DriftSurvey, OwnTask
from ql3.operations.tasks.large_plans import LargePlan
from ql3.operations.tasks.plan_results import PlanReview
from ql3.store import definitions, members, task_lists

MAX_TASKS = 200_000
MAX_SOURCE_BYTES = 4096


class LeftOut(Record, kw_only=True):
    """What an export could not write, each with the reason. Applying it leaves those alone."""

    tasks: dict[str, str] = {}
    triggers: dict[str, str] = {}


class Sections(Record, kw_only=True, omit_defaults=True):
    """What a manifest states besides its Tasks. Each field is a key at the file's top level."""

    locks: Annotated[dict[str, LockOptions], Meta(max_length=MAX_SETTINGS)] = {}
    blackouts: Annotated[dict[str, BlackoutOptions], Meta(max_length=4 * MAX_BLACKOUTS)] = {}


class Manifest(Sections, kw_only=True):
    """The Tasks that a file declares, or several files together."""

    name: str | None = None
    path: str | None = None
    """Stands in for a missing `name`, but takes over no Task from another file."""
    tasks: Annotated[Mapping[str, TaskOptions], Meta(max_length=MAX_TASKS)]
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def source(self) -> str | None:
        """What it is known by, to pruning and in histories."""
        return self.name or self.path


class Preview(Request, kw_only=True):
    """A manifest to compare with what is stored."""

    manifest: Manifest
    prune: bool = False
    role: ApplierRole | UnsetType = UNSET
    """That of whoever will apply it, by default the caller's. The default sandbox depends on it."""


class Apply(WriteRequest, kw_only=True):
    """A manifest to apply. `prune` also takes away what it has stopped declaring."""

    manifest: Manifest
    prune: bool = False
    role: ApplierRole | UnsetType = UNSET
    """Apply it as this role would, which is at most the caller's."""


class _Planned(NamedTuple):
    """A request to apply a manifest, with the Plan for its Tasks."""

    request: Apply
    plan: LargePlan
    blackouts: declared_blackouts.Declaration
    drift: list[Drift]


@operation("manifest.preview", "task.update")
def preview(call: Call, request: Preview) -> PlanReview:
    """Show what applying a manifest would change, with old and new values."""
    # A real apply need not wait for these modules.
    from ql3.operations.tasks import plan_reviews, section_reviews

    applier = appliers.writer(call, request.role or None)
    plan = Plan(allow_stale_triggers=True)
    drift = _plan(call, request, applier, plan)
    needs = appliers.needs(call, plan, request.manifest.tasks, request.role or None)
    plan.warnings += followers.warnings(call, plan)
    blackouts = _read_blackouts(call, request, plan)
    result = changes.dry_run(call, plan)
    result.needs = needs
    result.drift = drift
    result.include(declared_blackouts.differences(call, blackouts))
    result.include(_declare_sections(call, request.manifest, prune=request.prune, write=False))
    manifest = request.manifest
    sections = section_reviews.SectionReviewer(
        call,
        result.changes,
        locks=manifest.locks,
        blackouts=blackouts.terms,
        source=blackouts.source,
    )
    return plan_reviews.of(call, plan, sections, result)


def _prepare(call: Call, request: Apply) -> _Planned:
    """Make the stored Tasks match a manifest, in one transaction, writing only what differs."""
    call = appliers.acting_as(call, request.role or None)
    plan = LargePlan(call, allow_stale_triggers=True)
    drift = _plan(call, request, privileges.writer(call), plan)
    return _Planned(request, plan, _read_blackouts(call, request, plan), drift)


def _read_blackouts(
    call: Call, request: Preview | Apply, plan: Plan | LargePlan
) -> declared_blackouts.Declaration:
    """Read a manifest's Blackouts, and add their warnings to its Plan."""
    manifest = request.manifest
    return declared_blackouts.Declaration(
        terms=declared_blackouts.read(call, manifest.blackouts, manifest.tasks, plan.warnings),
        source=manifest.source,
        is_named=bool(manifest.name),
        prune=request.prune,
    )


def _commit(call: Call, planned: _Planned) -> ChangeResult:
    """Write in the lock order: Blackouts lock all Tasks, and Tasks come before all else."""
    request, plan, blackouts, drift = planned
    call = appliers.acting_as(call, request.role or None)
    call.event.source = request.manifest.source
    further = declared_blackouts.write(call, blackouts)
    result = plan.commit(call)
    further += _declare_sections(call, request.manifest, prune=request.prune, write=True)
    changes.audit_further(call, further)
    result.include(further)
    result.drift = drift
    return result


apply: Operation[Apply, ChangeResult] = Operation(
    name="manifest.apply",
    permission="task.update",
    assurance=Assurance.DELEGATED,
    function=_commit,
    prepare=_prepare,
)


def _declare_sections(call: Call, manifest: Manifest, *, prune: bool, write: bool) -> list[Change]:
    """Return how the store differs from a manifest's sections, and with `write` make it match."""
    return declared_locks.declare(
        call, manifest.locks, name=manifest.name, path=manifest.path, prune=prune, write=write
    )


def _plan(
    call: Call, request: Preview | Apply, applier: Writer, plan: Plan | LargePlan
) -> list[Drift]:
    """Fill an empty Plan so that the stored Tasks match a manifest. Return what still differs.

    Only a preview reads the Project's other Tasks, so applying a small file stays quick.
    """
    manifest = request.manifest
    source = manifest.source
    if source:
        check_text("name", source, MAX_SOURCE_BYTES)
    elif request.prune:
        raise Invalid("pruning needs to know which Tasks came from this manifest; give it a `name`")

    is_preview = isinstance(request, Preview)
    planner = changes.planner(call, applier)
    lacks = prerequisites.Survey(call)
    drift = DriftSurvey(call, manifest.tasks, source, prune=request.prune)
    for task_ids in pages(sorted(manifest.tasks), PAGE):
        tasks = _own_tasks(call, manifest, task_ids)
        _declare_page(call, planner, request, tasks)
        # An overlay may switch a Task off just because this deployment lacks what it needs.
        lacks.add(task for task in planner.take_declared() if task.enabled)
        planned = planner.plan.take_all()
        left_out = manifest.left_out.triggers
        drift.look_at_own_tasks(tasks, planned, left_out, applier if is_preview else None)
        plan.include(planned)
        # There may be one for each Task, and a Message takes five times the memory of its text.
        plan.warnings += map(str, planner.plan.warnings)
        planner.plan.warnings.clear()
        call.progress(len(task_ids))

    if request.prune and source:
        stored_ids = task_lists.ids_from(call.db, call.project_id, source)
        dropped = [task_id for task_id in stored_ids if task_id not in manifest.tasks]
        for task_ids in pages(dropped, PAGE):
            for current in definitions.tasks_in_order(call.db, call.project_id, task_ids):
                if not current.head.archived:
                    _prune(planner, current, manifest.left_out)
            plan.include(planner.plan.take_all())
    # What is lacking goes first, since a long list of warnings is cut.
    plan.warnings = lacks.warnings() + plan.warnings + planner.plan.warnings

    if not plan.size():  # A Plan with changes has its own warnings.
        drift.look_at_chains()
    drift.look_at_locks(manifest.locks)
    drift.look_at_blackouts(manifest.blackouts)
    if is_preview:
        drift.look_at_other_tasks()
    return drift.result()


def _own_tasks(call: Call, manifest: Manifest, task_ids: list[str]) -> list[OwnTask]:
    """Return some of a manifest's Tasks, with what is stored of them."""
    keys = [call.key(task_id) for task_id in task_ids]
    existing = definitions.tasks(call.db, keys)
    triggers = definitions.triggers_of(call.db, existing)
    return [
        OwnTask(task_id, manifest.tasks[task_id], existing.get(key), triggers[key])
        for task_id, key in zip(task_ids, keys, strict=True)
    ]


def _declare_page(
    call: Call, planner: Planner, request: Preview | Apply, tasks: list[OwnTask]
) -> None:
    """Plan some of a manifest's Tasks, and warn of those that it takes from elsewhere."""
    manifest = request.manifest
    source = manifest.source
    plan = planner.plan
    stored_keys = [call.key(task.task_id) for task in tasks if task.current]
    members_by_task = members.of_tasks(call.db, stored_keys)
    for task_id, options, current, triggers in tasks:
        is_live = current is not None and not current.head.archived
        size_before = plan.size()
        with error_context(f"tasks.{task_id}"):
            _declare(
                planner,
                task_id,
                options,
                current,
                triggers,
                source=manifest.name if is_live else source,
                prune=request.prune,
                left_out=manifest.left_out,
            )
        if current and is_live and current.head.source != source and plan.size() > size_before:
            member = members_by_task.get(task_id)
            old_source = member.source() if member else current.head.source
            plan.warnings.append(_replacement_warning(task_id, old_source))


def _prune(planner: Planner, current: CurrentTask, left_out: LeftOut) -> None:
    """Plan to archive a Task that its manifest lacks, unless it is damaged or was left out."""
    task_id = current.head.task_id
    task = current.stored.intact()
    if task_id in left_out.tasks:
        planner.plan.warnings.append(
            Message("{task} is listed under leftOut, so it is not archived", task=task_id)
        )
    elif task is None:
        planner.plan.warnings.append(
            Message("{task} is damaged, so it is not archived; run `ql3 verify`", task=task_id)
        )
    else:
        planner.task(current, replace(task, enabled=False), archive=True)


def _declare(
    planner: Planner,
    task_id: str,
    options: TaskOptions,
    current: CurrentTask | None,
    triggers: list[CurrentTrigger],
    *,
    source: str | None,
    prune: bool,
    left_out: LeftOut,
) -> None:
    """Plan one Task. Pruning also removes the named Triggers that its options omit."""
    if current and current.head.archived:
        if source and source == current.head.source:
            options = _with_stored_purpose(planner, options, current)
        planner.declare(task_id, options, current, triggers, source)
        return

    named = options.triggers or {}
    kept = []
    omitted = []
    for trigger in triggers:
        trigger_id = trigger.head.trigger_id
        if trigger_id in named:
            kept.append(trigger)
        elif trigger_id in left_out.triggers and not is_removed(trigger):
            # The Task's options neither replace nor remove a Trigger that stands alone.
            kept.append(replace(trigger, head=replace(trigger.head, standalone=True)))
            planner.plan.warnings.append(
                Message("{trigger} is listed under leftOut, so it is kept", trigger=trigger_id)
            )
        elif prune and trigger.head.standalone:
            omitted.append(trigger)
        else:
            kept.append(trigger)
    if current:
        options = _with_stored_cwd(_with_stored_purpose(planner, options, current), current)
    pin = planner.declare(task_id, options, current, kept, source)
    for trigger in omitted:
        planner.remove(trigger, pin)


def _with_stored_purpose(
    planner: Planner, options: TaskOptions, current: CurrentTask
) -> TaskOptions:
    """Return options with a Task's stored `subscription` or `packages`, if they state neither."""
    is_stated = options.subscription is not UNSET or options.packages is not UNSET
    if is_stated or current.head.purpose not in ("subscription", "packages"):
        return options
    task = current.stored.intact()
    if task is None:
        return options
    stored = options_of(task, planner.schemas)
    return replace(options, subscription=stored.subscription, packages=stored.packages)


def _with_stored_cwd(options: TaskOptions, current: CurrentTask) -> TaskOptions:
    """Return options with a Task's stored `cwd`, if they state another spelling of it.

    Reading a file turns `/srv/` into `/srv`, while the API and the panel store what was typed.
    """
    task = current.stored.intact() if options.cwd else None
    stored = task.spec.config.get("workingDirectory") if task else None
    if isinstance(stored, str) and stored != options.cwd == posixpath.normpath(stored):
        return replace(options, cwd=stored)
    return options


def _replacement_warning(task_id: str, source: str | None) -> Message:
    """Return the warning that a manifest changes a Task which came from elsewhere."""
    if source:
        return Message(
            "{task} came from {source}; this manifest replaces its definition",
            task=task_id,
            source=source,
        )
    return Message(
        "{task} was not made from a file; this manifest replaces its definition", task=task_id
    )
