# Written by `make stubs`. Do not edit.
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Literal, ParamSpec, TypeVar
from uuid import UUID

import ql3.deployment.script_files
import ql3.model.access.credentials
import ql3.model.adoption
import ql3.model.blackouts.options
import ql3.model.findings
import ql3.model.runs.run
import ql3.model.schedules.timing
import ql3.model.specs
import ql3.model.tasks.history
import ql3.operations.access.accounts
import ql3.operations.access.apps
import ql3.operations.access.credentials
import ql3.operations.access.endings
import ql3.operations.access.people
import ql3.operations.blackouts.blackouts
import ql3.operations.health.channel_views
import ql3.operations.health.channels
import ql3.operations.health.figures
import ql3.operations.health.nodes
import ql3.operations.health.outages
import ql3.operations.health.status
import ql3.operations.operation
import ql3.operations.runs.backfill_plans
import ql3.operations.runs.backfills
import ql3.operations.runs.calendars
import ql3.operations.runs.chain_steps
import ql3.operations.runs.explanations
import ql3.operations.runs.gaps
import ql3.operations.runs.history
import ql3.operations.runs.locks
import ql3.operations.runs.log_search
import ql3.operations.runs.run_details
import ql3.operations.runs.run_logs
import ql3.operations.runs.runs
import ql3.operations.runs.start_parameters
import ql3.operations.runs.starts
import ql3.operations.runs.stops
import ql3.operations.runs.task_stats
import ql3.operations.runs.timelines
import ql3.operations.tasks.adoption_reports
import ql3.operations.tasks.catalog
import ql3.operations.tasks.changes
import ql3.operations.tasks.exports
import ql3.operations.tasks.histories
import ql3.operations.tasks.lookups
import ql3.operations.tasks.manifests
import ql3.operations.tasks.named_tasks
import ql3.operations.tasks.plan_results
import ql3.operations.tasks.previews
import ql3.operations.tasks.revision_views
import ql3.operations.tasks.switches
import ql3.operations.variables.editing
import ql3.operations.variables.variables
import ql3.operations.variables.views
import ql3.qinglong.v3.definition_operations
import ql3.qinglong.v3.definition_reads
import ql3.scripts.files
import ql3.scripts.packages.mirrors
import ql3.scripts.packages.operations
import ql3.scripts.subscriptions.definition
import ql3.scripts.subscriptions.line
import ql3.scripts.subscriptions.operations
import ql3.scripts.syntax
import ql3.scripts.uploads
import ql3.scripts.uses
import ql3.store.audit
import ql3.store.variables
from ql3.model.access.credentials import App as App
from ql3.model.adoption import AppRow as AppRow
from ql3.model.adoption import PulledScript as PulledScript
from ql3.model.adoption import Source as Source
from ql3.model.adoption import TaskRow as TaskRow
from ql3.model.adoption import VariableRow as VariableRow
from ql3.model.blackouts.options import BlackoutOptions as BlackoutOptions
from ql3.model.lineage import Lineage as Lineage
from ql3.model.schedules.timing import Timing as Timing
from ql3.model.schedules.timing import TriggerOptions as TriggerOptions
from ql3.model.specs import Spec as Spec
from ql3.model.tasks.commands import ListedPackage as ListedPackage
from ql3.model.tasks.commands import PackageList as PackageList
from ql3.model.tasks.commands import SubscriptionSettings as SubscriptionSettings
from ql3.model.tasks.locks import LockOptions as LockOptions
from ql3.model.tasks.options import TaskOptions as TaskOptions
from ql3.model.variables import VariableEntry as VariableEntry
from ql3.operations.runs.start_parameters import Delivery as Delivery
from ql3.operations.tasks.adoption_reports import Choices as Choices
from ql3.operations.tasks.manifests import LeftOut as LeftOut
from ql3.operations.tasks.manifests import Manifest as Manifest
from ql3.scripts.subscriptions.definition import Subscription as Subscription
from ql3.scripts.subscriptions.line import PullCommand as PullCommand
from ql3.scripts.subscriptions.line import Secrets as Secrets
from ql3.scripts.uploads import File as File
from ql3.sdk._declarations import Task as _Task
from ql3.sdk._declarations import Trigger as _Trigger
from ql3.sdk._operations import Op as _Op

_P = ParamSpec("_P")
_R = TypeVar("_R")

def _operation(signature: Callable[_P, _R]) -> _Op[_P, _R]: ...
@_operation
def account_password(
    *, mutation_id: str | UUID | None = ..., password: str
) -> ql3.operations.access.endings.AccessResult: ...
@_operation
def account_show() -> ql3.operations.access.accounts.Account: ...
@_operation
def account_sign_out(
    *, mutation_id: str | UUID | None = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def account_totp(
    *, mutation_id: str | UUID | None = ..., secret: str, code: str
) -> ql3.operations.access.endings.AccessResult: ...
@_operation
def adoption_apply(
    *,
    mutation_id: str | UUID | None = ...,
    source: ql3.model.adoption.Source,
    choices: ql3.operations.tasks.adoption_reports.Choices = ...,
    publish: bool = ...,
    replaced_files: Mapping[str, str] = ...,
) -> ql3.operations.tasks.adoption_reports.Report: ...
@_operation
def adoption_read_crontab(
    *,
    crontab: str,
    name: str = ...,
    timezone: str,
    system: bool = ...,
    dialect: Literal["debian", "cronie", "busybox", "freebsd", "netbsd", "openbsd"] | None = ...,
) -> ql3.model.adoption.Source: ...
@_operation
def adoption_survey(
    *,
    source: ql3.model.adoption.Source,
    choices: ql3.operations.tasks.adoption_reports.Choices = ...,
) -> ql3.operations.tasks.adoption_reports.Report: ...
@_operation
def app_add(
    *,
    mutation_id: str | UUID | None = ...,
    name: str,
    scopes: Sequence[
        Literal[
            "envs", "crons", "subscriptions", "scripts", "configs", "dependencies", "logs", "system"
        ]
    ],
    variables: list[str] | tuple[str, ...] = ...,
) -> ql3.operations.access.apps.AppAdded: ...
@_operation
def audit_list(
    *, refused_only: bool = ..., after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.store.audit.AuditEntry]: ...
@_operation
def backfill_cancel(
    *, mutation_id: str | UUID | None = ..., backfill_id: int, stop: bool = ...
) -> ql3.operations.runs.backfills.CancelResult: ...
@_operation
def backfill_dismiss(
    *, mutation_id: str | UUID | None = ..., backfill_id: int
) -> ql3.operations.operation.WriteResult: ...
@_operation
def backfill_list(
    *, timezone: str = ..., task_id: str | None = ..., after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.runs.backfills.BackfillView]: ...
@_operation
def backfill_preview(
    *,
    timezone: str = ...,
    task_id: str,
    from_ms: int | datetime | None = ...,
    to_ms: int | datetime | None = ...,
    from_text: str | datetime | date | None = ...,
    to_text: str | datetime | date | None = ...,
    all: bool = ...,
    parameters: Mapping[str, str] = ...,
) -> ql3.operations.runs.backfill_plans.BackfillPreview: ...
@_operation
def backfill_show(
    *, timezone: str = ..., backfill_id: int, after: str = ..., limit: int = ...
) -> ql3.operations.runs.backfills.BackfillDetail: ...
@_operation
def backfill_start(
    *,
    mutation_id: str | UUID | None = ...,
    task_id: str,
    from_ms: int | datetime | None = ...,
    to_ms: int | datetime | None = ...,
    from_text: str | datetime | date | None = ...,
    to_text: str | datetime | date | None = ...,
    timezone: str = ...,
    all: bool = ...,
    parameters: Mapping[str, str] = ...,
    parallel: int = ...,
    confirmed: bool = ...,
) -> ql3.operations.runs.backfills.BackfillResult: ...
@_operation
def blackout_active(*, timezone: str = ...) -> list[ql3.model.findings.Finding]: ...
@_operation
def blackout_add(
    *,
    mutation_id: str | UUID | None = ...,
    name: str,
    options: ql3.model.blackouts.options.BlackoutOptions,
    replace: bool = ...,
) -> ql3.operations.blackouts.blackouts.BlackoutAdded: ...
@_operation
def blackout_end(
    *, mutation_id: str | UUID | None = ..., name: str, expected_version: int | None = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def blackout_list(
    *, after: str = ..., limit: int = ..., all: bool = ...
) -> ql3.operations.operation.Page[ql3.operations.blackouts.blackouts.BlackoutView]: ...
@_operation
def blackout_show(*, name: str) -> ql3.operations.blackouts.blackouts.BlackoutDetail: ...
@_operation
def chain_show(
    *, timezone: str = ..., task_id: str, at_ms: int | datetime | None = ...
) -> ql3.operations.runs.chain_steps.Chain: ...
@_operation
def channel_add(
    *,
    mutation_id: str | UUID | None = ...,
    labels: Mapping[str, str] = ...,
    named_only: bool = ...,
    language: Literal["en", "zh"] = ...,
    url: str,
    name: str | None = ...,
    only_new: bool = ...,
) -> ql3.operations.health.channels.ChannelSaved: ...
@_operation
def channel_edit(
    *,
    mutation_id: str | UUID | None = ...,
    labels: Mapping[str, str] = ...,
    named_only: bool = ...,
    language: Literal["en", "zh"] = ...,
    name: str,
    url: str = ...,
    new_secret: bool = ...,
) -> ql3.operations.health.channels.ChannelSaved: ...
@_operation
def channel_list() -> list[ql3.operations.health.channel_views.ChannelView]: ...
@_operation
def channel_remove(
    *, mutation_id: str | UUID | None = ..., name: str
) -> ql3.operations.health.channels.ChannelRemoved: ...
@_operation
def channel_show(*, name: str) -> ql3.operations.health.channel_views.ChannelView: ...
@_operation
def channel_test(*, name: str | None = ...) -> list[ql3.operations.health.channels.TestResult]: ...
@_operation
def credential_list(
    *,
    after: str = ...,
    limit: int = ...,
    kinds: Sequence[Literal["console", "token", "session", "link", "app", "job"]] = ...,
) -> ql3.operations.operation.Page[ql3.model.access.credentials.Credential]: ...
@_operation
def credential_revoke(
    *, mutation_id: str | UUID | None = ..., name: str
) -> ql3.operations.operation.WriteResult: ...
@_operation
def figures(*, tasks: int = ...) -> ql3.operations.health.figures.Metrics: ...
@_operation
def gap_list(
    *,
    timezone: str = ...,
    task_id: str | None = ...,
    since: str | datetime | date | timedelta = ...,
    until: str | datetime | date = ...,
    only: Literal["gap", "on_purpose", "unknown"] | None = ...,
    after: str = ...,
    limit: int = ...,
) -> ql3.operations.runs.gaps.GapPage: ...
@_operation
def key_rotate(
    *, mutation_id: str | UUID | None = ...
) -> ql3.operations.access.credentials.Rotated: ...
@_operation
def link_issue(
    *,
    mutation_id: str | UUID | None = ...,
    user_id: str | None = ...,
    lifetime_ms: int | timedelta = ...,
) -> ql3.operations.access.accounts.Link: ...
@_operation
def lock_list(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.runs.locks.LockView]: ...
@_operation
def lock_set(
    *, mutation_id: str | UUID | None = ..., name: str, slots: int
) -> ql3.operations.runs.locks.LockResult: ...
@_operation
def manifest_apply(
    *,
    mutation_id: str | UUID | None = ...,
    manifest: ql3.operations.tasks.manifests.Manifest,
    prune: bool = ...,
    role: Literal["operator", "admin", "owner"] = ...,
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def manifest_export(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.tasks.exports.Export: ...
@_operation
def manifest_preview(
    *,
    manifest: ql3.operations.tasks.manifests.Manifest,
    prune: bool = ...,
    role: Literal["operator", "admin", "owner"] = ...,
) -> ql3.operations.tasks.plan_results.PlanReview: ...
@_operation
def node_drain(
    *, mutation_id: str | UUID | None = ..., name: str, draining: bool = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def node_forget(
    *, mutation_id: str | UUID | None = ..., name: str
) -> ql3.operations.operation.WriteResult: ...
@_operation
def node_list() -> list[ql3.operations.health.nodes.NodeView]: ...
@_operation
def outage_list(
    *,
    timezone: str = ...,
    until_ms: int | datetime | None = ...,
    after: str = ...,
    limit: int = ...,
) -> ql3.operations.operation.Page[ql3.operations.health.outages.OutageView]: ...
@_operation
def package_add(
    *, mutation_id: str | UUID | None = ..., manager: Literal["pip", "npm"], packages: str
) -> ql3.scripts.packages.operations.Installing: ...
@_operation
def package_list() -> list[ql3.scripts.packages.operations.Package]: ...
@_operation
def package_mirror(
    *, mutation_id: str | UUID | None = ..., manager: Literal["pip", "npm"], url: str
) -> ql3.operations.operation.WriteResult: ...
@_operation
def package_mirrors() -> list[ql3.scripts.packages.mirrors.Mirror]: ...
@_operation
def package_remove(
    *, mutation_id: str | UUID | None = ..., manager: Literal["pip", "npm"], packages: str
) -> ql3.scripts.packages.operations.Installing: ...
@_operation
def pepper_destroy(
    *, mutation_id: str | UUID | None = ..., name: str, force: bool = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def pepper_list() -> list[ql3.operations.access.credentials.PepperView]: ...
@_operation
def pepper_rotate(
    *, mutation_id: str | UUID | None = ...
) -> ql3.operations.access.credentials.Rotated: ...
@_operation
def project_add(
    *, mutation_id: str | UUID | None = ..., name: str, title: str | None = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def project_archive(
    *, mutation_id: str | UUID | None = ..., archived: bool
) -> ql3.operations.operation.WriteResult: ...
@_operation
def project_list(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.access.people.ProjectRole]: ...
@_operation
def run_cancel(
    *, mutation_id: str | UUID | None = ..., run_id: int
) -> ql3.operations.runs.runs.RunResult: ...
@_operation
def run_list(
    *,
    timezone: str = ...,
    task_id: str | None = ...,
    state: Literal[
        "queued", "running", "retry_wait", "succeeded", "failed", "timed_out", "cancelled", "lost"
    ]
    | Sequence[
        Literal[
            "queued",
            "running",
            "retry_wait",
            "succeeded",
            "failed",
            "timed_out",
            "cancelled",
            "lost",
        ]
    ]
    | None = ...,
    since: str | datetime | date | timedelta | None = ...,
    until: str | datetime | date | None = ...,
    after: str = ...,
    limit: int = ...,
) -> ql3.operations.operation.Page[ql3.model.runs.run.Run]: ...
@_operation
def run_log(
    *, run_id: int, attempt: int | None = ..., offset: int = ..., limit: int = ...
) -> ql3.operations.runs.run_logs.LogPage: ...
@_operation
def run_retry(
    *, mutation_id: str | UUID | None = ..., run_id: int
) -> ql3.operations.runs.runs.RunResult: ...
@_operation
def run_search(
    *,
    timezone: str = ...,
    task_id: str | None = ...,
    state: Literal[
        "queued", "running", "retry_wait", "succeeded", "failed", "timed_out", "cancelled", "lost"
    ]
    | Sequence[
        Literal[
            "queued",
            "running",
            "retry_wait",
            "succeeded",
            "failed",
            "timed_out",
            "cancelled",
            "lost",
        ]
    ]
    | None = ...,
    since: str | datetime | date | timedelta | None = ...,
    until: str | datetime | date | None = ...,
    text: str,
    ignore_case: bool = ...,
    first_only: bool = ...,
    after: str = ...,
    limit: int = ...,
) -> ql3.operations.runs.log_search.HitPage: ...
@_operation
def run_show(
    *, timezone: str = ..., run_id: int, attempt: int | None = ...
) -> ql3.operations.runs.run_details.RunDetail: ...
@_operation
def run_start(
    *,
    mutation_id: str | UUID | None = ...,
    task_id: str,
    for_time: str | datetime | date = ...,
    timezone: str = ...,
    parameters: Mapping[str, str] = ...,
    delivery: ql3.operations.runs.start_parameters.Delivery = ...,
) -> ql3.operations.runs.runs.RunResult: ...
@_operation
def run_start_many(
    *,
    mutation_id: str | UUID | None = ...,
    task_ids: list[str] | tuple[str, ...] = ...,
    labels: list[str] | tuple[str, ...] = ...,
    dry_run: bool = ...,
    for_time: str | datetime | date = ...,
    timezone: str = ...,
    parameters: Mapping[str, str] = ...,
    skip_disabled: bool = ...,
) -> ql3.operations.runs.starts.StartsResult: ...
@_operation
def schedule_preview(
    *, options: ql3.model.schedules.timing.Timing
) -> list[ql3.operations.tasks.previews.SchedulePreview]: ...
@_operation
def script_check(*, path: str) -> ql3.scripts.syntax.SyntaxCheck: ...
@_operation
def script_delete(
    *, mutation_id: str | UUID | None = ..., path: str, recursive: bool = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def script_list(
    *, after: str = ..., limit: int = ..., path: str = ...
) -> ql3.operations.operation.Page[ql3.deployment.script_files.Item]: ...
@_operation
def script_read(*, path: str) -> ql3.scripts.files.Script: ...
@_operation
def script_rename(
    *, mutation_id: str | UUID | None = ..., path: str, new_path: str
) -> ql3.scripts.files.Moved: ...
@_operation
def script_save(
    *,
    mutation_id: str | UUID | None = ...,
    path: str,
    content: bytes,
    expected_digest: str | None = ...,
    private: bool = ...,
) -> ql3.operations.operation.WriteResult: ...
@_operation
def script_trial_variables(*, path: str) -> list[str]: ...
@_operation
def script_try(
    *,
    mutation_id: str | UUID | None = ...,
    path: str,
    command: str,
    cwd: str | None = ...,
    variables: list[str] | tuple[str, ...] = ...,
) -> ql3.operations.runs.runs.RunResult: ...
@_operation
def script_upload(
    *,
    mutation_id: str | UUID | None = ...,
    folder: str = ...,
    files: Sequence[ql3.scripts.uploads.File],
    replace: bool = ...,
) -> ql3.scripts.uploads.Uploaded: ...
@_operation
def script_uses(*, path: str) -> ql3.scripts.uses.Uses: ...
@_operation
def status(*, timezone: str = ...) -> ql3.operations.health.status.Status: ...
@_operation
def status_all(*, timezone: str = ...) -> ql3.operations.health.status.StatusOfAll: ...
@_operation
def status_dismiss(
    *, mutation_id: str | UUID | None = ..., seen_at_ms: int | datetime | None = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def subscription_add(
    *,
    mutation_id: str | UUID | None = ...,
    subscription: ql3.scripts.subscriptions.definition.Subscription,
    secrets: ql3.scripts.subscriptions.line.Secrets = ...,
    timing: ql3.model.schedules.timing.Timing = ...,
    pull: bool = ...,
) -> ql3.scripts.subscriptions.operations.SubscriptionWritten: ...
@_operation
def subscription_edit(
    *,
    mutation_id: str | UUID | None = ...,
    subscription: ql3.scripts.subscriptions.definition.Subscription,
    secrets: ql3.scripts.subscriptions.line.Secrets = ...,
    timing: ql3.model.schedules.timing.Timing = ...,
    folder: str,
    expected_revision: int | None = ...,
) -> ql3.scripts.subscriptions.operations.SubscriptionWritten: ...
@_operation
def subscription_list() -> list[ql3.scripts.subscriptions.operations.SubscriptionView]: ...
@_operation
def subscription_remove(
    *, mutation_id: str | UUID | None = ..., folder: str, with_tasks: bool = ...
) -> ql3.scripts.subscriptions.operations.SubscriptionWritten: ...
@_operation
def subscription_show(*, folder: str) -> ql3.scripts.subscriptions.operations.SubscriptionView: ...
@_operation
def task_add(
    *, mutation_id: str | UUID | None = ..., task_id: str, options: _Task, replace: bool = ...
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def task_add_named(
    *, mutation_id: str | UUID | None = ..., options: _Task
) -> ql3.operations.tasks.named_tasks.TaskAdded: ...
@_operation
def task_archive(
    *, mutation_id: str | UUID | None = ..., task_id: str
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def task_archive_many(
    *,
    mutation_id: str | UUID | None = ...,
    task_ids: list[str] | tuple[str, ...] = ...,
    labels: list[str] | tuple[str, ...] = ...,
    dry_run: bool = ...,
) -> ql3.operations.tasks.switches.SwitchResult: ...
@_operation
def task_calendar(
    *, timezone: str = ..., task_id: str, month: str = ..., day: str = ...
) -> ql3.operations.runs.calendars.Calendar: ...
@_operation
def task_changes(
    *, task_id: str, after: str = ..., limit: int = ..., at_most: int | None = ...
) -> ql3.operations.operation.Page[ql3.model.tasks.history.HistoryEntry]: ...
@_operation
def task_compare(
    *, task_id: str, old: int | None = ..., new: int | None = ...
) -> list[ql3.operations.tasks.revision_views.TaskRevision]: ...
@_operation
def task_diff(
    *, task_id: str, old: int | None = ..., new: int | None = ...
) -> ql3.operations.tasks.histories.TaskDiff: ...
@_operation
def task_disable(
    *, mutation_id: str | UUID | None = ..., task_id: str
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def task_disable_many(
    *,
    mutation_id: str | UUID | None = ...,
    task_ids: list[str] | tuple[str, ...] = ...,
    labels: list[str] | tuple[str, ...] = ...,
    dry_run: bool = ...,
) -> ql3.operations.tasks.switches.SwitchResult: ...
@_operation
def task_dismiss(
    *, mutation_id: str | UUID | None = ..., task_id: str, run_id: int | None = ...
) -> ql3.operations.operation.WriteResult: ...
@_operation
def task_edit(
    *,
    mutation_id: str | UUID | None = ...,
    task_id: str,
    repin: bool | None = ...,
    expected_revision: int | None = ...,
    options: _Task,
    default_timezone: str | None = ...,
    expected_triggers: Mapping[str, int] | None = ...,
    add_to: Sequence[Literal["folders", "read", "write"]] = ...,
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def task_enable(
    *, mutation_id: str | UUID | None = ..., task_id: str, repin: bool = ..., switch_on: bool = ...
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def task_enable_many(
    *,
    mutation_id: str | UUID | None = ...,
    task_ids: list[str] | tuple[str, ...] = ...,
    labels: list[str] | tuple[str, ...] = ...,
    dry_run: bool = ...,
    repin: bool = ...,
) -> ql3.operations.tasks.switches.SwitchResult: ...
@_operation
def task_favorite(
    *, mutation_id: str | UUID | None = ..., task_id: str
) -> ql3.operations.operation.WriteResult: ...
@_operation
def task_from_source(
    *, after: str = ..., limit: int = ..., name: str
) -> ql3.operations.operation.Page[ql3.operations.tasks.catalog.TaskView]: ...
@_operation
def task_history(
    *, task_id: str, at_most: int = ..., limit: int = ...
) -> list[ql3.operations.tasks.revision_views.TaskRevision]: ...
@_operation
def task_inspect(*, task_id: str) -> ql3.qinglong.v3.definition_reads.TaskSummary | None: ...
@_operation
def task_list(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.qinglong.v3.definition_reads.TaskSummary]: ...
@_operation
def task_names(*, task_ids: list[str] | tuple[str, ...]) -> dict[str, str]: ...
@_operation
def task_put(
    *,
    mutation_id: str | UUID | None = ...,
    expected_revision: int | None,
    task_id: str,
    spec: ql3.model.specs.Spec,
    enabled: bool,
    occurred_at_ms: int | datetime,
    name: str,
    description: str = ...,
    kind: Literal["script", "command", "workflow", "agent", "tool"],
    labels: Mapping[str, str],
) -> ql3.qinglong.v3.definition_operations.TaskPut: ...
@_operation
def task_record(
    *, timezone: str = ..., task_id: str, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.runs.history.HistoryEntry]: ...
@_operation
def task_rollback(
    *,
    mutation_id: str | UUID | None = ...,
    task_id: str,
    repin: bool | None = ...,
    expected_revision: int | None = ...,
    revision: int | None = ...,
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def task_search(
    *,
    after: str = ...,
    limit: int = ...,
    only: Literal[
        "current",
        "enabled",
        "disabled",
        "archived",
        "stopped",
        "failing",
        "missed",
        "failing_or_missed",
        "favorite",
        "from_qinglong",
        "all",
    ] = ...,
    text: str = ...,
    label: str = ...,
    labels: list[str] | tuple[str, ...] = ...,
    everywhere: bool = ...,
    source: str = ...,
    order: Literal["id", "name", "next_due", "last_run"] = ...,
    reverse: bool = ...,
    pinned_first: bool = ...,
) -> ql3.operations.operation.Page[ql3.operations.tasks.catalog.TaskView]: ...
@_operation
def task_show(*, task_id: str) -> ql3.operations.tasks.catalog.TaskView: ...
@_operation
def task_stats(
    *,
    timezone: str = ...,
    task_id: str | None = ...,
    label: str = ...,
    since: str | datetime | date | timedelta = ...,
    runs: int = ...,
    after: str = ...,
    limit: int = ...,
) -> ql3.operations.operation.Page[ql3.operations.runs.task_stats.TaskStats]: ...
@_operation
def task_stop(
    *, mutation_id: str | UUID | None = ..., task_id: str
) -> ql3.operations.runs.stops.StopResult: ...
@_operation
def task_suggest_id(*, name: str) -> str: ...
@_operation
def task_titles(
    *, task_ids: list[str] | tuple[str, ...]
) -> dict[str, ql3.operations.tasks.lookups.Title]: ...
@_operation
def task_unfavorite(
    *, mutation_id: str | UUID | None = ..., task_id: str
) -> ql3.operations.operation.WriteResult: ...
@_operation
def timeline() -> ql3.operations.runs.timelines.Day: ...
@_operation
def token_add(
    *,
    mutation_id: str | UUID | None = ...,
    name: str,
    role: Literal["viewer", "operator", "admin", "owner"],
    manage: bool = ...,
    task_id: str | None = ...,
    lifetime_ms: int | timedelta | None = ...,
) -> ql3.operations.access.credentials.Issued: ...
@_operation
def trigger_add(
    *,
    mutation_id: str | UUID | None = ...,
    task_id: str,
    trigger_id: str | None = ...,
    options: _Trigger,
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def trigger_disable(
    *, mutation_id: str | UUID | None = ..., trigger_id: str
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def trigger_edit(
    *,
    mutation_id: str | UUID | None = ...,
    trigger_id: str,
    options: ql3.model.schedules.timing.Timing,
    default_timezone: str | None = ...,
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def trigger_enable(
    *, mutation_id: str | UUID | None = ..., trigger_id: str
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def trigger_history(
    *, trigger_id: str, at_most: int = ..., limit: int = ...
) -> list[ql3.operations.tasks.revision_views.TriggerRevision]: ...
@_operation
def trigger_inspect(
    *, trigger_id: str
) -> ql3.qinglong.v3.definition_reads.TriggerSummary | None: ...
@_operation
def trigger_list(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.qinglong.v3.definition_reads.TriggerSummary]: ...
@_operation
def trigger_put(
    *,
    mutation_id: str | UUID | None = ...,
    expected_revision: int | None,
    task_id: str,
    spec: ql3.model.specs.Spec,
    enabled: bool,
    occurred_at_ms: int | datetime,
    trigger_id: str,
    task_revision: int,
    task_content_digest: str,
) -> ql3.qinglong.v3.definition_operations.TriggerPut: ...
@_operation
def trigger_remove(
    *, mutation_id: str | UUID | None = ..., trigger_id: str
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def trigger_repin(
    *, mutation_id: str | UUID | None = ..., trigger_id: str | None = ...
) -> ql3.operations.tasks.changes.ChangeResult: ...
@_operation
def trigger_search(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.tasks.catalog.TriggerView]: ...
@_operation
def trigger_show(*, trigger_id: str) -> ql3.operations.tasks.catalog.TriggerView: ...
@_operation
def user_list(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.access.people.Member]: ...
@_operation
def user_role(
    *,
    mutation_id: str | UUID | None = ...,
    user_id: str,
    role: Literal["viewer", "operator", "admin", "owner"] | None,
    only_new: bool = ...,
    only_existing: bool = ...,
) -> ql3.operations.access.endings.AccessResult: ...
@_operation
def user_switch(
    *, mutation_id: str | UUID | None = ..., user_id: str, enabled: bool
) -> ql3.operations.access.endings.AccessResult: ...
@_operation
def variable_add_entry(
    *,
    mutation_id: str | UUID | None = ...,
    shared: bool | None = ...,
    masked: bool | None = ...,
    name: str,
    value: str,
    note: str = ...,
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_delete(
    *, mutation_id: str | UUID | None = ..., name: str
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_edit_entry(
    *,
    mutation_id: str | UUID | None = ...,
    name: str,
    entry_id: int,
    value: str = ...,
    note: str = ...,
    enabled: bool = ...,
    position: int = ...,
    seen_version: int | None = ...,
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_inspect(*, name: str) -> ql3.operations.variables.views.VariableView: ...
@_operation
def variable_list(
    *, after: str = ..., limit: int = ...
) -> ql3.operations.operation.Page[ql3.operations.variables.views.VariableView]: ...
@_operation
def variable_mark(
    *,
    mutation_id: str | UUID | None = ...,
    shared: bool | None = ...,
    masked: bool | None = ...,
    names: list[str] | tuple[str, ...],
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_names() -> list[str]: ...
@_operation
def variable_read(*, name: str, version: int | None = ...) -> ql3.store.variables.Variable: ...
@_operation
def variable_remove_entry(
    *, mutation_id: str | UUID | None = ..., name: str, entry_id: int
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_rename(
    *, mutation_id: str | UUID | None = ..., name: str, new_name: str
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_set(
    *,
    mutation_id: str | UUID | None = ...,
    shared: bool | None = ...,
    masked: bool | None = ...,
    values: Mapping[str, str],
    note: str | None = ...,
) -> ql3.operations.variables.editing.VariablesSaved: ...
@_operation
def variable_sharing() -> ql3.operations.variables.variables.Sharing: ...
@_operation
def verify() -> ql3.operations.health.status.VerifyResult: ...
@_operation
def why(
    *, timezone: str = ..., task_id: str, at_ms: int | datetime | None = ...
) -> ql3.operations.runs.explanations.Explanation: ...
