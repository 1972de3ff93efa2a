"""The Runs that hold locks, and those that wait for them.

A line is the waiting Runs that need the same locks, with those of Backfills in a line apart. The
lines are merged into one order, and each is read only while it can still make a difference. So
the cost of a dispatch grows with the number of lines, and not with their length.

These statements gather facts, and `model.runs.waiting.LockPlaces` decides from them.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from ql3.model.fields import PAGE, pages
from ql3.model.runs.waiting import (
    Capacity,
    LockPlaces,
    LockWait,
    WaitingRun,
    hindrance,
    lock_keys,
)
from ql3.store import blackout_fence, lock_settings, nodes, queue
from ql3.store.database import Database, Key

_FIRST_PAGE = 4

_HEADS_OF_LINES = """
    WITH RECURSIVE heads (run_id) AS (
        SELECT (
            SELECT run_id FROM runs {index:runs_in_line}
            WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NOT NULL
            ORDER BY project_id, locks, backfill_id IS NOT NULL, not_before_ms, run_id LIMIT 1
        )
        UNION ALL
        SELECT coalesce(
            CASE WHEN r.backfill_id IS NULL THEN (
                SELECT n.run_id FROM runs n {index:runs_in_line}
                WHERE n.finished_at_ms IS NULL AND n.state <> 'running' AND n.locks IS NOT NULL
                    AND n.project_id = r.project_id AND n.locks = r.locks
                    AND (n.backfill_id IS NOT NULL) = $of_backfill
                ORDER BY n.not_before_ms, n.run_id LIMIT 1
            ) END,
            (
                SELECT n.run_id FROM runs n {index:runs_in_line}
                WHERE n.finished_at_ms IS NULL AND n.state <> 'running' AND n.locks IS NOT NULL
                    AND n.project_id = r.project_id AND n.locks > r.locks
                ORDER BY n.locks, n.backfill_id IS NOT NULL, n.not_before_ms, n.run_id LIMIT 1
            ),
            (
                SELECT n.run_id FROM runs n {index:runs_in_line}
                WHERE n.finished_at_ms IS NULL AND n.state <> 'running' AND n.locks IS NOT NULL
                    AND n.project_id > r.project_id
                ORDER BY n.project_id, n.locks, n.backfill_id IS NOT NULL, n.not_before_ms, n.run_id
                LIMIT 1
            )
        )
        FROM heads h
        {lookup: runs r ON r.run_id = h.run_id}
    )
    SELECT r.backfill_id IS NOT NULL AS of_backfill, r.not_before_ms, r.run_id, r.project_id,
        r.locks
    FROM heads h
    {lookup: runs r ON r.run_id = h.run_id}
    WHERE r.not_before_ms <= $now_ms
"""
"""Jumps from the first Run of each line to that of the next."""


class Waiter(msgspec.Struct, order=True):
    """A Run in a line. Waiters sort in the order in which they get their locks."""

    of_backfill: bool
    not_before_ms: int
    run_id: int
    project_id: str
    locks: str

    @property
    def lock_keys(self) -> list[Key]:
        """Return the locks that it needs."""
        return lock_keys(self.project_id, self.locks)


class Holder(msgspec.Struct):
    """A Run with locks whose Attempt is unfinished."""

    run_id: int
    project_id: str
    task_id: str
    locks: str
    node: str
    since_ms: int
    obstacle: str | None
    """Why its job cannot be stopped, if that has been recorded."""


def heads(db: Database, now_ms: int) -> list[Waiter]:
    """Return the first Run of each line, if its time has come."""
    return db.records(Waiter, _HEADS_OF_LINES, now_ms=now_ms, of_backfill=True)


def holders(db: Database) -> dict[Key, list[Holder]]:
    """Return the Runs that hold each lock, from the one that has held it longest."""
    found = db.records(
        Holder,
        """
        SELECT r.run_id, r.project_id, r.task_id, r.locks, a.node, a.started_at_ms AS since_ms,
            r.error AS obstacle
        FROM attempts a {index:attempts_running}
        {lookup: runs r ON r.run_id = a.run_id}
        WHERE a.finished_at_ms IS NULL AND r.locks IS NOT NULL
        ORDER BY a.started_at_ms, r.run_id
        """,
    )
    by_lock: dict[Key, list[Holder]] = {}
    for holder in found:
        for lock in lock_keys(holder.project_id, holder.locks):
            by_lock.setdefault(lock, []).append(holder)
    return by_lock


def startable(db: Database, node: Capacity, now_ms: int, *, claiming: bool) -> list[WaitingRun]:
    """Return the first Runs whose turn it is, and which a node may start.

    For a claim, it passes over the Projects in which another writer is taking locks. Otherwise
    it returns only enough to show that a claim has work to do.
    """
    lines = heads(db, now_ms)
    if claiming and db.ROW_LOCKS:
        guarded = guard(db, {head.project_id for head in lines})
        lines = [head for head in heads(db, now_ms) if head.project_id in guarded]
    if not lines:
        return []
    walk = _Walk(db, lines, _capacities(db, node, now_ms), now_ms)
    mine = (run for run in walk.granted() if not hindrance(run, [node], now_ms))
    if not claiming:
        return list(islice(mine, 1)) or walk.blacked_out
    chosen = list(islice(mine, node.free_slots))
    _put_off(db, walk.blacked_out, now_ms)
    return chosen


def held_against(db: Database, run: WaitingRun) -> LockWait | None:
    """Return a lock of a Run's in which every slot is held, or None."""
    return _places(db, run.lock_keys).wait_for(run.lock_keys)


def wait_of(
    db: Database, run: WaitingRun, serving: Sequence[Capacity], now_ms: int
) -> LockWait | None:
    """Return the lock for which a Run waits, with the Run that holds it or is ahead."""
    if held := held_against(db, run):
        return held
    lines = [head for head in heads(db, now_ms) if head.project_id == run.project_id]
    return _Walk(db, lines, serving, now_ms).wait_of(run)


def waiter_counts(db: Database, project_id: str, now_ms: int) -> Counter[str]:
    """Count, for each lock of a Project, the waiting Runs that need it and whose time has come."""
    rows = db.rows(
        """
        SELECT locks, count(*) AS runs FROM runs {index:runs_in_line}
        WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NOT NULL
            AND project_id = $project_id AND not_before_ms <= $now_ms
        GROUP BY locks
        """,
        project_id=project_id,
        now_ms=now_ms,
    )
    counts: Counter[str] = Counter()
    for row in rows:
        counts.update({name: row["runs"] for _, name in lock_keys(project_id, row["locks"])})
    return counts


def first_waiters(
    db: Database, locks: list[Key], now_ms: int, limit: int
) -> dict[Key, list[Waiter]]:
    """Return the first of those Runs for each of these locks, in order."""
    lines: dict[Key, list[Waiter]] = {lock: [] for lock in locks}
    for head in sorted(heads(db, now_ms)):
        for lock in lines.keys() & head.lock_keys:
            lines[lock].append(head)
    first = {}
    for lock, of_lock in lines.items():
        waiters = of_lock[:limit]
        for head in of_lock[:limit]:
            waiters += _behind(db, head, now_ms, limit)
        first[lock] = heapq.nsmallest(limit, waiters)
    return first


class _Walk:
    """One pass through the lines, in which each Run that is ready takes its place."""

    def __init__(
        self, db: Database, lines: list[Waiter], serving: Sequence[Capacity], now_ms: int
    ) -> None:
        self._db = db
        self._lines = lines
        self._serving = serving
        self._now_ms = now_ms
        self._places = _places(db, [lock for head in lines for lock in head.lock_keys])
        self._facts: dict[int, WaitingRun | None] = {}
        """The Runs that were read. None stands for one that can take no place."""
        self.blacked_out: list[WaitingRun] = []
        """The Runs that were read, and which a Blackout holds but has not yet put off."""
        self._exhausted: set[int] = set()
        """The heads of the lines that have been read to their end."""

    def granted(self) -> Iterator[WaitingRun]:
        """Yield the Runs that get all their locks, in order."""
        hopeful = list(self._lines)
        waiters = self._in_order()
        while True:
            while hopeful and not self._is_hopeful(hopeful[-1]):
                hopeful.pop()
            waiter = next(waiters, None) if hopeful else None
            if waiter is None:
                return
            run = self._line_up(waiter)
            if run and run.lock_wait is None:
                yield run

    def wait_of(self, run: WaitingRun) -> LockWait | None:
        """Return what a Run waits for, once those before it have their places."""
        position = (run.backfill_id is not None, run.not_before_ms, run.run_id)
        for waiter in self._in_order():
            if (waiter.of_backfill, waiter.not_before_ms, waiter.run_id) >= position:
                break
            self._line_up(waiter)
            if wait := self._places.wait_for(run.lock_keys):
                return wait
        return None

    def _is_hopeful(self, head: Waiter) -> bool:
        """Tell whether a further Run of this line might get its locks."""
        return head.run_id not in self._exhausted and not self._places.wait_for(head.lock_keys)

    def _line_up(self, waiter: Waiter) -> WaitingRun | None:
        """Give a Run its place and return it, or return None if it takes none."""
        if waiter.run_id not in self._facts:
            self._read_facts([waiter])
        run = self._facts.pop(waiter.run_id)
        if run and self._places.line_up(run, self._serving, self._now_ms):
            return run
        return None

    def _in_order(self) -> Iterator[Waiter]:
        return heapq.merge(*map(self._line, self._lines))

    def _line(self, head: Waiter) -> Iterator[Waiter]:
        """Yield a line's Runs for as long as any of its locks has a place left."""
        page = [head]
        size = 1
        while True:
            for waiter in page:
                if not self._places.has_room_in_any(head.lock_keys):
                    return
                yield waiter
            if len(page) < size or not self._places.has_room_in_any(head.lock_keys):
                self._exhausted.add(head.run_id)
                return
            size = min(_FIRST_PAGE * size, PAGE)
            page = _behind(self._db, page[-1], self._now_ms, size)
            self._read_facts(page)

    def _read_facts(self, waiters: list[Waiter]) -> None:
        if not waiters:
            return
        run_ids = [waiter.run_id for waiter in waiters]
        declined = queue.declined_by(self._db, run_ids)
        page = queue.waiting(self._db, run_ids, self._now_ms)
        held_ids = blackout_fence.held_ids(self._db, page, self._now_ms)
        self._facts.update(dict.fromkeys(run_ids))
        for run in page:
            run.declined_by = declined.get(run.run_id, ())
            if run.run_id in held_ids:
                self.blacked_out.append(run)
            else:
                self._facts[run.run_id] = run


def _put_off(db: Database, blacked_out: list[WaitingRun], now_ms: int) -> None:
    """Take Runs out of their lines until their Blackouts end, so that no walk meets them again."""
    for page in pages(blacked_out, PAGE):
        locked = blackout_fence.lock_free_tasks(db, {run.task_key for run in page})
        run_ids = [run.run_id for run in page if run.task_key in locked]
        blackout_fence.without_held(db, queue.waiting(db, run_ids, now_ms), now_ms)


def _behind(db: Database, waiter: Waiter, now_ms: int, limit: int) -> list[Waiter]:
    """Return the next Runs in a waiter's line whose time has come."""
    return db.records(
        Waiter,
        """
        SELECT backfill_id IS NOT NULL AS of_backfill, not_before_ms, run_id, project_id, locks
        FROM runs {index:runs_in_line}
        WHERE finished_at_ms IS NULL AND state <> 'running' AND locks IS NOT NULL
            AND project_id = $project_id AND locks = $locks
            AND (backfill_id IS NOT NULL) = $of_backfill
            AND (not_before_ms, run_id) > ($after_ms, $after_run_id) AND not_before_ms <= $now_ms
        ORDER BY not_before_ms, run_id LIMIT $limit
        """,
        project_id=waiter.project_id,
        locks=waiter.locks,
        of_backfill=bool(waiter.of_backfill),
        after_ms=waiter.not_before_ms,
        after_run_id=waiter.run_id,
        now_ms=now_ms,
        limit=limit,
    )


def guard(db: Database, project_ids: set[str]) -> set[str]:
    """Keep other writers from taking locks in these Projects, and return those where that worked.

    Two claims of different Tasks share no row, so each would see the same slot as free. Holders
    must be read after this. It never waits, so it may come before the Tasks' heads.
    """
    return {project for project in project_ids if db.try_lock(lock_settings.guard_name(project))}


def _places(db: Database, locks: list[Key]) -> LockPlaces:
    held = {lock: [holder.run_id for holder in found] for lock, found in holders(db).items()}
    return LockPlaces(slots=lock_settings.slots(db, sorted(set(locks))), holders=held)


def _capacities(db: Database, node: Capacity, now_ms: int) -> list[Capacity]:
    """Return what a node and the others of its cluster can take."""
    if not db.ROW_LOCKS:
        return [node]
    rows = db.rows(
        """
        SELECT node, count(*) AS jobs FROM attempts {index:attempts_running}
        WHERE finished_at_ms IS NULL
        GROUP BY node
        """
    )
    jobs = {row["node"]: row["jobs"] for row in rows}
    others = [
        other.capacity(jobs.get(other.name, 0))
        for other in nodes.every(db)
        if other.lease_until_ms > now_ms and other.name != node.node
    ]
    return [node, *others]
