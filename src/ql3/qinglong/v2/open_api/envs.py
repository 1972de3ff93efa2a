"""`envs`. A row is one entry of a Variable. Changes take turns, so two to one Variable both hold."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, NamedTuple
from urllib.parse import quote

from msgspec import Meta, field
from msgspec.structs import replace

from ql3.model.errors import Damaged, NotFound
from ql3.model.variables import ENV_NAME, VariableEntry
from ql3.operations.operation import Call
from ql3.operations.variables import variables
from ql3.qinglong.v2.open_api.route import (
    Body,
    Declined,
    Duplicate,
    Filled,
    Id,
    Ids,
    Labels,
    One,
    Query,
    Row,
    Search,
    route,
    times,
    timestamp,
)
from ql3.store import variables as stored

Name = Annotated[str, Meta(pattern=rf"^{ENV_NAME.pattern}\Z")]
_MANAGE = "secret.manage"


class NewEnv(Body, kw_only=True):
    name: Name
    value: Filled
    remarks: str | None = None
    labels: Annotated[list[Annotated[str, Meta(max_length=64)]], Meta(max_length=31)] | None = None


class EnvEdit(NewEnv, kw_only=True):
    id: Id


class Renaming(Body, kw_only=True):
    ids: Ids
    name: Name


class Move(Body, kw_only=True):
    id: Id
    from_index: Id = field(name="fromIndex")
    to_index: Id = field(name="toIndex")


class Exported(Query, kw_only=True):
    """A row of the file that 2.x's page exports."""

    name: Name
    value: Filled
    remarks: str | None = None
    labels: list[str] | None = None


class Env(NamedTuple):
    name: str
    entry: VariableEntry


def reachable(call: Call) -> list[Env]:
    """Oldest Variable first, each in the order in which it is joined. A damaged one hides no other."""
    found = []
    for name in stored.names(call.db, call.project_id):
        if ENV_NAME.fullmatch(name) and call.rights.credential.reaches(name):
            with suppress(Damaged):
                found.append(
                    [
                        Env(name, each)
                        for each in stored.get(call.db, call.keyring, *call.key(name)).entries
                    ]
                )
    found.sort(key=lambda own: min((env.entry.entry_id for env in own), default=0))
    return [env for own in found for env in own]


def _by_name(envs: list[Env]) -> dict[str, list[VariableEntry]]:
    found: dict[str, list[VariableEntry]] = {}
    for name, entry in envs:
        found.setdefault(name, []).append(entry)
    return found


@contextmanager
def _changing(call: Call) -> Iterator[list[Env]]:
    """The rows, to be changed in place. Each Variable that differs afterwards gets a new version."""
    call.db.lock("secrets")
    before = _by_name(envs := reachable(call))
    before = {name: [replace(entry) for entry in entries] for name, entries in before.items()}
    yield envs
    after = _by_name(envs)
    changed = sorted(
        name for name in before.keys() | after.keys() if before.get(name) != after.get(name)
    )
    call.event.target = ", ".join(changed)[:1024]
    for name in changed:
        variables.open_entries(call, name)
        if name not in after:
            call.nested(variables.delete, name=name)
            continue
        for entry in after[name]:
            if entry not in before.get(name, ()):
                entry.updated_at_ms = call.now_ms
        variables.save(call, name, after[name], variables.VariablesSaved())


def _rows(call: Call, envs: list[Env], wanted: Callable[[Env], bool]) -> list[Row]:
    return [
        {
            "id": env.entry.entry_id,
            "name": env.name,
            "value": env.entry.value,
            "remarks": env.entry.note,
            "status": int(not env.entry.enabled),
            "position": 4_500_000_000_000_000 - index * 10_000_000_000,
            "isPinned": int(env.entry.pinned),
            "labels": env.entry.labels,
            "timestamp": timestamp(call, env.entry.updated_at_ms),
            **times(env.entry.created_at_ms, env.entry.updated_at_ms),
        }
        for index, env in enumerate(envs)
        if wanted(env)
    ]


def _index(envs: list[Env], entry_id: int) -> int:
    for index, env in enumerate(envs):
        if env.entry.entry_id == entry_id:
            return index
    raise NotFound(f'Env {{"id":{entry_id}}} not found')


def _row(call: Call, envs: list[Env], entry_id: int) -> Row:
    chosen = envs[_index(envs, entry_id)]
    return _rows(call, envs, lambda env: env is chosen)[0]


def _refuse_twin(envs: list[Env], name: str, value: str, own_id: int = 0) -> None:
    if any(
        (env.name, env.entry.value) == (name, value) and env.entry.entry_id != own_id
        for env in envs
    ):
        raise Duplicate(value=value, name=name)


def _each(call: Call, ids: list[int], change: Callable[[VariableEntry], None]) -> None:
    with _changing(call) as envs:
        for env in envs:
            if env.entry.entry_id in ids:
                change(env.entry)


@route("GET /envs", _MANAGE)
def search(call: Call, query: Search) -> list[Row]:
    """Bots search for a Chinese account name, which a cookie holds URL-encoded."""
    forms = {query.text.strip().lower(), quote(query.text.strip()).lower()}

    def holds(env: Env) -> bool:
        return any(
            form in text.lower()
            for form in forms
            for text in (env.name, env.entry.value, env.entry.note)
        )

    return _rows(call, reachable(call), holds)


@route("GET /envs/{id:int}", _MANAGE)
def show(call: Call, query: One) -> Row:
    return _row(call, reachable(call), query.id)


def _create(call: Call, rows: list[NewEnv] | list[Exported]) -> list[Row]:
    if not rows:
        raise Declined("参数不正确")
    with _changing(call) as envs:
        old = {env.entry.entry_id for env in envs}
        for row in rows:
            _refuse_twin(envs, row.name, row.value)
            envs.append(
                Env(row.name, entry := variables.new_entry(call, row.value, row.remarks or ""))
            )
            entry.labels = row.labels or []
    return _rows(call, envs, lambda env: env.entry.entry_id not in old)


@route("POST /envs", _MANAGE)
def create(call: Call, body: Annotated[list[NewEnv], Meta(max_length=1000)]) -> list[Row]:
    return _create(call, body)


@route("POST /envs/upload", _MANAGE)
def upload(call: Call, body: Annotated[list[Exported], Meta(max_length=1000)]) -> list[Row]:
    return _create(call, body)


@route("PUT /envs", _MANAGE)
def update(call: Call, body: EnvEdit) -> Row:
    with _changing(call) as envs:
        name, entry = envs[index := _index(envs, body.id)]
        if (name, entry.value) != (body.name, body.value):
            _refuse_twin(envs, body.name, body.value, body.id)
        entry.value, envs[index] = body.value, Env(body.name, entry)
        entry.note = entry.note if body.remarks is None else body.remarks
        entry.labels = entry.labels if body.labels is None else body.labels
    return _row(call, envs, body.id)


@route("DELETE /envs", _MANAGE)
def delete(call: Call, ids: Ids) -> None:
    with _changing(call) as envs:
        envs[:] = [env for env in envs if env.entry.entry_id not in ids]


@route("PUT /envs/name", _MANAGE)
def rename(call: Call, body: Renaming) -> None:
    with _changing(call) as envs:
        for index, (_, entry) in enumerate(envs):
            if entry.entry_id in body.ids:
                _refuse_twin(envs, body.name, entry.value, entry.entry_id)
                envs[index] = Env(body.name, entry)


@route("PUT /envs/{id:int}/move", _MANAGE)
def move(call: Call, body: Move) -> Row:
    with _changing(call) as envs:
        envs.insert(body.to_index, envs.pop(_index(envs, body.id)))
    return _row(call, reachable(call), body.id)


@route("PUT /envs/enable", _MANAGE)
def enable(call: Call, ids: Ids) -> None:
    _each(call, ids, lambda entry: setattr(entry, "enabled", True))


@route("PUT /envs/disable", _MANAGE)
def disable(call: Call, ids: Ids) -> None:
    _each(call, ids, lambda entry: setattr(entry, "enabled", False))


def _pin(call: Call, ids: list[int], pinned: bool) -> None:
    with _changing(call) as envs:
        names = {env.name for env in envs if env.entry.entry_id in ids}
        for env in envs:
            env.entry.pinned = pinned if env.entry.entry_id in ids else env.entry.pinned
        envs.sort(key=lambda env: not (env.entry.pinned and env.name in names))


@route("PUT /envs/pin", _MANAGE)
def pin(call: Call, ids: Ids) -> None:
    _pin(call, ids, True)


@route("PUT /envs/unpin", _MANAGE)
def unpin(call: Call, ids: Ids) -> None:
    _pin(call, ids, False)


@route("POST /envs/labels", _MANAGE)
def add_labels(call: Call, body: Labels) -> None:
    _each(
        call,
        body.ids,
        lambda entry: setattr(entry, "labels", [*dict.fromkeys(entry.labels + body.labels)][:31]),
    )


@route("DELETE /envs/labels", _MANAGE)
def remove_labels(call: Call, body: Labels) -> None:
    _each(
        call,
        body.ids,
        lambda entry: setattr(entry, "labels", [x for x in entry.labels if x not in body.labels]),
    )
