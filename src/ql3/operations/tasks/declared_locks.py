"""The `locks:` of a manifest."""

from ql3.model.errors import Invalid, error_context
from ql3.model.tasks.locks import MAX_SETTINGS, LockOptions, check_name
from ql3.model.tasks.plans import Action, Change
from ql3.operations.operation import Call
from ql3.store import lock_settings
from ql3.store.lock_settings import LockSetting

_NAME_CHARACTERS_SHOWN = 128


def declare(
    call: Call,
    declared: dict[str, LockOptions],
    *,
    name: str | None,
    path: str | None,
    prune: bool,
    write: bool,
) -> list[Change]:
    """Return how the stored locks differ from a manifest's, and with `write` make them match.

    Pruning returns to one slot those that came from this manifest and are gone from it.
    """
    if not (declared or prune):
        return []
    if write:
        call.db.lock(lock_settings.guard_name(call.project_id))
    stored = lock_settings.of_project(call.db, call.project_id)

    changes = []
    saved = []
    for lock, options in sorted(declared.items()):
        with error_context(f"locks.{lock[:_NAME_CHARACTERS_SHOWN]}"):
            check_name(lock)
        old = stored.get(lock)
        source = name or (old.source if old else path)  # A path takes over from no other file.
        new = LockSetting(project_id=call.project_id, name=lock, slots=options.slots, source=source)
        if old is None:
            changes.append(_change(lock, "create", []))
        elif old != new:
            changes.append(_change(lock, "update", _differences(old, new)))
        if old != new:
            saved.append(new)

    removed = []
    if prune:
        from_here = [lock for lock, old in stored.items() if old.source == (name or path)]
        removed = [lock for lock in from_here if lock not in declared]
    changes += [_change(lock, "remove", []) for lock in removed]

    check_room(len(stored.keys() | declared.keys()) - len(removed))
    if write:
        lock_settings.save(call.db, saved)
        lock_settings.remove(call.db, call.project_id, removed)
    return changes


def check_room(count: int) -> None:
    """Refuse more settings than a Project may have."""
    if count > MAX_SETTINGS:
        raise Invalid("at most {limit:,} locks of a Project can be set", limit=MAX_SETTINGS)


def export(call: Call) -> dict[str, LockOptions]:
    """Return the locks whose slots were set, as a manifest would state them."""
    stored = lock_settings.of_project(call.db, call.project_id)
    return {name: LockOptions(slots=setting.slots) for name, setting in stored.items()}


def _differences(old: LockSetting, new: LockSetting) -> list[str]:
    return [field for field in ("slots", "source") if getattr(old, field) != getattr(new, field)]


def _change(lock: str, action: Action, fields: list[str]) -> Change:
    return Change(subject="lock", id=lock, action=action, revision=0, fields=fields)
