"""Keeps the Tasks of a deployment on one node when it moves into a cluster."""

from collections.abc import Iterator
from typing import NamedTuple

from ql3.model.fields import PAGE
from ql3.model.ids import new_id
from ql3.model.tasks import placement
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.sandboxing import command_of
from ql3.operations.deployment import bootstrap
from ql3.store import audit, backfill_changes, definitions, deployment_paths, plans, task_lists
from ql3.store.database import Database


class _Page(NamedTuple):
    project_id: str
    tasks: list[CurrentTask]


def check_choice(db: Database, choice: str | None) -> None:
    """Refuse a bad choice of node, or none while some Task names no node."""
    if choice is not None:
        placement.label_of(choice)
    elif any(_unbound_tasks(db, Schemas())):
        raise placement.choice_needed()


def bind(db: Database, choice: str | None) -> int:
    """Give each Task that names no node a revision that does, and return their number.

    The Triggers that fired before are repinned, and stale ones stay stale.
    """
    label = choice and placement.label_of(choice)
    if not label:
        return 0
    schemas = Schemas()
    count = 0
    for project_id, tasks in _unbound_tasks(db, schemas):
        planner = Planner(project_id, schemas, db.now_ms())
        triggers = definitions.triggers_of(db, [(project_id, task.head.task_id) for task in tasks])
        for task in tasks:
            wanted = task.stored.read().with_config({"node": label}).normalized(schemas)
            pin = planner.task(task, wanted)
            if task.head.enabled:
                planner.repin(_pinned_to_head(task, triggers[project_id, wanted.task_id]), pin)
        _commit(db, planner)
        count += len(tasks)
    return count


def _unbound_tasks(db: Database, schemas: Schemas) -> Iterator[_Page]:
    """Yield the Tasks that any node could run, other than archived ones."""
    for project_id in deployment_paths.project_ids(db):
        after = ""
        while tasks := task_lists.task_page(db, project_id, after, PAGE, only="current"):
            after = tasks[-1].head.task_id
            if unbound := [task for task in tasks if _is_unbound(task, schemas)]:
                yield _Page(project_id, unbound)


def _is_unbound(task: CurrentTask, schemas: Schemas) -> bool:
    command = command_of(task.stored.intact(), schemas)
    return command is not None and command.node is None


def _pinned_to_head(task: CurrentTask, triggers: list[CurrentTrigger]) -> list[CurrentTrigger]:
    return [each for each in triggers if each.head.task_revision == task.head.revision]


def _commit(db: Database, planner: Planner) -> None:
    """Write a Plan, with an audit row in the oldest owner's name for each change."""
    plan = planner.plan
    mutation_ids = plan.mutation_ids(new_id())
    plans.apply(db, planner.schemas, plan, mutation_ids, planner.now_ms)
    backfill_changes.apply(db, plan, planner.now_ms)
    owner = bootstrap.oldest_owner(db)
    events = [
        audit.Event(
            event_id=mutation_id,
            request_id=mutation_ids[0],
            at_ms=planner.now_ms,
            operation=f"{change.subject}.{change.action}",
            project_id=planner.project_id,
            user_id=owner,
            target=change.id,
            outcome="changed",
            reason="folder_owner",
        )
        for mutation_id, change in zip(mutation_ids, plan.changes(), strict=True)
    ]
    audit.append(db, events)
