"""Tells whoever makes a change, and the channels, of the followers that it strands."""

from ql3.model.messages import Message
from ql3.model.sentences import outlook
from ql3.model.tasks.plans import Plan
from ql3.model.tasks.stranding import Stranding
from ql3.operations.operation import Call
from ql3.store import notices, stranding

_MAX_WARNINGS = 10


def chains(call: Call) -> stranding.Chains:
    """Return the chains of the call's Project."""
    return stranding.Chains(call.db, call.schemas, call.project_id)


def warnings(call: Call, plan: Plan) -> list[str]:
    """Return a warning for each follower that a Plan would strand."""
    return _worded(stranding.caused_by(call.db, call.schemas, call.project_id, plan))


def announce(call: Call, plan: Plan) -> list[str]:
    """Return the same warnings, and queue their notices. Call it just before writing the Plan."""
    found = stranding.caused_by(call.db, call.schemas, call.project_id, plan)
    # An alert refers to its Task's row, which a new Task does not have yet.
    new_task_ids = {change.task.task_id for change in plan.tasks if change.action == "create"}
    stored = [stranded for stranded in found if stranded.follower.task_id not in new_task_ids]
    notices.report(call.db, stranding.alerts(call.project_id, stored), call.now_ms)
    return _worded(found)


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
