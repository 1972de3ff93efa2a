"""Whatever people and machines do, Backfills, chains, locks and Blackouts keep their promises.

To search further than the suite does, set WORKFLOW_SEEDS to a range such as `100-400`.
"""

import os

import pytest
from support.simulation.workflows.walk import walk

from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.store import backfill_scans, backfill_steps, blackout_fence, fan_ins, lock_queue

SUITE_SEEDS = {"sqlite": range(6), "postgres": range(2)}
LENGTH_IN_SUITE = 50
LENGTH_IN_SEARCH = 150
LENGTH_TO_FIND_A_FAULT = 30


def walks():
    """List the database, the seed and the length of each walk."""
    if wanted := os.environ.get("WORKFLOW_SEEDS"):
        first, last = map(int, wanted.split("-"))
        seeds = range(first, last + 1)
        return [(database, seed, LENGTH_IN_SEARCH) for database in SUITE_SEEDS for seed in seeds]
    return [
        (database, seed, LENGTH_IN_SUITE)
        for database, seeds in SUITE_SEEDS.items()
        for seed in seeds
    ]


@pytest.mark.parametrize(("new_world", "seed", "length"), walks(), indirect=["new_world"])
def test_a_random_walk_breaks_no_promise(new_world, seed, length):
    walk(new_world(), seed, length)


@pytest.mark.parametrize(
    ("new_world", "seed", "length"),
    [(database, seed, length) for database, seed, length in walks() if database == "postgres"],
    indirect=["new_world"],
)
def test_no_promise_breaks_when_two_nodes_and_a_person_act_at_once(new_world, seed, length):
    walk(new_world(), seed, length // 2, racing=True)


def backfill_ignores_successes(patch):
    patch(backfill_scans.Scan, "_choose", lambda *_: "run")


def backfill_moves_on_without_its_last_run(patch):
    take_next = backfill_steps._take_next

    def take_too_few(scan, backfill, room):
        taken = take_next(scan, backfill, room)
        return taken if backfill.is_admitting else taken[:-1]

    patch(backfill_steps, "_take_next", take_too_few)


def locks_forget_their_holders(patch):
    patch(lock_queue, "holders", lambda _: {})


def dispatch_ignores_blackouts(patch):
    patch(blackout_fence, "_ids_to_judge", lambda *_: [])


def fan_in_ignores_work_under_way(patch):
    patch(fan_ins, "under_way", lambda *_: [])


def fan_in_waits_for_one_task(patch):
    result = fan_ins._result
    left = (DEFAULT_PROJECT, "left")
    patch(fan_ins, "_result", lambda db, _, due_ms: result(db, left, due_ms))


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("plant_fault", "seed", "complaint"),
    [
        (backfill_ignores_successes, 1, "a Backfill ran a due time twice"),
        (backfill_moves_on_without_its_last_run, 1, "a Backfill left out"),
        (locks_forget_their_holders, 0, "is over its slots"),
        (dispatch_ignores_blackouts, 4, "a job started in a Blackout"),
        (fan_in_ignores_work_under_way, 25, "a fan-in fired twice"),
        (fan_in_waits_for_one_task, 3, "a fan-in fired early"),
    ],
)
def test_the_judges_notice_a_planted_fault(new_world, monkeypatch, plant_fault, seed, complaint):
    """The seed is one that finds the fault at once. Should the walks change, a later one will."""
    plant_fault(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=complaint):
        for later_seed in range(seed, seed + 100):
            walk(new_world(), later_seed, LENGTH_TO_FIND_A_FAULT)
