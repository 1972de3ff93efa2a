"""Chooses the few Tasks that matter most, without looking at the others."""

from typing import Literal, NamedTuple

from ql3.operations.operation import Call
from ql3.operations.tasks import followers
from ql3.store import failures, health, timelines

Concern = Literal["failing", "missed", "stopped", "running", "due"]
"""Why a Task is chosen. Of several, the first in this list counts."""


class Choice(NamedTuple):
    """The chosen Tasks in order, each with its concern, and the concerns that did not all fit."""

    tasks: dict[str, Concern]
    cut: list[Concern]


def most_pressing(call: Call, limit: int) -> Choice:
    """Return up to `limit` Tasks: failing, missed, stopped or running, and then due soonest."""
    tasks: dict[str, Concern] = {}
    cut: list[Concern] = []
    for concern, task_ids in _candidates(call, limit + 1).items():
        for task_id in task_ids:
            if len(tasks) < limit:
                tasks.setdefault(task_id, concern)
        if not tasks.keys() >= set(task_ids):
            cut.append(concern)
    return Choice(tasks=tasks, cut=cut)


def _candidates(call: Call, limit: int) -> dict[Concern, list[str]]:
    """Return the first Tasks of each concern."""
    db = call.db
    project_id = call.project_id
    stopped = [head.task_id for head in health.stopped_triggers(db, project_id, limit)]
    if len(set(stopped)) < limit:
        stopped += [found.follower.task_id for found in followers.chains(call).all_stranded()]
    return {
        "failing": [run.task_id for run in failures.failing(db, project_id, limit)],
        "missed": [miss.task_id for miss in failures.missed(db, project_id, limit)],
        "stopped": stopped,
        "running": timelines.running_task_ids(db, project_id, limit),
        "due": [head.task_id for head in health.upcoming(db, project_id, limit)],
    }
