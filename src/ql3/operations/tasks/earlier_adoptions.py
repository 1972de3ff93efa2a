"""Matches a crontab's rows with what release 0.1.0 made of the same lines.

That release named Tasks differently, left guards as they were, and masked every Variable.
"""

from msgspec import UNSET

from ql3.model import hints
from ql3.model.adoption import TaskRow, VariableRow
from ql3.model.messages import Message
from ql3.model.tasks.definitions import Task
from ql3.model.tasks.stored_options import options_of
from ql3.operations.operation import Call
from ql3.operations.tasks.adoption_ledger import Ledger
from ql3.store import definitions, revisions, variables
from ql3.store.adoption_records import TASK_ITEM, VARIABLE_ITEM


def recognize_task(call: Call, ledger: Ledger, row: TaskRow) -> None:
    """Turn a row back into what was adopted of it, and say how to bring that up to date."""
    if row.former_id and ledger.find(TASK_ITEM + row.former_id):
        row.task_id = row.former_id
    if row.unguarded_command and ledger.find(TASK_ITEM + row.task_id):
        _recognize_guard(call, row)


def recognize_variable(call: Call, ledger: Ledger, row: VariableRow) -> None:
    """Say how to unmask a Variable that was adopted masked, and would not be now."""
    if not row.masked and ledger.find(VARIABLE_ITEM + row.name):
        _recognize_masking(call, row)


def _recognize_guard(call: Call, row: TaskRow) -> None:
    key = call.key(row.task_id)
    current = definitions.tasks(call.db, {key}).get(key)
    if current is None or row.options is None:
        return
    first = revisions.get(call.db, Task, key, 1).stored.intact()
    if first is None or options_of(first, call.schemas).idle_exit is not UNSET:
        return

    task = current.stored.intact()
    if task and options_of(task, call.schemas).command == row.unguarded_command:
        guarded = row.options.command
        command = hints.command(
            "ql3 task edit {task} --idle-exit {exit} --repin -- {words}",
            task=row.task_id,
            exit=row.options.idle_exit,
            words=[guarded] if isinstance(guarded, str) else guarded,
        )
        reason = Message(
            "its Task is from before that, so a false guard still fails the Run; use: {command}",
            command=command,
        )
        row.reasons.append(reason)
    row.options.command = row.unguarded_command
    row.options.idle_exit = UNSET


def _recognize_masking(call: Call, row: VariableRow) -> None:
    marks = variables.find_marks(call.db, call.project_id, row.name)
    if marks and marks.masked:
        reason = Message(
            "it looks like a plain setting, but logs mask it; to show it: "
            "`ql3 var mark {variable} --no-mask`",
            variable=row.name,
        )
        row.reasons = [reason]
