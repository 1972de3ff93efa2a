"""Finds what a Project still does otherwise than a manifest says, once that is applied."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import UNSET

from ql3.model.tasks import drift, sandboxing
from ql3.model.tasks.drift import Drift, DriftKind
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, TriggerHead, is_on, is_removed
from ql3.model.tasks.locks import DEFAULT_SLOTS
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.plans import Plan, TaskChange, TriggerChange
from ql3.model.tasks.sandboxing import Writer
from ql3.operations.blackouts import writes as blackout_writes
from ql3.operations.operation import Call
from ql3.operations.tasks import followers
from ql3.store import lock_settings, task_sources


class OwnTask(NamedTuple):
    """A Task as the file declares it, and as it is stored."""

    task_id: str
    options: TaskOptions
    current: CurrentTask | None
    triggers: list[CurrentTrigger]


class DriftSurvey:
    """Collects the drift that remains after one manifest's Plan."""

    def __init__(
        self, call: Call, tasks: Mapping[str, TaskOptions], source: str | None, *, prune: bool
    ) -> None:
        self._call = call
        self._tasks = tasks
        self._source = source
        self._prune = prune
        self._found: defaultdict[DriftKind, list[str]] = defaultdict(list)
        self._followers: list[TriggerHead] = []
        self._used_locks: set[str] = set()
        if call.rights.project and call.rights.project.archived:
            self._note(drift.PROJECT_ARCHIVED, call.project_id)

    def result(self) -> list[Drift]:
        """Return all that was found, in the order of the kinds."""
        return [Drift.of(kind, self._found[kind]) for kind in drift.KINDS if kind in self._found]

    def look_at_own_tasks(
        self, tasks: list[OwnTask], plan: Plan, left_out: Collection[str], applier: Writer | None
    ) -> None:
        """Note how some Tasks differ after their Plan, and with an `applier` also where they run.

        The Triggers in `left_out` are passed over.
        """
        task_changes = {change.task.task_id: change for change in plan.tasks}
        trigger_changes = {change.trigger.trigger_id: change for change in plan.triggers}
        for task_id, options, current, triggers in tasks:
            self._used_locks.update(options.locks or ())
            if current is None:
                continue
            self._look_at_task(current, options, task_changes.get(task_id))
            if applier:
                self._look_at_sandbox(current, options, task_changes.get(task_id), applier)
            for trigger in triggers:
                trigger_id = trigger.head.trigger_id
                if trigger_id not in left_out:
                    self._look_at_trigger(trigger, options, trigger_changes.get(trigger_id))

    def look_at_chains(self) -> None:
        """Note the followers among those Tasks that wait in vain."""
        if self._followers:
            chains = followers.chains(self._call)
            for stranding in chains.stranded(chains.links(self._followers)):
                self._note(drift.TRIGGERS_STRANDED, stranding.follower.trigger_id)

    def look_at_locks(self, stated: Collection[str]) -> None:
        """Note the locks of the file's Tasks whose slots were set elsewhere."""
        unstated = self._used_locks.difference(stated)
        if not unstated:
            return
        for name, setting in lock_settings.of_project(self._call.db, self._call.project_id).items():
            is_pruned = self._prune and self._is_own(setting.source)
            if name in unstated and setting.slots != DEFAULT_SLOTS and not is_pruned:
                self._note(drift.LOCKS_UNSTATED, name)

    def look_at_blackouts(self, stated: Collection[str]) -> None:
        """Note the Blackouts that the file does not state. It never ends one made by hand."""
        for name, blackout in blackout_writes.current(self._call).items():
            if name in stated:
                continue
            if self._is_own(blackout.source):
                if not self._prune:
                    self._note(drift.BLACKOUTS_DROPPED, name)
            elif any(
                blackout.terms.selects(task_id, _labels(options))
                for task_id, options in self._tasks.items()
            ):
                self._note(drift.BLACKOUTS_EXTRA, name)

    def look_at_other_tasks(self) -> None:
        """Note the Project's Tasks that the file lacks. Each other file is named once."""
        other_files = set()
        for task in task_sources.of_project(self._call.db, self._call.project_id):
            if task.task_id in self._tasks:
                continue
            if task.source is None:
                self._note(drift.TASKS_UNMANAGED, task.task_id)
            elif not self._is_own(task.source):
                other_files.add(task.source)
            elif not self._prune:
                self._note(drift.TASKS_DROPPED, task.task_id)
        for source in sorted(other_files):
            self._note(drift.OTHER_FILES, source)

    def _look_at_task(
        self, current: CurrentTask, options: TaskOptions, change: TaskChange | None
    ) -> None:
        """Note a declared Task that stays disabled although the file does not say so."""
        task_id = current.head.task_id
        is_enabled = change.task.enabled if change else current.head.enabled
        if not is_enabled and options.enabled is UNSET:
            self._note(drift.TASKS_OFF, task_id)

    def _look_at_sandbox(
        self, current: CurrentTask, options: TaskOptions, change: TaskChange | None, writer: Writer
    ) -> None:
        """Note a declared Task that stays in another place than a new one would get."""
        task_id = current.head.task_id
        if options.sandbox is not UNSET:
            return
        task = change.task if change else current.stored.intact()
        command = sandboxing.command_of(task, self._call.schemas)
        if command and command.sandbox != sandboxing.is_sandboxed_by_default(command, writer):
            kind = drift.TASKS_SANDBOXED if command.sandbox else drift.TASKS_UNSANDBOXED
            self._note(kind, task_id)

    def _look_at_trigger(
        self, current: CurrentTrigger, options: TaskOptions, change: TriggerChange | None
    ) -> None:
        """Note a declared Task's Trigger that is extra, stays off or stays parked."""
        head = current.head
        is_gone = change.action == "remove" if change else is_removed(current)
        if is_gone:
            return
        stated = (options.triggers or {}).get(head.trigger_id)
        stays_on = (change.trigger.enabled or change.resumes) if change else is_on(current)
        if head.standalone and stated is None:
            self._note(drift.TRIGGERS_EXTRA, head.trigger_id)
        elif not stays_on:
            if options.enabled is UNSET and (stated is None or stated.enabled is UNSET):
                self._note(drift.TRIGGERS_OFF, head.trigger_id)
        elif head.state == "unsupported" and change is None and options.enabled is not False:
            self._note(drift.TRIGGERS_UNSUPPORTED, head.trigger_id)
        elif head.is_follower:
            self._followers.append(head)

    def _note(self, kind: DriftKind, item_id: str) -> None:
        self._found[kind].append(item_id)

    def _is_own(self, source: str | None) -> bool:
        return source is not None and source == self._source


def _labels(options: TaskOptions) -> dict[str, str]:
    return {key: value for key, value in (options.labels or {}).items() if value is not None}
