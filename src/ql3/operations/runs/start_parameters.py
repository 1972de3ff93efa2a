"""The values that a start gives to a Task's parameters, from a person or from a webhook."""

from collections.abc import Mapping

from ql3.model.errors import Invalid
from ql3.model.fields import Record
from ql3.model.tasks.commands import Command
from ql3.model.tasks.parameters import check_given
from ql3.model.variables import selects
from ql3.operations.operation import Call
from ql3.store import variables


class Delivery(Record, kw_only=True):
    """What a webhook's sender sent. A Task without parameters ignores all of it."""

    named: dict[str, str] = {}
    """The values that were meant as parameters, so an unknown name is refused."""
    payload: dict[str, str] = {}
    """The other fields of the body. Those that the Task does not declare are ignored."""

    def values(self, declared: Mapping[str, str]) -> dict[str, str]:
        """Return the values that it gives to a Task with these parameters."""
        if not declared:
            return {}
        fitting = {name: value for name, value in self.payload.items() if name in declared}
        return fitting | self.named


def check(call: Call, task_id: str, command: Command, given: Mapping[str, str]) -> None:
    """Refuse values that a Task does not take, or that would not reach its job."""
    check_given(task_id, command.parameters, given)
    if not (given and command.variables):
        return
    # Only `*` can match here, since no Task declares a name that another pattern of its matches.
    for name, marks in variables.all_marks(call.db, call.project_id).items():
        is_taken = any(selects(pattern, name, shared=marks.shared) for pattern in command.variables)
        if name in given and is_taken:
            raise Invalid(
                "{name} cannot be set, since {task} receives the Variable of that name; "
                "rename one of them",
                name=name,
                task=task_id,
            )
