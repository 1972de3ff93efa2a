"""Runs with parameters, and Runs for a due time."""

import pytest
from support.world import START, at

from ql3.daemon.job_specs import JobSpecs
from ql3.model.errors import Invalid
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, HOUR
from ql3.operations.runs import runs
from ql3.operations.runs.start_parameters import Delivery
from ql3.operations.tasks import catalog
from ql3.operations.variables import variables
from ql3.store import definitions

DEFAULTS = {"REGION": "us", "LIMIT": "10"}


def start(world, task_id="report", **fields):
    return world.call(runs.start, task_id=task_id, **fields)


def test_a_run_records_the_values_in_force_and_a_retry_keeps_them(world):
    world.add("report", cron="0 * * * *", params=DEFAULTS)
    world.tick(HOUR)
    assert world.runs()[0].parameters == DEFAULTS

    with pytest.raises(Invalid, match="no parameter 'REGOIN'; it has LIMIT, REGION"):
        start(world, parameters={"REGOIN": "eu"})
    for value in ("a\0b", "x" * 4097, "\udc80"):
        with pytest.raises(Invalid):
            start(world, parameters={"REGION": value})
    assert len(world.runs()) == 1

    run = start(world, for_time="2027-01-04 11:00", parameters={"REGION": "eu"}).run
    assert run.parameters == {"REGION": "eu", "LIMIT": "10"}
    world.call(runs.cancel, run_id=run.run_id)
    world.edit("report", repin=True, params={"LIMIT": "20"})
    again = world.call(runs.retry, run_id=run.run_id).run
    assert (again.due_at_ms, again.parameters) == (START - HOUR, run.parameters)


def test_a_takeover_keeps_given_values_and_takes_new_defaults(world):
    world.add("report", params=DEFAULTS | {"OLD": ""})
    start(world, parameters={"REGION": "us", "OLD": "1"})
    world.edit("report", params={"REGION": "cn", "LIMIT": "20", "OLD": None})
    assert world.runs()[-1].parameters == {"REGION": "us", "LIMIT": "20"}

    world.edit("report", params={"REGION": None, "LIMIT": None})
    assert world.call(catalog.show_task, task_id="report").parameters == {}
    assert world.runs()[-1].parameters == {}


def test_no_parameter_has_a_name_that_gives_power(world):
    options = {"env": {"MODE": "safe"}, "variables": ["TOKEN", "RESTIC_*"]}
    names = "PATH LD_PRELOAD https_proxy QL3_RUN_ID ql3_lib RANDOM MODE TOKEN RESTIC_KEY a-b"
    for name in names.split():
        with pytest.raises(Invalid, match=name):
            world.add("report", params={name: ""}, **options)


def test_a_parameter_wins_over_a_variable_that_a_wildcard_brings(world):
    world.add("report", params=DEFAULTS, variables=["*"])
    run = start(world, parameters={"REGION": "eu", "LIMIT": "$(id)"}).run
    world.call(variables.set_variables, values={"REGION": "owners", "OTHER": "1"}, shared=True)

    task = definitions.task(world.db, run.project_id, "report").stored.read()
    spec, _ = JobSpecs(world.db, world.deployment).build(run, Schemas().commands.read(task.spec))
    assert (spec.environment["REGION"], spec.environment["LIMIT"]) == ("eu", "$(id)")
    assert spec.environment["OTHER"] == "1"
    world.call(runs.cancel, run_id=run.run_id)
    assert start(world, parameters={"REGION": "cn"}).run.parameters["REGION"] == "cn"


def test_a_delivery_sets_only_what_is_declared():
    delivery = Delivery(named={"LIMIT": "1"}, payload={"REGION": "eu", "LIMIT": "2", "ref": "x"})
    assert delivery.values(DEFAULTS) == {"REGION": "eu", "LIMIT": "1"}
    assert delivery.values({}) == {}


def test_a_run_is_for_one_past_due_time_in_the_tasks_zone(world):
    world.add("report", cron="0 3 * * *", timezone="Asia/Shanghai")
    world.add("hourly", cron="0 * * * *")
    world.add("manual")
    world.now_ms += DAY

    first = start(world, for_time="2027-01-03")
    assert (first.run.due_at_ms, first.warnings) == (at("2027-01-03T03:00+08:00"), [])
    second = start(world, for_time="2027-01-02T19:00Z")
    assert second.warnings == [f"this due time is under way already, in Run {first.run.run_id}"]
    assert start(world, "manual", for_time="2027-01-02 10:17").run.due_at_ms == at(
        "2027-01-02T10:17Z"
    )

    refusals = [
        ("report", "2027-01-03 04:00", "2027-01-03T03:00:00.08:00, 2027-01-04T03:00"),
        ("report", "2027-01-06", "has not come yet"),
        ("report", "", "not a day or a time"),
        ("hourly", "2027-01-03", "ql3 backfill start hourly"),
    ]
    for task_id, text, message in refusals:
        with pytest.raises(Invalid, match=message):
            start(world, task_id, for_time=text)
