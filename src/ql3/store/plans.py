"""Applies a Plan. Every change to a Task or a Trigger goes through here, inside one transaction."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ql3.model.errors import Conflict
from ql3.model.fields import pages
from ql3.model.runs.takeovers import SupersededRun
from ql3.model.tasks.commands import QL3
from ql3.model.tasks.definitions import FAVORITE_LABEL, Schemas, Task
from ql3.model.tasks.heads import Purpose, TaskHead
from ql3.model.tasks.plans import Plan, TaskChange
from ql3.store import (
    alert_reviews,
    blackout_skips,
    channel_uses,
    conclusions,
    definitions,
    expectation_changes,
    lock_uses,
    members,
    purposes,
    reused_ids,
    runs,
    search_texts,
    takeovers,
    task_numbers,
    trigger_events,
    variable_uses,
)
from ql3.store.database import Database, Key, encode
from ql3.store.head_labels import has_label, labels_column
from ql3.store.trigger_writes import TriggerWriter


class Effects(NamedTuple):
    """What a Plan did besides its own changes."""

    stale_trigger_ids: list[str]
    superseded_runs: list[SupersededRun]


class _TaskRevisionRow(msgspec.Struct, kw_only=True):
    """A row of `task_revisions`."""

    project_id: str
    task_id: str
    revision: int
    content: str
    content_digest: str
    supplement: str | None
    mutation_id: str
    occurred_at_ms: int
    effective_at_ms: int


def apply(
    db: Database, schemas: Schemas, plan: Plan, mutation_ids: list[str], now_ms: int
) -> Effects:
    """Write a Plan, and return what that did to other Triggers and to waiting Runs.

    `mutation_ids` has one id for each change, in the order of `plan.changes()`.
    """
    task_count = len(plan.tasks)
    old_heads = conclusions.lock_with_followers(db, plan.edited_tasks(), also=_tasks_to_lock(plan))
    if old_heads:
        blackout_skips.take_back(db, schemas, old_heads, now_ms)
    old_triggers = definitions.triggers_of(db, old_heads)
    new_heads = _write_tasks(db, plan, old_heads, mutation_ids[:task_count], now_ms)
    search_texts.save(db, plan, new_heads, old_triggers)
    reused_ids.forget_predecessors(db, plan, old_heads)
    _write_members(db, plan, old_heads)
    _index_uses(db, plan, old_heads, new_heads)
    expectation_changes.apply(db, plan, now_ms)

    edited_tasks = [key for key in new_heads if key in old_heads]
    writer = TriggerWriter(db, schemas, plan, old_heads | new_heads, old_triggers, now_ms)
    stale = writer.write(mutation_ids[task_count:], edited_tasks)
    # This comes last, since it depends on the Triggers, and may fire those of followers.
    superseded = takeovers.supersede(db, schemas, runs.waiting(db, edited_tasks), now_ms)
    alert_reviews.review(db, edited_tasks, now_ms)
    return Effects(stale_trigger_ids=stale, superseded_runs=superseded)


def lock_ahead(db: Database, project_id: str, task_ids: Iterable[str]) -> None:
    """Lock the Tasks of several Plans, with their followers, in one id order."""
    if not db.ROW_LOCKS:
        return
    keys = {(project_id, task_id) for task_id in task_ids}
    for page in pages(list(keys)):
        keys |= trigger_events.followers_of(db, page)
    for page in pages(sorted(keys)):
        definitions.lock_tasks(db, page)


def _tasks_to_lock(plan: Plan) -> set[Key]:
    """Return the Tasks that a Plan changes or pins, or whose membership it changes."""
    keys = {change.key for change in plan.tasks}
    keys.update((change.trigger.project_id, change.trigger.task_id) for change in plan.triggers)
    keys.update((member.project_id, member.task_id) for member in plan.members)
    return keys


def _write_tasks(
    db: Database, plan: Plan, old_heads: dict[Key, TaskHead], mutation_ids: list[str], now_ms: int
) -> dict[Key, TaskHead]:
    """Append a Plan's Task revisions, and return the heads that are to point to them."""
    heads: dict[Key, TaskHead] = {}
    unused_ids = iter(mutation_ids)
    for changes in pages(plan.tasks):
        rows = []
        for change in changes:
            old_head = heads.get(change.key) or old_heads.get(change.key)
            _check_task_is_next(change.task, old_head)
            occurred_at_ms = plan.time_of_revision(change.task.task_id, old_head, now_ms)
            heads[change.key] = head_after(change, old_head, occurred_at_ms)
            rows.append(
                _TaskRevisionRow(
                    project_id=change.task.project_id,
                    task_id=change.task.task_id,
                    revision=change.task.revision,
                    content=change.hashed.content.decode(),
                    content_digest=change.hashed.digest,
                    supplement=encode(change.supplement) if change.supplement else None,
                    mutation_id=next(unused_ids),
                    occurred_at_ms=occurred_at_ms,
                    effective_at_ms=now_ms,
                )
            )
        db.insert("task_revisions", rows)

    task_numbers.assign(
        db, [head for key, head in heads.items() if _needs_number(head, old_heads.get(key))]
    )
    purposes.check_unique(db, [heads[key] for key in sorted(heads)])
    return heads


def _write_members(db: Database, plan: Plan, old_heads: dict[Key, TaskHead]) -> None:
    """Store a Plan's members, and release those that a file takes over."""
    members.save(db, plan.members)
    taken_over = [
        change.task
        for change in plan.tasks
        if change.source and change.key in old_heads and not old_heads[change.key].source
    ]
    if taken_over:
        members.release(db, taken_over[0].project_id, [task.task_id for task in taken_over])


def _index_uses(
    db: Database, plan: Plan, old_heads: dict[Key, TaskHead], new_heads: dict[Key, TaskHead]
) -> None:
    """Index anew the Variables, locks and channels of the Tasks that a Plan changes."""
    newest = {change.key: change.as_read() for change in plan.tasks}
    for tasks in pages(list(newest.values())):
        edited = [task.task_id for task in tasks if (task.project_id, task.task_id) in old_heads]
        variable_uses.remove(db, tasks[0].project_id, edited)
        lock_uses.remove(db, tasks[0].project_id, edited)
        channel_uses.remove(db, tasks[0].project_id, edited)
        channel_uses.add(db, tasks)  # An archived Task's last Run may still have something to say.
        lasting = [task for task in tasks if _is_lasting(new_heads[task.project_id, task.task_id])]
        variable_uses.add(db, lasting)
        lock_uses.add(db, lasting)


def _is_lasting(head: TaskHead) -> bool:
    return not head.archived and head.purpose != "trial"


def head_after(change: TaskChange, old_head: TaskHead | None, occurred_at_ms: int) -> TaskHead:
    """Return the head for a Task's new revision. A new Task's is still to be numbered."""
    task = change.task
    labels = labels_column(task.labels)
    purpose, subject = _purpose_after(change, old_head)
    is_new = old_head is None or reused_ids.is_another_task(change, old_head)
    return TaskHead(
        project_id=task.project_id,
        task_id=task.task_id,
        revision=task.revision,
        content_digest=change.hashed.digest,
        name=task.name,
        labels=labels,
        enabled=task.enabled,
        archived=change.archived,
        source=change.source,
        created_at_ms=old_head.created_at_ms if old_head else occurred_at_ms,
        updated_at_ms=occurred_at_ms,
        purpose=purpose,
        subject=subject,
        favorite=_is_favorite_after(labels, None if is_new else old_head),
        number=old_head.number if old_head else change.qinglong_number or 0,
        from_qinglong=old_head.from_qinglong if old_head else change.qinglong_number is not None,
    )


def _purpose_after(change: TaskChange, old_head: TaskHead | None) -> tuple[Purpose, str | None]:
    """Return a Task's purpose and subject. Only a change of its content can alter them."""
    if change.trial_of:
        return "trial", change.trial_of
    if old_head and change.action != "update" and not change.reuses_id:
        return old_head.purpose, old_head.subject
    spec = change.task.spec
    if spec.schema == QL3 and "subscription" in spec.config:
        return "subscription", spec.config["subscription"]["folder"]
    if spec.schema == QL3 and "packages" in spec.config:
        return "packages", spec.config["packages"]["manager"]
    return "ordinary", None


def _is_favorite_after(labels: str, old_head: TaskHead | None) -> bool:
    """Return whether a Task is a favorite. Gaining or losing the label decides that anew."""
    is_labelled = has_label(labels, FAVORITE_LABEL)
    if old_head and is_labelled == has_label(old_head.labels, FAVORITE_LABEL):
        return old_head.favorite
    return is_labelled


def _needs_number(head: TaskHead, old_head: TaskHead | None) -> bool:
    """Return whether a Task is new, or takes an adopted number where another may have it."""
    return old_head is None or (head.from_qinglong and head.purpose != old_head.purpose)


def _check_task_is_next(task: Task, head: TaskHead | None) -> None:
    """Refuse a Task revision that does not directly follow the locked head: compare-and-set."""
    if head is None and task.revision != 1:
        raise Conflict(
            "Task {task} does not exist, which is not what the change expects;"
            " look again and retry",
            task=task.task_id,
        )
    if head and task.revision != head.revision + 1:
        raise Conflict(
            "Task {task} is at revision {revision}, which is not what the change expects;"
            " look again and retry",
            task=task.task_id,
            revision=head.revision,
        )
