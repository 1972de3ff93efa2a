"""Variables as lists show them: with their receivers, and without their values."""

from ql3.model.errors import Damaged, NotFound
from ql3.model.fields import Record
from ql3.model.variables import Marks
from ql3.operations.operation import Call
from ql3.operations.variables.receivers import Receivers
from ql3.store import variables
from ql3.store.variables import Variable

_TASKS_IN_A_LIST = 3


class EntryView(Record):
    """An entry without its value."""

    entry_id: int
    note: str
    enabled: bool


class VariableView(Record):
    """A Variable without its values."""

    name: str
    version: int
    updated_at_ms: int
    entries: list[EntryView]
    damaged: bool = False
    shared: bool = False
    masked: bool = True
    tasks: list[str] = []
    """The ids of some Tasks that receive it. A subscription stands for its scripts too."""
    more_tasks: bool = False
    """Whether further Tasks receive it."""


def marks_of(call: Call, name: str) -> Marks:
    """Return a Variable's marks, or raise `NotFound`."""
    marks = variables.find_marks(call.db, call.project_id, name)
    if marks is None:
        raise NotFound("there is no Variable {name}; see `ql3 var list`", name=name)
    return marks


class Viewer:
    """Makes views of Variables. The Tasks behind each pattern are looked up once for all."""

    def __init__(self, call: Call, task_limit: int = _TASKS_IN_A_LIST) -> None:
        self._call = call
        self._task_limit = task_limit
        self.receivers = Receivers(call, limit=task_limit + 1)

    def view(self, name: str) -> VariableView:
        """Return the view of a Variable's newest version, even if that is damaged."""
        call = self._call
        marks = marks_of(call, name)
        try:
            return self.view_of(variables.get(call.db, call.keyring, call.project_id, name), marks)
        except Damaged:
            view = self.view_of(variables.unopened(call.db, call.project_id, name), marks)
            view.damaged = True
            return view

    def view_of(self, variable: Variable, marks: Marks) -> VariableView:
        """Return the view of a Variable that is at hand. The most powerful Tasks are named."""
        entries = [
            EntryView(entry_id=entry.entry_id, note=entry.note, enabled=entry.enabled)
            for entry in variable.entries
        ]
        uses = self.receivers.of(variable.name, shared=marks.shared)
        task_ids = list(dict.fromkeys(use.task_id for use in uses))
        return VariableView(
            name=variable.name,
            version=variable.version,
            updated_at_ms=variable.updated_at_ms,
            entries=entries,
            shared=marks.shared,
            masked=marks.masked,
            tasks=sorted(task_ids[: self._task_limit]),
            more_tasks=len(task_ids) > self._task_limit,
        )
