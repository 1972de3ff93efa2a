"""The way in which Variables change, whichever interface asks."""

from msgspec.structs import replace

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Forbidden, Invalid, error_context
from ql3.model.fields import check_id, check_size, check_text
from ql3.model.messages import Message
from ql3.model.variables import ENV_NAME, MAX_ENTRIES, MAX_VALUE, Marks, VariableEntry, joined
from ql3.operations.operation import Call, WriteResult
from ql3.operations.variables.views import VariableView, Viewer, marks_of
from ql3.store import variable_uses, variables

_EXEC_LIMIT = 131_071
"""The most bytes that Linux passes to a program in one `NAME=value`."""
_MAX_NOTE_SIZE = 1024


class VariablesSaved(WriteResult, kw_only=True):
    """The Variables that changed."""

    variables: list[VariableView] = []
    warnings: list[str] = []
    shareable: list[str] = []
    """Those that are new and private for lack of a choice, though some Task takes `*`."""


class Editor:
    """Changes Variables for one call. Changes take turns, so none undoes another.

    A Variable is authorized first, alone or by opening it, and only then can it be saved.
    """

    def __init__(self, call: Call) -> None:
        call.db.lock("secrets")
        self.result = VariablesSaved(status="unchanged")
        self._call = call
        self._viewer = Viewer(call)
        self._has_wildcard = variable_uses.has_wildcard(call.db, call.project_id)
        self._new_marks: dict[str, Marks] = {}

    def open(
        self, name: str, *, shared: bool | None = None, masked: bool | None = None
    ) -> list[VariableEntry]:
        """Authorize a change to a Variable, and return its entries. A new one has none."""
        call = self._call
        check(name, [])
        self.authorize(name, shared=shared, masked=masked)
        variable = variables.find(call.db, call.keyring, call.project_id, name)
        return variable.entries if variable else []

    def authorize(
        self, name: str, *, shared: bool | None = None, masked: bool | None = None
    ) -> None:
        """Refuse a caller who may not change a Variable, or not give it these marks."""
        call = self._call
        old = variables.find_marks(call.db, call.project_id, name)
        new = old or Marks()
        if shared is not None:
            new = replace(new, shared=shared, unreviewed=False)
        if masked is not None:
            new = replace(new, masked=masked)

        # An app without a limit also keeps a subscription's secrets, which it cannot read.
        if call.rights.credential.variables is not None:
            self.check_reach(name, shared=(old or new).shared)
        if old and _exposes(old, new):
            _require_trusted_person(call)
        self._viewer.receivers.check_change(name, shared=new.shared or bool(old and old.shared))

        self._new_marks[name] = new
        if old is None and shared is None and self._has_wildcard and ENV_NAME.fullmatch(name):
            self.result.shareable.append(name)

    def check_reach(self, name: str, *, shared: bool) -> None:
        """Refuse a Variable that the caller's credential may not see."""
        if not self._call.rights.credential.reaches(name, shared=shared):
            raise Forbidden(
                "{name} is not among the Variables that this credential was given",
                reason="token_limited",
                name=name,
            )

    def save(self, name: str, entries: list[VariableEntry]) -> VariablesSaved:
        """Store a new version of a Variable with its marks, and return the result so far."""
        call = self._call
        check(name, entries)
        marks = self._new_marks[name]
        is_new = variables.find_marks(call.db, call.project_id, name) is None
        saved = variables.save(call.db, call.keyring, call.project_id, name, entries, call.now_ms)
        variables.set_marks(call.db, call.project_id, name, marks)

        all_are_new = saved.version == 1 and self.result.status != "updated"
        self.result.status = "created" if all_are_new else "updated"
        self.result.variables.append(self._viewer.view_of(saved, marks))
        self.result.warnings.extend(_warnings(name, entries, is_new=is_new))
        return self.result

    def save_marks(self, name: str) -> None:
        """Store a Variable's marks if they differ. That makes no version."""
        call = self._call
        marks = self._new_marks[name]
        if marks != marks_of(call, name):
            variables.set_marks(call.db, call.project_id, name, marks)
            self.result.status = "updated"
            self.result.variables.append(self._viewer.view(name))

    def delete(self, name: str) -> None:
        """Delete a Variable with all of its versions, or raise `NotFound`."""
        call = self._call
        self.authorize(name)
        view = self._viewer.view(name)
        variables.delete(call.db, call.project_id, name)
        self.result.status = "updated"
        if view.tasks:
            self.result.warnings.append(_loss_warning(view))


def _exposes(old: Marks, new: Marks) -> bool:
    """Return whether new marks let a stored value reach further jobs, or logs."""
    return (new.shared and not old.shared) or (old.masked and not new.masked)


def _require_trusted_person(call: Call) -> None:
    if not call.rights.credential.is_personal:
        raise Forbidden("no job or app may share or unmask a Variable")
    call.rights.require("secret.manage", Assurance.DELEGATED)


def new_entry(call: Call, value: str, note: str = "") -> VariableEntry:
    """Return an entry with a new id. Make an `Editor` first, which takes the lock."""
    return VariableEntry(
        entry_id=variables.new_entry_id(call.db),
        value=value,
        note=note,
        created_at_ms=call.now_ms,
        updated_at_ms=call.now_ms,
    )


def check(name: str, entries: list[VariableEntry]) -> None:
    """Refuse a Variable whose name is unfit or whose entries are past a limit."""
    check_id("name", name)
    if name.startswith("QL3_"):
        raise Invalid("names that start with QL3_ are reserved")
    with error_context(name):
        if len(entries) > MAX_ENTRIES:
            raise Invalid("a Variable takes at most {limit} entries", limit=MAX_ENTRIES)
        whole_value = "&".join(entry.value for entry in entries)
        check_size(Message("the value"), whole_value, MAX_VALUE, least=0)
        for entry in entries:
            check_text(Message("the note"), entry.note, _MAX_NOTE_SIZE, least=0)


def _warnings(name: str, entries: list[VariableEntry], *, is_new: bool) -> list[Message]:
    """Return what would keep a job from receiving this Variable."""
    warnings = []
    if len(f"{name}={joined(entries)}".encode()) > _EXEC_LIMIT:
        warnings.append(
            Message(
                "{name} is too large for Linux to pass to a job, so only a script that QingLong's "
                "task command starts gets it; for others, keep it in a file and pass the path",
                name=name,
            )
        )
    if is_new and not ENV_NAME.fullmatch(name):
        warnings.append(
            Message(
                "{name} is stored, but no environment variable can have that name; "
                "rename it, or give it to a Task with `ql3 task edit TASK --secret NAME={name}`",
                name=name,
            )
        )
    return warnings


def _loss_warning(deleted: VariableView) -> Message:
    """Return the warning that some Tasks no longer get a Variable."""
    tasks = ", ".join(deleted.tasks)
    if deleted.more_tasks:
        tasks = Message("{tasks} and more", tasks=tasks)
    return Message(
        "a Task that names {name} now fails, and these no longer get it: {tasks}",
        name=deleted.name,
        tasks=tasks,
    )
