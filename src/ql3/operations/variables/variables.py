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
from ql3.model.messages import Message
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
"""The most bytes that Linux passes to a program in one `NAME=value`."""
_MAX_NOTE_SIZE = 1024
_MAX_TARGET_LENGTH = 1024


class VariableWrite(WriteRequest, kw_only=True):
    """A request to change one Variable."""

    name: str


class SetVariables(WriteRequest, kw_only=True):
    """A request to give each of these Variables one value."""

    values: Annotated[dict[str, str], Meta(max_length=10_000)]
    note: str | None = None


class AddEntry(VariableWrite, kw_only=True):
    """A request to append an entry."""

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


class ReadVariable(Request, kw_only=True):
    """A request for a Variable's values, by default the newest."""

    name: str
    version: RevisionNumber | None = None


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


class VariablesSaved(WriteResult, kw_only=True):
    """The Variables that got a new version."""

    variables: list[VariableView] = []
    warnings: list[str] = []


@operation("variable.set", "secret.manage")
def set_variables(call: Call, request: SetVariables) -> VariablesSaved:
    """Give each Variable one entry with this value, in place of those it has."""
    result = VariablesSaved(status="unchanged")
    call.event.target = ", ".join(request.values)[:_MAX_TARGET_LENGTH]
    for name, value in request.values.items():
        try:
            old_entries = open_entries(call, name)
        except Damaged:
            # Left in place, it would fail every `verify` and every rotation of the key.
            variables.drop_newest(call.db, call.project_id, name)
            old_entries = []
        first = old_entries[0] if old_entries else new_entry(call, "")
        note = first.note if request.note is None else request.note
        entry = replace(first, value=value, note=note, enabled=True)
        if old_entries != [entry]:
            entry.updated_at_ms = call.now_ms
            save(call, name, [entry], result)
    return result


@operation("variable.add_entry", "secret.manage")
def add_entry(call: Call, request: AddEntry) -> VariablesSaved:
    """Append an entry. A job receives the enabled entries joined with `&`."""
    entries = open_entries(call, request.name)
    entries.append(new_entry(call, value=request.value, note=request.note))
    return save(call, request.name, entries, VariablesSaved(status="unchanged"))


@operation("variable.edit_entry", "secret.manage")
def edit_entry(call: Call, request: EditEntry) -> VariablesSaved:
    """Change an entry's value, note, switch or position."""
    entries = open_entries(call, request.name)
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
    return save(call, request.name, entries, VariablesSaved())


@operation("variable.remove_entry", "secret.manage")
def remove_entry(call: Call, request: EntryWrite) -> VariablesSaved:
    """Remove one entry."""
    entries = open_entries(call, request.name)
    entries.remove(_requested_entry(entries, request))
    return save(call, request.name, entries, VariablesSaved())


@operation("variable.delete", "secret.manage")
def delete(call: Call, request: VariableWrite) -> WriteResult:
    """Delete a Variable with all of its versions."""
    if loads_code(request.name):
        call.rights.require("secret.manage", Assurance.DELEGATED)
    call.db.lock("secrets")
    if not variables.delete(call.db, call.project_id, request.name):
        raise NotFound("there is no Variable {name}; see `ql3 var list`", name=request.name)
    return WriteResult()


@operation("variable.list", "secret.use")
def list_variables(call: Call, request: PageRequest) -> Page[VariableView]:
    """List Variables and their entries, without values."""
    names = variables.names(call.db, call.project_id, after=request.after, limit=request.limit + 1)
    page = Page.cut(names, request.limit, key=str)
    return page.map(lambda name: _stored_view(call, name))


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
    notices.encrypt_again(db, keyring)
    logins.encrypt_again(db, keyring)
    for key_id in keyring.retired("data"):
        keyring.destroy(key_id)


def open_entries(call: Call, name: str) -> list[VariableEntry]:
    """Return a Variable's entries for a change. Changes take turns, so none undoes another."""
    check(name, [])
    if loads_code(name):
        call.rights.require("secret.manage", Assurance.DELEGATED)
    if not call.rights.credential.reaches(name):
        raise Forbidden(
            "{name} is not among the Variables that this credential was given",
            reason="token_limited",
            name=name,
        )
    call.db.lock("secrets")
    variable = variables.find(call.db, call.keyring, call.project_id, name)
    return variable.entries if variable else []


def new_entry(call: Call, value: str, note: str = "") -> VariableEntry:
    """Return an entry with a new id. Call `open_entries` first, which takes the lock."""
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


def save(
    call: Call, name: str, entries: list[VariableEntry], result: VariablesSaved
) -> VariablesSaved:
    """Store a new version of a Variable, add it to `result`, and return that."""
    check(name, entries)
    saved = variables.save(call.db, call.keyring, call.project_id, name, entries, call.now_ms)
    all_are_new = saved.version == 1 and result.status != "updated"
    result.status = "created" if all_are_new else "updated"
    result.variables.append(_view(saved))
    result.warnings.extend(_warnings(name, entries))
    return result


def adopt(call: Call, adopted: dict[str, list[VariableEntry]]) -> None:
    """Store Variables from elsewhere. An entry keeps its id unless the Project has that id."""
    if not adopted:
        return
    call.rights.require("secret.manage", Assurance.DELEGATED)
    call.db.lock("secrets")
    taken: set[int] = set()
    for name in variables.names(call.db, call.project_id):
        if name not in adopted:
            taken.update(entry.entry_id for entry in _stored_view(call, name).entries)

    arriving = [entry for entries in adopted.values() for entry in entries]
    highest_id = max((entry.entry_id for entry in arriving), default=0)
    variables.reserve_entry_ids(call.db, min(highest_id, MAX_REVISION))
    for entry in arriving:
        if entry.entry_id in taken or not 0 < entry.entry_id <= MAX_REVISION:
            entry.entry_id = variables.new_entry_id(call.db)
        taken.add(entry.entry_id)

    for name, entries in adopted.items():
        variables.save(call.db, call.keyring, call.project_id, name, entries, call.now_ms)


def _warnings(name: str, entries: list[VariableEntry]) -> list[Message]:
    """Return what would keep a job from receiving this Variable."""
    warnings = []
    if len(f"{name}={joined(entries)}".encode()) > _EXEC_LIMIT:
        warnings.append(
            Message(
                "{name} is too large for Linux to pass to a job; "
                "keep it in a file, and pass the path",
                name=name,
            )
        )
    if not ENV_NAME.fullmatch(name):
        warnings.append(
            Message(
                "{name} cannot name an environment variable, so a Task needs --secret NAME={name}",
                name=name,
            )
        )
    return warnings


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
        raise Conflict(
            "someone changed this value of {name} meanwhile; look again and retry",
            name=request.name,
        )


def _stored_view(call: Call, name: str) -> VariableView:
    """Return the view of a Variable's newest version, even if that is damaged."""
    try:
        return _view(variables.get(call.db, call.keyring, call.project_id, name))
    except Damaged:
        return _view(variables.unopened(call.db, call.project_id, name), damaged=True)


def _view(variable: Variable, *, damaged: bool = False) -> VariableView:
    """Return a Variable without its values."""
    entries = [
        EntryView(entry_id=entry.entry_id, note=entry.note, enabled=entry.enabled)
        for entry in variable.entries
    ]
    return VariableView(
        name=variable.name,
        version=variable.version,
        updated_at_ms=variable.updated_at_ms,
        entries=entries,
        damaged=damaged,
    )
