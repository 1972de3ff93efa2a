"""Locks: who names, holds and waits for each, and how many slots it has."""

from ql3.model.access.credentials import Assurance
from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.model.tasks.locks import DEFAULT_SLOTS, Slots, check_name
from ql3.operations.operation import Call, Page, PageRequest, WriteRequest, WriteResult, operation
from ql3.operations.tasks.declared_locks import check_room
from ql3.store import lock_queue, lock_settings, lock_uses, runs
from ql3.store.lock_settings import LockSetting

LISTED = 10
"""How many Tasks, holders and waiters of each lock a list names."""


class LockRun(Record, kw_only=True):
    """A Run that holds a lock or waits for it."""

    run_id: int
    task_id: str
    since_ms: int


class LockView(Record, kw_only=True):
    """A lock, with the first ten of its Tasks, holders and waiters."""

    name: str
    slots: int
    source: str | None
    """The manifest that states its slots."""
    tasks: list[str]
    task_count: int
    holders: list[LockRun]
    holder_count: int
    waiters: list[LockRun]
    """The waiting Runs that need it and whose time has come, in order."""
    waiter_count: int


class SetLock(WriteRequest, kw_only=True):
    """A lock, and how many Runs may hold it at once."""

    name: str
    slots: Slots


class LockResult(WriteResult, kw_only=True):
    """A lock's slots after a change."""

    name: str
    slots: int
    warnings: list[str] = []


@operation("lock.list", "run.read")
def list_locks(call: Call, request: PageRequest) -> Page[LockView]:
    """List the locks that Tasks name, that Runs hold or wait for, or whose slots were set."""
    db = call.db
    settings = lock_settings.of_project(db, call.project_id)
    named = lock_uses.counts(db, call.project_id, after=request.after, limit=request.limit + 1)
    holders = _holders(call)
    waiting = lock_queue.waiter_counts(db, call.project_id, call.now_ms)
    names = sorted(name for name in {*settings, *named, *holders, *waiting} if name > request.after)
    page = Page.cut(names, request.limit, str)
    waiters = lock_queue.first_waiters(db, list(map(call.key, page.items)), call.now_ms, LISTED)

    def view(name: str) -> LockView:
        setting = settings.get(name)
        holding = holders.get(name, [])
        return LockView(
            name=name,
            slots=setting.slots if setting else DEFAULT_SLOTS,
            source=setting.source if setting else None,
            tasks=lock_uses.task_ids(db, call.project_id, name, LISTED),
            task_count=named.get(name, 0),
            holders=holding[:LISTED],
            holder_count=len(holding),
            waiters=_waiters(call, [waiter.run_id for waiter in waiters[call.key(name)]]),
            waiter_count=waiting[name],
        )

    return page.map(view)


def _holders(call: Call) -> dict[str, list[LockRun]]:
    return {
        name: [
            LockRun(run_id=holder.run_id, task_id=holder.task_id, since_ms=holder.since_ms)
            for holder in holders
        ]
        for (project_id, name), holders in lock_queue.holders(call.db).items()
        if project_id == call.project_id
    }


def _waiters(call: Call, run_ids: list[int]) -> list[LockRun]:
    found = runs.by_ids(call.db, run_ids) if run_ids else []
    found.sort(key=lambda run: run_ids.index(run.run_id))
    return [
        LockRun(run_id=run.run_id, task_id=run.task_id, since_ms=run.not_before_ms) for run in found
    ]


@operation("lock.set", "task.update", Assurance.DELEGATED)
def set_lock(call: Call, request: SetLock) -> LockResult:
    """Set how many Runs may hold a lock at once. Lowering that stops no Run."""
    name = request.name
    check_name(name)
    call.db.lock(lock_settings.guard_name(call.project_id))
    settings = lock_settings.of_project(call.db, call.project_id)
    old = settings.get(name)
    source = old.source if old else None
    result = LockResult(name=name, slots=request.slots)
    if request.slots == (old.slots if old else DEFAULT_SLOTS):
        result.status = "unchanged"
        return result

    if request.slots == DEFAULT_SLOTS and source is None:
        lock_settings.remove(call.db, call.project_id, [name])
    else:
        check_room(len(settings.keys() | {name}))
        new = LockSetting(project_id=call.project_id, name=name, slots=request.slots, source=source)
        lock_settings.save(call.db, [new])
    result.warnings = _warnings(call, request, source)
    return result


def _warnings(call: Call, request: SetLock, source: str | None) -> list[str]:
    """Return what whoever sets a lock's slots may not expect."""
    warnings: list[str] = []
    held = len(_holders(call).get(request.name, []))
    if held > request.slots:
        warnings.append(
            Message(
                "{count} Runs hold {lock}; they go on, and no other starts until a slot is free",
                count=held,
                lock=request.name,
            )
        )
    if source:
        warnings.append(
            Message(
                "{source} states the slots of {lock}; applying it again sets them back",
                source=source,
                lock=request.name,
            )
        )
    if request.slots > DEFAULT_SLOTS and not lock_uses.task_ids(
        call.db, call.project_id, request.name, limit=1
    ):
        warnings.append(Message("no Task names the lock {lock} yet", lock=request.name))
    return warnings
