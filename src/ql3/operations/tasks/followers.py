"""Tells whoever makes a change, and the channels, of followers that will wait in vain."""

from ql3.model.messages import Message
from ql3.model.sentences import outlook
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.stranding import Stranding
from ql3.operations.operation import Call
from ql3.store import fan_in_upstreams, notices, stranding

_MAX_WARNINGS = 10


def chains(call: Call) -> stranding.Chains:
    """Return the chains of the call's Project."""
    return stranding.Chains(call.db, call.schemas, call.project_id)


def warnings(call: Call, plan: Plan) -> list[str]:
    """Return a warning for each follower that a Plan would strand, or leave no due time."""
    found = stranding.caused_by(call.db, call.schemas, call.project_id, plan)
    return _worded(found) + _unshared(call, plan)


def announce(call: Call, plan: Plan) -> list[str]:
    """Return the same warnings, and queue their notices. Call it just before writing the Plan."""
    found = stranding.caused_by(call.db, call.schemas, call.project_id, plan)
    # An alert refers to its Task's row, which a new Task does not have yet.
    new_task_ids = {change.task.task_id for change in plan.tasks if change.action == "create"}
    stored = [stranded for stranded in found if stranded.follower.task_id not in new_task_ids]
    notices.report(call.db, stranding.alerts(call.project_id, stored), call.now_ms)
    return _worded(found) + _unshared(call, plan)


def _unshared(call: Call, plan: Plan) -> list[str]:
    """Return a warning for each fan-in whose Tasks will share no due time."""
    if not fan_in_upstreams.are_concerned(call.db, call.project_id, plan):
        return []
    from ql3.store import shared_times  # Few changes need it.

    found = shared_times.caused_by(call.db, call.schemas, call.project_id, plan, call.now_ms)
    sentences: list[str] = [
        Message(
            "{trigger} will not fire by itself: {tasks} share no due time. Give them one schedule"
            " or a common upstream, or start each with the same --for",
            trigger=fan_in.trigger_id,
            tasks=", ".join(fan_in.task_ids),
        )
        for fan_in in found[:_MAX_WARNINGS]
    ]
    if len(found) > _MAX_WARNINGS:
        count = len(found) - _MAX_WARNINGS
        sentences.append(Message("{count:,} more afterAll Triggers have no due time", count=count))
    return sentences


def _worded(found: list[Stranding]) -> list[str]:
    sentences: list[str] = []
    for stranded in found[:_MAX_WARNINGS]:
        finding = stranded.finding()
        template = outlook.SENTENCES[finding.code].sentence
        sentences.append(Message(template, **finding.values))
    if len(found) > _MAX_WARNINGS:
        sentences.append(
            Message("{count:,} more followers are stranded", count=len(found) - _MAX_WARNINGS)
        )
    return sentences
