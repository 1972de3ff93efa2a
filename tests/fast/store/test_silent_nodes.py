"""How long the Runs of a silent node are waited for."""

import pytest
from support.scheduling import restart, start_runs
from support.world import START

from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE, SECOND
from ql3.operations.runs import runs
from ql3.store import nodes, silent_nodes

LEASE_ENDS = START + 30 * SECOND
FENCE_ENDS = START + 5 * MINUTE
OVERRUN = 35 * SECOND


def join_and_renew(world, fence_until_ms):
    world.node.overrun_ms = OVERRUN
    world.node.lease_until_ms = LEASE_ENDS
    restart(world)
    assert nodes.renew(world.db, world.node, fence_until_ms=fence_until_ms)
    return nodes.find(world.db, world.node.name)


@pytest.mark.parametrize(
    ("options", "ignores_fence", "until_ms"),
    [
        ({"overlap": "allow"}, False, LEASE_ENDS),
        ({"overlap": "skip"}, False, FENCE_ENDS),
        ({"overlap": "replace", "timeout": "1h"}, False, FENCE_ENDS),
        ({"overlap": "queue", "timeout": "1m"}, False, START + MINUTE + OVERRUN),
        ({"timeout": "10m"}, True, START + 10 * MINUTE + OVERRUN),
        ({}, True, None),
    ],
)
def test_a_run_is_waited_for_until_its_job_is_known_to_be_gone(
    world, options, ignores_fence, until_ms
):
    node = join_and_renew(world, FENCE_ENDS)
    world.add("job", **options)
    world.call(runs.start, task_id="job")
    (run_id,) = start_runs(world)
    world.db.execute("UPDATE attempts SET ignores_fence = $ignores", ignores=ignores_fence)
    world.call(runs.cancel, run_id=run_id)  # The node cannot hear of it.
    (awaited,) = silent_nodes.awaited_runs(world.db, Schemas(), node)
    assert awaited.until_ms == until_ms


def test_a_restart_with_a_shorter_fence_takes_back_no_promise(world):
    join_and_renew(world, FENCE_ENDS)
    assert join_and_renew(world, FENCE_ENDS - MINUTE).fence_until_ms == FENCE_ENDS
