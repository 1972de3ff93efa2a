"""Long work for one job is done in short turns, and in order."""

from itertools import count

import pytest

from ql3.runner.supervisor import chores
from ql3.runner.supervisor.chores import Chores


@pytest.fixture(autouse=True)
def turns_of_one_step(monkeypatch):
    """Make a turn last for two looks at the clock: one before its first step, and one after."""
    looks = count()
    monkeypatch.setattr(chores, "monotonic", lambda: next(looks))
    monkeypatch.setattr(chores, "_SECONDS_PER_TURN", 2)


def steps(done, name, number):
    for step in range(number):
        yield
        done.append(f"{name}{step}")


def test_owners_take_turns_and_each_one_s_work_is_done_in_order():
    done = []
    work = Chores(lambda step, owner: step(owner))
    work.add("a", steps(done, "a", 3))
    work.add("a", steps(done, "later", 1))
    work.add("b", steps(done, "b", 2))
    work.add("quick", steps(done, "quick", 0))
    assert (done, "a" in work, "quick" in work) == ([], True, False)

    work.work()
    assert done == ["a0"]
    while work:
        work.work()
    assert done == ["a0", "b0", "a1", "b1", "a2", "later0"]
