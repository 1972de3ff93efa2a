"""A Backfill outlives the loss of a node, and doubles nothing."""

from support.cluster import SHORT_LEASE
from support.site import until

from ql3.operations.runs import backfills


def test_the_other_node_carries_a_backfill_on(cluster):
    survivor, victim = cluster.start(("a", *SHORT_LEASE), ("b", *SHORT_LEASE))
    stamps = cluster.folder / "stamps"
    cluster.add("job", f'echo "$QL3_SCHEDULED_FOR" >> {stamps}; sleep 0.05', "0 3 1 * *")
    ends = {"from_text": "2020-01-01", "to_text": "2022-12-31"}
    cluster.call(backfills.start, via=survivor, task_id="job", parallel=4, **ends)

    busy = until(lambda: cluster.value("SELECT node FROM attempts WHERE finished_at_ms IS NULL"))
    if busy == survivor.name:
        survivor, victim = victim, survivor
    victim.end()
    until(lambda: cluster.value("SELECT finished_at_ms FROM backfills"), 60)

    detail = cluster.call(backfills.show, via=survivor, backfill_id=1)
    lost = cluster.value("SELECT count(*) FROM runs WHERE state = 'lost'")
    assert (detail.admitted, detail.succeeded, detail.failed) == (36, 36 - lost, lost)
    lines = stamps.read_text().splitlines()
    assert len(set(lines)) == len(lines) >= detail.succeeded
