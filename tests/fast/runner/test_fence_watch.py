"""The fence follows the uptime, whatever happens to its file or to the machine."""

from pathlib import Path

import pytest

from ql3.runner import fence, receipts
from ql3.runner.fence import Fence
from ql3.runner.supervisor.fence_watch import FenceWatch


@pytest.fixture
def first(tmp_path):
    """Return a published fence that is a minute away."""
    deadline_ms = receipts.uptime_ms() + 60_000
    first = Fence(path=str(tmp_path / "fence"), deadline_ms=deadline_ms, grace_ms=10_000)
    fence.publish(first)
    return first


@pytest.mark.parametrize("accident", [Path.unlink, Path.touch])
def test_a_deleted_or_touched_file_leaves_the_deadline_until_the_next_renewal(first, accident):
    watch = FenceWatch(first)
    accident(Path(first.path))
    watch.refresh()
    assert 50 < watch.seconds_until_kill() < 60

    fence.publish(first._replace(deadline_ms=first.deadline_ms + 60_000))
    watch.refresh()
    assert 110 < watch.seconds_until_kill() < 120
    assert Path(first.path).stat().st_size == 0


@pytest.mark.parametrize(("suspend_ms", "goes_on"), [(30_000, True), (90_000, False)])
def test_a_renewal_on_waking_saves_a_job_only_before_its_deadline(
    first, monkeypatch, suspend_ms, goes_on
):
    watch = FenceWatch(first)
    uptime_ms = receipts.uptime_ms
    monkeypatch.setattr(receipts, "uptime_ms", lambda: uptime_ms() + suspend_ms)
    fence.publish(first._replace(deadline_ms=receipts.uptime_ms() + 60_000))
    watch.refresh()
    watch.refresh()
    assert (watch.seconds_until_kill() > 0) == goes_on
