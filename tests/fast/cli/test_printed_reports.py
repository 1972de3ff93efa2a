"""What commands print about Backfills and Blackouts, on a clock that the test moves."""

import pytest
from support.in_process import printed
from support.scheduling import advance_backfills, end_runs
from support.world import START

from ql3.cli.backfills import backfill
from ql3.cli.blackouts import blackout
from ql3.model.blackouts.options import BlackoutOptions
from ql3.model.units import HOUR
from ql3.operations.blackouts import blackouts
from ql3.operations.runs import backfills

pytestmark = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)


def test_a_backfill_advises_a_retry_when_only_a_follower_failed(world):
    world.add("job", "0 * * * *")
    world.add("report", after=["job"])
    world.call(backfills.start, task_id="job", from_ms=START - HOUR, to_ms=START - HOUR)
    while advance_backfills(world):
        end_runs(world)
    world.tick(1)
    end_runs(world, state="failed", exit_code=1)
    advance_backfills(world)
    (failed,) = world.runs("report")
    assert f"→ ql3 run retry {failed.run_id}\n" in printed(world, backfill, "show", "1")


def test_the_list_of_all_blackouts_says_when_past_ones_ended(world):
    world.call(blackouts.add, name="brief", options=BlackoutOptions(lasting="1h"))
    world.call(blackouts.add, name="lifted", options=BlackoutOptions(lasting="9h"))
    world.now_ms += 2 * HOUR
    world.call(blackouts.end, name="lifted")
    assert printed(world, blackout, "list") == "No Blackouts.\n"
    _, brief, lifted = printed(world, blackout, "list", "--all").splitlines()
    assert "until 2027-01-04 13:00:00 UTC" in brief
    assert "until 2027-01-04 14:00:00 UTC" in lifted
