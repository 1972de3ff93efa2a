"""Tells whoever reuses an archived Task's id what comes with that id."""

from ql3.model.messages import Message
from ql3.model.tasks.plans import Plan
from ql3.operations.operation import Call
from ql3.store import task_sources

_MAX_WARNINGS = 10


def in_plan(plan: Plan) -> list[str]:
    """Return the Tasks of a Plan that continue an archived one's history."""
    return [change.task.task_id for change in plan.tasks if change.reuses_id]


def warnings(call: Call, task_ids: list[str]) -> list[str]:
    """Return a bounded number of warnings about such Tasks."""
    if not task_ids:
        return []
    hooked = task_sources.with_webhooks(call.db, call.project_id, call.now_ms)
    # A cut list keeps what matters most.
    task_ids = sorted(task_ids, key=lambda task_id: task_id not in hooked)
    sentences: list[str] = [
        _warning(task_id, has_webhook=task_id in hooked) for task_id in task_ids[:_MAX_WARNINGS]
    ]
    if len(task_ids) > _MAX_WARNINGS:
        count = len(task_ids) - _MAX_WARNINGS
        sentences.append(
            Message("{count:,} more Tasks continue the history of archived ones", count=count)
        )
    return sentences


def _warning(task_id: str, *, has_webhook: bool) -> Message:
    if has_webhook:
        return Message(
            "{task} continues the history of the archived Task with that id, "
            "whose webhook tokens start it too; see `ql3 token list`",
            task=task_id,
        )
    return Message("{task} continues the history of the archived Task with that id", task=task_id)
