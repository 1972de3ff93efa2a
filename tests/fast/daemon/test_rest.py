"""The runner is told how many jobs are about to be due."""

from types import SimpleNamespace

from ql3.daemon.duties.rest import Rest
from ql3.daemon.duties.turn import Turn
from ql3.runner.interface import BURST
from ql3.store import cursors


def test_the_runner_hears_of_a_burst_only_just_before_it(world):
    counts = []
    rest = Rest(world.db, SimpleNamespace(warm_up=counts.append, watched=1))
    world.add("early", cron="10 0 0 1 1 *")
    for number in range(BURST + 1):
        world.add(f"job{number}", cron="15 0 0 1 1 *")
    early_ms = cursors.next_due_ms(world.db)

    for offset_ms in (-1500, -500, 4500):
        world.now_ms = early_ms + offset_ms
        rest.step(Turn(world.db, world.node, started_at=0))
    assert counts == [1, BURST]
