"""Outages, the notices about them, and the Troubles of a cluster's nodes."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ql3.model import findings
from ql3.model.fields import MAX_INTEGER
from ql3.model.outages import Outage, Trouble
from ql3.model.units import DAY
from ql3.store import notices
from ql3.store.database import Database, columns

KEPT = 2000
"""How many Outages the table holds."""

_KEPT_AHEAD_MS = DAY
"""An Outage that reached further into the future would cast doubt on too many later misses."""


def save(db: Database, outages: Sequence[Outage]) -> None:
    """Store Outages, or their later ends, and drop the oldest beyond `KEPT`."""
    if not outages:
        return
    db.lock("outages")
    latest = {(outage.began_ms, outage.node): outage for outage in outages}
    db.upsert("outages", "began_ms, node", list(latest.values()))
    db.execute(
        """
        DELETE FROM outages
        WHERE began_ms <= (SELECT began_ms FROM outages ORDER BY began_ms DESC LIMIT 1 OFFSET $kept)
        """,
        kept=KEPT,
    )


def between(db: Database, first_ms: int, last_ms: int, limit: int = KEPT) -> list[Outage]:
    """Return the Outages that hold any time from `first_ms` to `last_ms`, newest first."""
    return db.records(
        Outage,
        f"""
        SELECT {columns(Outage)} FROM outages
        WHERE began_ms < $last_ms AND ended_ms >= $first_ms
        ORDER BY began_ms DESC, node LIMIT $limit
        """,
        first_ms=first_ms,
        last_ms=last_ms,
        limit=limit,
    )


def page(db: Database, *, before_ms: int, after_node: str | None, limit: int) -> list[Outage]:
    """Return the Outages that began before a time, newest first.

    With `after_node`, those that began at that very time on later nodes come first.
    """
    return db.records(
        Outage,
        f"""
        SELECT {columns(Outage)}
        FROM outages
        WHERE began_ms <= $before_ms AND (began_ms < $before_ms OR node > $after_node)
        ORDER BY began_ms DESC, node
        LIMIT $limit
        """,
        before_ms=before_ms,
        after_node=after_node,
        limit=limit,
    )


def forget_future(db: Database, now_ms: int) -> None:
    """Take back what a clock that ran ahead recorded about times that are still to come.

    A Trigger that is not rewound, such as a disabled Task's, keeps its Skips. The Outages that
    explain those stay too.
    """
    db.lock("outages")
    for outage in between(db, now_ms + 1, MAX_INTEGER):
        is_near = outage.ended_ms <= now_ms + _KEPT_AHEAD_MS
        if not (is_near and _explains_future_skip(db, outage, now_ms)):
            _cut_off(db, outage, now_ms)
    db.execute("DELETE FROM outage_reports WHERE until_ms > $now_ms", now_ms=now_ms)


def _explains_future_skip(db: Database, outage: Outage, now_ms: int) -> bool:
    """Tell whether an Outage holds a time after `now_ms` that is on record as reached too late."""
    found = db.value(
        """
        SELECT 1 FROM skips
        WHERE first_ms <= $ended_ms AND last_ms > $after_ms
            AND (reason = 'missed' OR reason = 'backlog' AND behind_run_id IS NULL)
        LIMIT 1
        """,
        after_ms=max(outage.began_ms, now_ms),
        ended_ms=outage.ended_ms,
    )
    return found is not None


def _cut_off(db: Database, outage: Outage, now_ms: int) -> None:
    """Remove the part of an Outage that lies after `now_ms`."""
    if outage.began_ms < now_ms:
        save(db, [replace(outage, ended_ms=now_ms)])
        return
    db.execute(
        "DELETE FROM outages WHERE began_ms = $began_ms AND node = $node",
        began_ms=outage.began_ms,
        node=outage.node,
    )


def report(db: Database, project_ids: Iterable[str], outage: Outage) -> None:
    """Tell these Projects' channels of an Outage, unless they have heard of that stretch.

    Several nodes may record the same stretch, and it may cost the due times of many Tasks.
    """
    db.lock("outages")
    for project_id in project_ids:
        is_news = db.execute(
            """
            INSERT INTO outage_reports (project_id, until_ms) VALUES ($project_id, $ended_ms)
            ON CONFLICT (project_id) DO UPDATE SET until_ms = excluded.until_ms
            WHERE outage_reports.until_ms <= $began_ms
            """,
            project_id=project_id,
            began_ms=outage.began_ms,
            ended_ms=outage.ended_ms,
        )
        if is_news:
            notices.announce(db, project_id, findings.of_outage(outage))


def projects_held_up(db: Database, *, due_by_ms: int, until_ms: int) -> list[str]:
    """Return the Projects with a Run that could start by one time, and had not by another."""
    return db.values(
        """
        SELECT DISTINCT project_id FROM runs {index:runs_unfinished}
        WHERE finished_at_ms IS NULL AND not_before_ms <= $due_by_ms
            AND (state <> 'running' OR started_at_ms >= $until_ms)
        ORDER BY project_id
        """,
        due_by_ms=due_by_ms,
        until_ms=until_ms,
    )


def last_decision_ms(db: Database) -> int:
    """Return the latest due time that is known to have been dealt with, or 0."""
    last_run_ms = db.value(
        """
        SELECT max(scheduled_for_ms)
        FROM (SELECT scheduled_for_ms FROM runs ORDER BY run_id DESC LIMIT 256) newest
        """
    )
    # A Blackout's Skip may have been written ahead.
    last_skip_ms = db.value("SELECT max(last_ms) FROM skips WHERE reason <> 'blackout'")
    return max(last_run_ms or 0, last_skip_ms or 0)


def replace_troubles(db: Database, node: str, troubles: Sequence[Trouble]) -> None:
    """Store what is failing on a node, and forget what failed on nodes that are gone."""
    db.execute(
        "DELETE FROM troubles WHERE node = $node OR node NOT IN (SELECT name FROM nodes)", node=node
    )
    db.insert("troubles", troubles)


def troubles(db: Database) -> list[Trouble]:
    """Return what was failing on each node when it last could say so."""
    return db.records(Trouble, f"SELECT {columns(Trouble)} FROM troubles ORDER BY node, duty")
