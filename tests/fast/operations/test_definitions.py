"""Heads with immutable revisions: compare-and-set, exact replay, pins, paging and damage."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from msgspec.structs import replace
from support.puts import cron, new_id, shell, task_put, trigger_put, written
from support.world import START

from ql3.model.errors import Conflict, Damaged, Invalid, Unavailable
from ql3.model.schedules import schedule_kinds
from ql3.model.specs import TASK_BUDGET, TRIGGER_BUDGET, Descriptor, Registry, Spec
from ql3.model.tasks import commands
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import MINUTE
from ql3.operations.health import status
from ql3.operations.service import Service
from ql3.operations.tasks import catalog, histories, tasks, triggers
from ql3.qinglong.v3.definition_operations import put_task, put_trigger
from ql3.qinglong.v3.definition_reads import (
    inspect_task,
    inspect_trigger,
    list_tasks,
    list_triggers,
)


@pytest.fixture
def task(world):
    return world.call(put_task, **task_put()).task


def refused(world, operation, request, error=Conflict, match=None):
    """Assert that a request fails, and writes nothing."""
    before = written(world)
    with pytest.raises(error, match=match):
        world.call(operation, **request)
    assert written(world) == before


def test_a_put_creates_then_updates_and_a_replay_answers_with_its_own_revision(world):
    first = task_put(occurred_at_ms=START - 5)
    created = world.call(put_task, **first)
    pin = trigger_put(created.task)
    pinned = world.call(put_trigger, **pin)
    repinned = world.call(put_trigger, **trigger_put(created.task, expected_revision=1))
    updated = world.call(put_task, **task_put(expected_revision=1))
    assert created.status == pinned.status == "created"
    assert repinned.status == updated.status == "updated"
    assert updated.task.revision == 2
    assert updated.task.created_at_ms == START - 5
    assert updated.task.updated_at_ms == START

    world.now_ms += MINUTE
    before = written(world)
    task_again = world.call(put_task, **first)
    trigger_again = world.call(put_trigger, **pin | {"spec": cron(" *  * * * * ", "Etc/UTC")})
    assert (task_again.status, task_again.task) == ("existing", created.task)
    assert (trigger_again.status, trigger_again.trigger) == ("existing", pinned.trigger)
    assert written(world) == before


def test_any_other_request_under_a_used_mutation_id_conflicts(world, task):
    request = trigger_put(task)
    world.call(put_trigger, **request)
    for change in (
        {"spec": cron(misfire="fire_once")},
        {"enabled": False},
        {"occurred_at_ms": START + 1},
        {"expected_revision": 1},
        {"trigger_id": "other"},
        {"token": world.sign_in("ann", "operator")},
    ):
        refused(world, put_trigger, request | change, match="mutationId")
    refused(
        world, put_task, task_put("other", mutation_id=request["mutation_id"]), match="mutationId"
    )


def test_a_plan_replays_as_a_whole_and_uses_up_its_members_ids(world):
    options = TaskOptions(command="true", cron=["* * * * *", "0 0 * * *"], timezone="UTC")
    request = {"task_id": "job", "options": options, "mutation_id": new_id()}
    first = world.call(tasks.add, **request)
    before = written(world)
    again = world.call(tasks.add, **request)
    assert again.status == "existing"
    assert again.changes == first.changes
    assert again.total == 3
    assert written(world) == before

    member = world.db.value("SELECT mutation_id FROM task_revisions")
    refused(world, put_task, task_put("other", mutation_id=member), match="mutationId")


def test_a_write_that_expects_another_head_or_an_impossible_time_is_refused(world, task):
    world.call(put_trigger, **trigger_put(task))
    for change in (
        {},
        {"expected_revision": 2},
        {"expected_revision": 1, "occurred_at_ms": START - 1},
    ):
        refused(world, put_task, task_put(**change))
        refused(world, put_trigger, trigger_put(task, **change))
    refused(world, put_task, task_put("absent", expected_revision=1), match="does not exist")
    refused(
        world,
        put_task,
        task_put("early", occurred_at_ms=START + 5 * MINUTE + 1),
        Invalid,
        "occurredAtMs",
    )
    refused(
        world,
        tasks.edit,
        {"task_id": "job", "expected_revision": 2, "options": TaskOptions(name="x")},
    )


def race(world, operation, requests):
    """Send requests at once, and return their statuses, sorted.

    Every writer has a separate connection, and has made its Plan before any commits.
    """
    planned = Barrier(len(requests), timeout=30)

    def prepare(call, request):
        plan = operation.prepare(call, request)
        planned.wait()
        return plan

    held = replace(operation, prepare=prepare)

    def write(service, fields):
        try:
            return service.call(None, held, operation.request_type(**fields)).status
        except Conflict:
            return "conflict"

    services = [Service(world.connect(), world.deployment) for _ in requests]
    with ThreadPoolExecutor(len(requests)) as pool:
        return sorted(pool.map(write, services, requests))


def test_of_racing_writers_exactly_one_wins(world, task):
    for expected, winner in ((None, "created"), (1, "updated")):
        rivals = [task_put("raced", name=name, expected_revision=expected) for name in "abc"]
        assert race(world, put_task, rivals) == ["conflict", "conflict", winner]
        rivals = [trigger_put(task, expected_revision=expected) for _ in range(3)]
        assert race(world, put_trigger, rivals) == ["conflict", "conflict", winner]
    assert race(world, put_task, [task_put("sent-thrice")] * 3) == [
        "created",
        "existing",
        "existing",
    ]
    assert world.call(status.verify) == status.VerifyResult(6, [])


def test_two_tasks_racing_for_one_trigger_id_leave_it_with_one(world, task):
    other = world.call(put_task, **task_put("other")).task
    assert race(world, put_trigger, [trigger_put(task), trigger_put(other)]) == [
        "conflict",
        "created",
    ]
    assert world.call(status.verify) == status.VerifyResult(3, [])


def test_a_trigger_never_moves_and_pins_only_what_exists(world, task):
    other = world.call(put_task, **task_put("other")).task
    world.call(put_trigger, **trigger_put(task))
    for enabled in (True, False):
        refused(
            world,
            put_trigger,
            trigger_put(other, expected_revision=1, enabled=enabled),
            match="never moves",
        )
        for drift in (
            {"task_content_digest": other.content_digest},
            {"task_revision": 2},
            {"task_id": "absent"},
        ):
            refused(world, put_trigger, trigger_put(task, "new", enabled=enabled, **drift))


def test_only_a_disabled_trigger_may_pin_an_old_or_disabled_revision(world, task):
    world.call(put_trigger, **trigger_put(task))
    disabled = world.call(put_task, **task_put(expected_revision=1, enabled=False)).task
    refused(world, put_trigger, trigger_put(disabled, "new"), match="enabled Task")
    assert (
        world.call(put_trigger, **trigger_put(disabled, "new", enabled=False)).status == "created"
    )

    world.call(put_task, **task_put(expected_revision=2))
    refused(world, put_trigger, trigger_put(task, expected_revision=1), match="current revision")
    assert world.call(catalog.show_trigger, trigger_id="tick").stale
    world.call(put_trigger, **trigger_put(task, expected_revision=1, enabled=False))
    assert world.call(catalog.show_trigger, trigger_id="tick").state == "disabled"


def put_with_trigger(world, task_id):
    task = world.call(put_task, **task_put(task_id)).task
    world.call(put_trigger, **trigger_put(task, task_id))


@pytest.mark.parametrize(
    ("operation", "key"),
    [(list_triggers, "trigger_id"), (list_tasks, "task_id")],
    ids=["triggers", "tasks"],
)
def test_pages_are_in_byte_order_and_stable_under_writes(world, operation, key):
    ids = ["B", "Z", "_", "a", "a-1", "a1", "é", "～", "😀"]
    for task_id in reversed(ids):
        put_with_trigger(world, task_id)

    seen = []
    after = ""
    while after is not None:
        page = world.call(operation, after=after, limit=3)
        seen += [getattr(summary, key) for summary in page.items]
        after = page.next
        behind_the_cursor = f"0-{len(seen)}"
        put_with_trigger(world, behind_the_cursor)
        world.edit("é", repin=True, name=behind_the_cursor)
    assert seen == ids

    with pytest.raises(Invalid, match="limit"):
        world.call(operation, limit=257)


@pytest.mark.parametrize("table", ["trigger_revisions", "task_revisions"])
@pytest.mark.parametrize(
    "damage",
    [f"content_digest = '{'0' * 64}'", "content = replace(content, 'true', 'false')"],
    ids=["digest", "content"],
)
def test_damage_fails_closed_stops_only_itself_and_no_replay_repairs_it(world, task, table, damage):
    request = trigger_put(task)
    world.call(put_trigger, **request)
    world.add("healthy", "* * * * *")
    world.tamper(table, f"{damage} WHERE task_id = 'job'")

    refused(world, put_trigger, request, Damaged)
    if table == "task_revisions":
        refused(world, inspect_task, {"task_id": "job"}, Damaged)
        refused(world, put_trigger, trigger_put(task, "new"), Damaged)
    else:
        refused(world, inspect_trigger, {"trigger_id": "tick"}, Damaged)
        refused(world, triggers.repin, {"trigger_id": "tick"}, Damaged)
    world.tick(MINUTE)
    assert [run.task_id for run in world.runs()] == ["healthy"]
    assert [view.state for view in world.call(catalog.search_tasks).items] == ["active", "damaged"]
    assert world.call(status.status).damaged_triggers == 1
    assert world.call(status.verify).problems


def test_a_damaged_task_or_trigger_fires_again_once_it_is_stated_anew(world):
    for name, table in (("a", "task_revisions"), ("b", "trigger_revisions")):
        world.add(name, "* * * * *")
        world.tamper(table, "content = $content WHERE task_id = $name", content="{}", name=name)
    world.tick(MINUTE)
    for name in "ab":
        options = TaskOptions(command="true", cron=["* * * * *"], timezone="UTC")
        world.call(tasks.add, task_id=name, options=options, replace=True)
    world.tick(MINUTE)
    assert sorted(run.task_id for run in world.runs()) == ["a", "b"]


def test_history_outlives_a_removed_extension(world):
    job = Descriptor(
        "example.org/job@v1", lambda config, _: config, lambda _: commands.COMMANDS.read(shell())
    )
    tide = Descriptor(
        "example.org/tide@v1",
        lambda config, _: config,
        lambda _: schedule_kinds.SCHEDULES.read(cron()),
    )
    world.service.schemas = Schemas(
        Registry("TASK", TASK_BUDGET, commands.BUILT_IN, [job]),
        Registry("TRIGGER", TRIGGER_BUDGET, schedule_kinds.BUILT_IN, [tide]),
    )
    job_spec = Spec(job.schema, {"a": 1})
    tide_spec = Spec(tide.schema, {"port": "Kiel"})
    task = world.call(put_task, **task_put(spec=job_spec)).task
    trigger = world.call(put_trigger, **trigger_put(task, spec=tide_spec)).trigger
    plain = world.call(put_task, **task_put("plain")).task
    world.call(put_trigger, **trigger_put(plain, "plain-tide", spec=tide_spec))
    world.service.schemas = Schemas()

    assert world.call(inspect_task, task_id="job") == task
    assert world.call(inspect_trigger, trigger_id="tick") == trigger
    (task_revision,) = world.call(histories.task_history, task_id="job")
    assert task_revision.spec == job_spec
    (trigger_revision,) = world.call(histories.trigger_history, trigger_id="tick")
    assert trigger_revision.spec == tide_spec
    refused(world, put_trigger, trigger_put(task, "new", spec=tide_spec), Invalid, "not supported")
    assert world.edit("plain", repin=False, name="Renamed").stale == ["plain-tide"]
    assert world.call(triggers.disable, trigger_id="tick").total == 1
    assert world.call(tasks.archive, task_id="job").total == 1
    assert world.call(status.verify).problems == []


def test_the_database_refuses_to_alter_or_delete_history(world):
    world.add("job", "* * * * *")
    for table, column in (
        ("task_revisions", "content"),
        ("trigger_revisions", "content"),
        ("audit", "reason"),
    ):
        for statement in (f"UPDATE {table} SET {column} = 'x'", f"DELETE FROM {table}"):
            with pytest.raises(Unavailable, match="immutable"):
                world.db.execute(statement)
