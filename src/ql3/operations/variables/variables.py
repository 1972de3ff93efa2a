"""Variables. No change here touches a Task, so none makes a Trigger stale."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Damaged, NotFound
from ql3.model.fields import (
    PAGE,
    Record,
    RevisionNumber,
    RowId,
)
from ql3.model.variables import (
    MAX_ENTRIES,
    VariableEntry,
    shareable,
)
from ql3.operations.access.credentials import Rotated
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    operation,
)
from ql3.operations.variables.editing import Editor, VariablesSaved, new_entry
from ql3.operations.variables.views import VariableView, Viewer, marks_of
from ql3.store import adoption_records, channels, logins, variable_uses, variables
from ql3.store.database import Database
from ql3.store.keys import Keyring
from ql3.store.variables import Variable

_MAX_TARGET_LENGTH = 1024


class ValueChanged(Conflict):
    """An entry's value is no longer the one that the caller saw."""


class VariableWrite(WriteRequest, kw_only=True):
    """A request to change one Variable."""

    name: str


class RenameVariable(VariableWrite, kw_only=True):
    """A request to give a Variable a name that is not in use."""

    new_name: str


class MarkingWrite(WriteRequest, kw_only=True):
    """A request that may say how Variables are treated. What it leaves out stays as it is."""

    shared: bool | None = None
    """Whether the Tasks that take `*` get them. A new Variable is private unless this says so."""
    masked: bool | None = None
    """False marks values that are no secret, and so are not masked in logs."""


class MarkVariables(MarkingWrite, kw_only=True):
    """A request to change how Variables are treated, and not their values."""

    names: Annotated[list[str], Meta(max_length=10_000)]


class SetVariables(MarkingWrite, kw_only=True):
    """A request to give each of these Variables one value."""

    values: Annotated[dict[str, str], Meta(max_length=10_000)]
    note: str | None = None


class AddEntry(MarkingWrite, kw_only=True):
    """A request to append an entry."""

    name: str
    value: str
    note: str = ""


class EntryWrite(VariableWrite, kw_only=True):
    """A request to change one entry."""

    entry_id: RowId


class EditEntry(EntryWrite, kw_only=True):
    """A request to change the fields of an entry that are given."""

    value: str | UnsetType = UNSET
    note: str | UnsetType = UNSET
    enabled: bool | UnsetType = UNSET
    position: Annotated[int, Meta(ge=1, le=MAX_ENTRIES)] | UnsetType = UNSET
    seen_version: RevisionNumber | None = None
    """Refuses the change if the entry's value is no longer what it was at this version."""


class InspectVariable(Request, kw_only=True):
    """A request for a Variable without its values."""

    name: str


class Sharing(Record, kw_only=True):
    """The Variables that `*` could match, by their kinds."""

    taken: bool
    """Whether the Project has a Task or a subscription that takes `*`."""
    private: list[str]
    unreviewed: list[str]
    """Those that an upgrade left shared, and whose kind nobody has chosen since."""


class ReadVariable(Request, kw_only=True):
    """A request for a Variable's values, by default the newest."""

    name: str
    version: RevisionNumber | None = None


@operation("variable.set", "secret.manage")
def set_variables(call: Call, request: SetVariables) -> VariablesSaved:
    """Give each Variable one entry with this value, in place of those it has."""
    call.event.target = ", ".join(request.values)[:_MAX_TARGET_LENGTH]
    editor = Editor(call)
    for name, value in request.values.items():
        try:
            old_entries = editor.open(name, shared=request.shared, masked=request.masked)
        except Damaged:
            # Left in place, it would fail every `verify` and every rotation of the key.
            variables.drop_newest(call.db, call.project_id, name)
            old_entries = []
        first = old_entries[0] if old_entries else new_entry(call, "")
        note = first.note if request.note is None else request.note
        entry = replace(first, value=value, note=note, enabled=True)
        if old_entries == [entry]:
            editor.save_marks(name)
        else:
            entry.updated_at_ms = call.now_ms
            editor.save(name, [entry])
    return editor.result


@operation("variable.add_entry", "secret.manage")
def add_entry(call: Call, request: AddEntry) -> VariablesSaved:
    """Append an entry. A job receives the enabled entries joined with `&`."""
    editor = Editor(call)
    entries = editor.open(request.name, shared=request.shared, masked=request.masked)
    entries.append(new_entry(call, value=request.value, note=request.note))
    return editor.save(request.name, entries)


@operation("variable.edit_entry", "secret.manage")
def edit_entry(call: Call, request: EditEntry) -> VariablesSaved:
    """Change an entry's value, note, switch or position."""
    editor = Editor(call)
    entries = editor.open(request.name)
    entry = _requested_entry(entries, request)
    if request.seen_version:
        _check_value_unchanged(call, request, entry)
    if request.value is not UNSET:
        entry.value = request.value
    if request.note is not UNSET:
        entry.note = request.note
    if request.enabled is not UNSET:
        entry.enabled = request.enabled
    entry.updated_at_ms = call.now_ms
    if request.position is not UNSET:
        entries.remove(entry)
        entries.insert(request.position - 1, entry)
    return editor.save(request.name, entries)


@operation("variable.remove_entry", "secret.manage")
def remove_entry(call: Call, request: EntryWrite) -> VariablesSaved:
    """Remove one entry."""
    editor = Editor(call)
    entries = editor.open(request.name)
    entries.remove(_requested_entry(entries, request))
    return editor.save(request.name, entries)


@operation("variable.mark", "secret.manage")
def mark(call: Call, request: MarkVariables) -> VariablesSaved:
    """Make Variables shared or private, or masked or not. Their values stay as they are."""
    call.event.target = ", ".join(request.names)[:_MAX_TARGET_LENGTH]
    editor = Editor(call)
    for name in request.names:
        marks_of(call, name)
        editor.authorize(name, shared=request.shared, masked=request.masked)
        editor.save_marks(name)
    return editor.result


@operation("variable.rename", "secret.manage")
def rename(call: Call, request: RenameVariable) -> VariablesSaved:
    """Move a Variable's entries and marks to a new name, and delete its earlier versions."""
    old_name, new_name = request.name, request.new_name
    call.event.target = f"{old_name}, {new_name}"[:_MAX_TARGET_LENGTH]
    editor = Editor(call)
    entries = editor.open(old_name)
    marks = marks_of(call, old_name)
    if new_name == old_name:
        return editor.result
    editor.open(new_name, shared=marks.shared, masked=marks.masked)
    if variables.find_marks(call.db, call.project_id, new_name):
        raise Conflict("the Variable {name} exists already; choose another name", name=new_name)
    editor.delete(old_name)
    return editor.save(new_name, entries)


@operation("variable.delete", "secret.manage")
def delete(call: Call, request: VariableWrite) -> VariablesSaved:
    """Delete a Variable with all of its versions, and warn of the Tasks that got it."""
    editor = Editor(call)
    editor.delete(request.name)
    return editor.result


@operation("variable.list", "secret.use")
def list_variables(call: Call, request: PageRequest) -> Page[VariableView]:
    """List Variables and their entries, without values."""
    names = variables.names(call.db, call.project_id, after=request.after, limit=request.limit + 1)
    page = Page.cut(names, request.limit, key=str)
    return page.map(Viewer(call).view)


@operation("variable.names", "secret.use")
def list_names(call: Call, request: Request) -> list[str]:
    """List the names of all Variables."""
    return variables.names(call.db, call.project_id)


@operation("variable.inspect", "secret.use")
def inspect(call: Call, request: InspectVariable) -> VariableView:
    """Show a Variable and the Tasks that receive it, without values."""
    return Viewer(call, task_limit=PAGE).view(request.name)


@operation("variable.sharing", "secret.use")
def sharing(call: Call, request: Request) -> Sharing:
    """Tell whether any Task takes `*`, and which Variables await a choice of their kind."""
    marks = variables.all_marks(call.db, call.project_id)
    return Sharing(
        taken=variable_uses.has_wildcard(call.db, call.project_id),
        private=shareable(marks),
        unreviewed=[name for name in marks if marks[name].unreviewed],
    )


@operation("variable.read", "secret.manage", audit_reads=True)
def read(call: Call, request: ReadVariable) -> Variable:
    """Show a Variable with its values. Each read is audited."""
    return variables.get(call.db, call.keyring, call.project_id, request.name, request.version)


@operation("key.rotate", "deployment.manage", Assurance.DELEGATED)
def rotate_key(call: Call, request: WriteRequest) -> Rotated:
    """Encrypt every Variable and channel under a new key, and erase the old one."""
    call.db.lock("secrets")
    key_id = call.keyring.rotate("data", call.now_ms)
    call.event.target = key_id
    reencrypt_all(call.db, call.keyring)
    call.after_commit.append(call.keyring.erase_destroyed)
    return Rotated(key_id=key_id)


def reencrypt_all(db: Database, keyring: Keyring) -> None:
    """Put every secret under the active data key, and destroy the retired keys."""
    variables.encrypt_again(db, keyring)
    channels.encrypt_again(db, keyring)
    logins.encrypt_again(db, keyring)
    adoption_records.encrypt_again(db, keyring)
    for key_id in keyring.retired("data"):
        keyring.destroy(key_id)


def _requested_entry(entries: list[VariableEntry], request: EntryWrite) -> VariableEntry:
    """Return the entry that a request names, or raise `NotFound`."""
    for entry in entries:
        if entry.entry_id == request.entry_id:
            return entry
    raise NotFound(
        "{name} has no entry {entry}; see `ql3 var list`", name=request.name, entry=request.entry_id
    )


def _check_value_unchanged(call: Call, request: EditEntry, entry: VariableEntry) -> None:
    """Refuse an edit if the entry had another value at the version that the caller saw."""
    seen = variables.find(
        call.db, call.keyring, call.project_id, request.name, request.seen_version
    )
    if seen is None or _requested_entry(seen.entries, request).value != entry.value:
        raise ValueChanged(
            "someone changed this value of {name} meanwhile; look again and retry",
            name=request.name,
        )
