"""What a daemon that starts records about its absence."""

from ql3.daemon.journal import Journal
from ql3.model.units import HOUR


def test_a_node_that_the_cluster_does_not_know_is_not_blamed_for_overdue_times(world):
    world.add("job", "* * * * *")
    world.now_ms += HOUR
    world.node.started_at_ms = world.now_ms
    world.deployment.clustered = True
    assert Journal(world.db, world.deployment, world.node).ended == []


def test_the_first_daemon_blames_no_earlier_one(world):
    world.add("job", "* * * * *")
    world.now_ms += HOUR
    world.node.started_at_ms = world.now_ms
    (outage,) = Journal(world.db, world.deployment, world.node).ended
    assert (outage.cause, outage.start_known) == ("not_running", True)
