"""Variables. No change here touches a Task, so none makes a Trigger stale."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Damaged, Forbidden, Invalid, NotFound, error_context
from ql3.model.fields import (
    MAX_REVISION,
    Record,
    RevisionNumber,
    RowId,
    check_id,
    check_size,
    check_text,
)
from ql3.model.variables import ENV_NAME, MAX_ENTRIES, MAX_VALUE, VariableEntry, joined, loads_code
from ql3.operations.access.credentials import Rotated
from ql3.operations.operation import (
    Call,
    Page,
    PageRequest,
    Request,
    WriteRequest,
    WriteResult,
    operation,
)
from ql3.store import logins, notices, variables
from ql3.store.database import Database
from ql3.store.keys import Keyring
from ql3.store.variables import Variable

_EXEC_LIMIT = 131_071


class VariableWrite(WriteRequest, kw_only=True):
    name: str


class SetVariables(WriteRequest, kw_only=True):
    values: Annotated[dict[str, str], Meta(max_length=10_000)]
    note: str | None = None


class AddEntry(VariableWrite, kw_only=True):
    value: str
    note: str = ""


class EntryWrite(VariableWrite, kw_only=True):
    entry_id: RowId


class EditEntry(EntryWrite, kw_only=True):
    value: str | UnsetType = UNSET
    note: str | UnsetType = UNSET
    enabled: bool | UnsetType = UNSET
    position: Annotated[int, Meta(ge=1, le=MAX_ENTRIES)] | UnsetType = UNSET
    seen_version: RevisionNumber | None = None
    """Refuses the change if the entry's value is no longer what it was at this version."""


class ReadVariable(Request, kw_only=True):
    name: str
    version: RevisionNumber | None = None


class EntryView(Record):
    entry_id: int
    note: str
    enabled: bool


class VariableView(Record):
    name: str
    version: int
    updated_at_ms: int
    entries: list[EntryView]
    damaged: bool = False

    @classmethod
    def of(cls, variable: Variable, damaged: bool = False) -> "VariableView":
        entries = [
            EntryView(entry.entry_id, entry.note, entry.enabled) for entry in variable.entries
        ]
        return cls(variable.name, variable.version, variable.updated_at_ms, entries, damaged)


class VariablesSaved(WriteResult, kw_only=True):
    variables: list[VariableView] = []
    warnings: list[str] = []


def open_entries(call: Call, name: str) -> list[VariableEntry]:
    """A Variable's entries, for a change. Changes take turns, so two to one Variable both hold."""
    check(name, [])
    if loads_code(name):
        call.rights.require("secret.manage", Assurance.DELEGATED)
    if not call.rights.credential.reaches(name):
        raise Forbidden(
            f"{name} is not among the Variables that this credential was given",
            reason="token_limited",
        )
    call.db.lock("secrets")
    found = variables.find(call.db, call.keyring, call.project_id, name)
    return found.entries if found else []


def new_entry(call: Call, value: str, note: str = "") -> VariableEntry:
    return VariableEntry(
        variables.new_entry_id(call.db),
        value,
        note,
        created_at_ms=call.now_ms,
        updated_at_ms=call.now_ms,
    )


def check(name: str, entries: list[VariableEntry]) -> None:
    check_id("name", name)
    if name.startswith("QL3_"):
        raise Invalid("names that start with QL3_ are reserved")
    with error_context(name):
        if len(entries) > MAX_ENTRIES:
            raise Invalid(f"a Variable takes at most {MAX_ENTRIES} entries")
        check_size("the value", "&".join(entry.value for entry in entries), MAX_VALUE, least=0)
        for entry in entries:
            check_text("the note", entry.note, 1024, least=0)


def adopt(call: Call, adopted: dict[str, list[VariableEntry]]) -> None:
    """Store Variables from elsewhere. An entry keeps its id unless another in the Project has it."""
    if adopted:
        call.rights.require("secret.manage", Assurance.DELEGATED)
        call.db.lock("secrets")
    others = (
        name
        for name in variables.names(call.db, call.project_id)
        if adopted and name not in adopted
    )
    taken = {0} | {entry.entry_id for name in others for entry in _view(call, name).entries}
    arriving = [entry for entries in adopted.values() for entry in entries]
    variables.reserve_entry_ids(
        call.db, min(max((entry.entry_id for entry in arriving), default=0), MAX_REVISION)
    )
    for entry in arriving:
        if entry.entry_id in taken or not 0 < entry.entry_id <= MAX_REVISION:
            entry.entry_id = variables.new_entry_id(call.db)
        taken.add(entry.entry_id)
    for name, entries in adopted.items():
        variables.save(call.db, call.keyring, call.project_id, name, entries, call.now_ms)


def save(
    call: Call, name: str, entries: list[VariableEntry], result: VariablesSaved
) -> VariablesSaved:
    check(name, entries)
    saved = variables.save(call.db, call.keyring, call.project_id, name, entries, call.now_ms)
    result.status = "created" if saved.version == 1 and result.status != "updated" else "updated"
    result.variables.append(VariableView.of(saved))
    if len(f"{name}={joined(entries)}".encode()) > _EXEC_LIMIT:
        result.warnings.append(
            f"{name} is too large for Linux to pass to a job; keep it in a file, and pass the path"
        )
    if not ENV_NAME.fullmatch(name):
        result.warnings.append(
            f"{name} cannot name an environment variable, so a Task needs --secret NAME={name}"
        )
    return result


def _entry(entries: list[VariableEntry], request: EntryWrite) -> VariableEntry:
    for entry in entries:
        if entry.entry_id == request.entry_id:
            return entry
    raise NotFound(f"{request.name} has no entry {request.entry_id}; see `ql3 var list`")


@operation("variable.set", "secret.manage")
def set_variables(call: Call, request: SetVariables) -> VariablesSaved:
    """Give each Variable one entry with this value, in place of those it has."""
    result = VariablesSaved(status="unchanged")
    call.event.target = ", ".join(request.values)[:1024]
    for name, value in request.values.items():
        try:
            old = open_entries(call, name)
        except Damaged:
            # Left in place, it would fail every `verify` and every rotation of the key.
            variables.drop_newest(call.db, call.project_id, name)
            old = []
        first = old[0] if old else new_entry(call, "")
        new = replace(
            first,
            value=value,
            note=first.note if request.note is None else request.note,
            enabled=True,
        )
        if [new] != old:
            save(call, name, [replace(new, updated_at_ms=call.now_ms)], result)
    return result


@operation("variable.add_entry", "secret.manage")
def add_entry(call: Call, request: AddEntry) -> VariablesSaved:
    """Append an entry. A job receives the enabled entries joined with `&`."""
    entries = open_entries(call, request.name)
    entries.append(new_entry(call, request.value, request.note))
    return save(call, request.name, entries, VariablesSaved(status="unchanged"))


@operation("variable.edit_entry", "secret.manage")
def edit_entry(call: Call, request: EditEntry) -> VariablesSaved:
    """Change an entry's value, note, switch or position."""
    entries = open_entries(call, request.name)
    entry = _entry(entries, request)
    if request.seen_version:
        seen = variables.find(
            call.db, call.keyring, call.project_id, request.name, request.seen_version
        )
        if not seen or _entry(seen.entries, request).value != entry.value:
            raise Conflict(
                f"someone changed this value of {request.name} meanwhile; look again and retry"
            )
    for field in ("value", "note", "enabled"):
        if (value := getattr(request, field)) is not UNSET:
            setattr(entry, field, value)
    entry.updated_at_ms = call.now_ms
    if request.position:
        entries.remove(entry)
        entries.insert(request.position - 1, entry)
    return save(call, request.name, entries, VariablesSaved())


@operation("variable.remove_entry", "secret.manage")
def remove_entry(call: Call, request: EntryWrite) -> VariablesSaved:
    """Remove one entry."""
    entries = open_entries(call, request.name)
    entries.remove(_entry(entries, request))
    return save(call, request.name, entries, VariablesSaved())


@operation("variable.delete", "secret.manage")
def delete(call: Call, request: VariableWrite) -> WriteResult:
    """Delete a Variable with all of its versions."""
    if loads_code(request.name):
        call.rights.require("secret.manage", Assurance.DELEGATED)
    call.db.lock("secrets")
    if not variables.delete(call.db, call.project_id, request.name):
        raise NotFound(f"there is no Variable {request.name}; see `ql3 var list`")
    return WriteResult()


@operation("variable.list", "secret.use")
def list_variables(call: Call, request: PageRequest) -> Page[VariableView]:
    """Variables and their entries, without values."""
    names = Page.cut(
        variables.names(call.db, call.project_id, request.after, request.limit + 1),
        request.limit,
        str,
    )
    return names.map(lambda name: _view(call, name))


def _view(call: Call, name: str) -> VariableView:
    try:
        return VariableView.of(variables.get(call.db, call.keyring, call.project_id, name))
    except Damaged:
        return VariableView.of(variables.unopened(call.db, call.project_id, name), damaged=True)


@operation("variable.read", "secret.manage", audit_reads=True)
def read(call: Call, request: ReadVariable) -> Variable:
    """A Variable with its values. Each read is audited."""
    return variables.get(call.db, call.keyring, call.project_id, request.name, request.version)


@operation("key.rotate", "deployment.manage", Assurance.DELEGATED)
def rotate_key(call: Call, request: WriteRequest) -> Rotated:
    """Encrypt every Variable and channel under a new key, and erase the old one."""
    call.db.lock("secrets")
    call.event.target = key_id = call.keyring.rotate("data", call.now_ms)
    leave_retired_keys(call.db, call.keyring)
    call.after_commit.append(call.keyring.erase_destroyed)
    return Rotated(key_id=key_id)


def leave_retired_keys(db: Database, keyring: Keyring) -> None:
    for holder in (variables, notices, logins):
        holder.encrypt_again(db, keyring)
    for old in keyring.usable("data")[1:]:
        keyring.destroy(old.key_id)
