"""A change that is packed in parts does what it would do whole, or else nothing."""

import json

import pytest
from support.puts import new_id, written

from ql3.importers import crontab, manifest
from ql3.model.errors import Conflict, Forbidden, Invalid, Unavailable
from ql3.model.fields import PAGE, convert
from ql3.model.units import HOUR, MINUTE
from ql3.operations import packed_requests
from ql3.operations.runs import runs
from ql3.operations.tasks import adoptions, large_plans, manifests, tasks, triggers
from ql3.operations.tasks.adoption_reports import Choices
from ql3.store import integrity

HOURLY = {"command": "true", "cron": ["0 * * * *"], "timezone": "UTC"}


@pytest.fixture
def in_parts(monkeypatch):
    """Have each Task take a part of its own."""
    monkeypatch.setattr(large_plans, "PART_SIZE", 1)
    monkeypatch.setattr(manifests, "PAGE", 1)
    monkeypatch.setattr(triggers, "PAGE", 1)


def declared(**entries):
    return convert({"name": "file", "tasks": entries}, manifests.Manifest)


def apply(world, token=None, prune=False, **entries):
    return world.call(manifests.apply, token, manifest=declared(**entries), prune=prune)


def before_commit(world, action):
    """Do something once, after the next change has been planned and before it is written."""
    prepare = world.service._prepare

    def prepare_and_act(*arguments):
        del world.service._prepare
        prepared = prepare(*arguments)
        action()
        return prepared

    world.service._prepare = prepare_and_act


def test_parts_write_what_a_dry_run_of_the_whole_foresees(world, in_parts):
    apply(world, a=HOURLY, gone=HOURLY, reused=HOURLY)
    world.call(tasks.archive, task_id="reused")
    world.call(runs.start, task_id="a")
    impatient = HOURLY | {"expectSuccess": "5m", "channels": ["nowhere"]}
    entries = {f"new-{number}": impatient for number in range(12)}
    entries |= {"a": HOURLY | {"command": "false"}, "reused": HOURLY}

    preview = world.call(manifests.preview, manifest=declared(**entries), prune=True)
    result = apply(world, prune=True, **entries)
    assert result.changes == preview.changes
    assert result.warnings == preview.warnings
    assert "2 more warnings about expectations" in result.warnings
    assert [run.task_id for run in result.runs] == ["a"]
    assert apply(world, prune=True, **entries).status == "unchanged"
    assert integrity.check(world.db, world.service.keyring)[1] == []


def test_a_task_that_changes_after_the_planning_undoes_the_earlier_parts(world, in_parts):
    apply(world, a=HOURLY, z=HOURLY)
    states = []
    before_commit(world, lambda: (world.edit("z", True, name="Z"), states.append(written(world))))
    changed = HOURLY | {"command": "false"}
    with pytest.raises(Conflict, match="Task z is at revision 2"):
        apply(world, a=changed, b=changed, z=changed)
    assert [written(world)] == states


def test_a_trigger_is_scheduled_from_the_commit_however_long_the_planning_took(world, in_parts):
    before_commit(world, lambda: setattr(world, "now_ms", world.now_ms + 10 * MINUTE))
    began_ms = world.now_ms
    apply(world, hourly=HOURLY, often=HOURLY | {"cron": ["* * * * *"]})
    cursors = world.db.values("SELECT next_at_ms FROM triggers ORDER BY trigger_id")
    assert cursors == [began_ms + HOUR, began_ms + 11 * MINUTE]


def test_chains_are_judged_as_the_whole_change_leaves_them(world, in_parts):
    plain = {"command": "true"}
    apply(world, a=plain | {"after": ["z"]}, m=HOURLY, z=HOURLY)
    # Half of this would be a cycle, and half of the next would strand a follower.
    apply(world, a=HOURLY, m=HOURLY, z=plain | {"after": ["a"]})
    off = {"enabled": False}
    assert apply(world, a=HOURLY | off, m=HOURLY | off, z=HOURLY).warnings == []

    before = written(world)
    with pytest.raises(Invalid, match="there is no Task nobody"):
        apply(world, b=HOURLY, c=plain | {"after": ["nobody"]})
    assert written(world) == before


def test_privileges_are_judged_for_every_part_and_as_the_whole_leaves_them(world, in_parts):
    operator = world.sign_in("otto", "operator")
    weak = {"command": "task shop/a.py"}
    apply(world, z=weak | {"sandbox": False})
    before = written(world)
    with pytest.raises(Forbidden, match="b could write shop"):
        apply(world, operator, a=HOURLY, b=weak, c=HOURLY)
    assert written(world) == before
    with pytest.raises(Forbidden):
        apply(world, operator, prune=True, a=HOURLY)
    assert apply(world, operator, b=weak, z=weak | {"sandbox": True}).total == 2


def test_repinning_all_in_parts_gives_each_trigger_its_audit_row(world, in_parts):
    for task_id in "abc":
        world.add(task_id, "0 * * * *")
        world.edit(task_id, repin=False, command="false")
    result = world.call(triggers.repin)
    assert [change.id for change in result.changes] == ["a:1", "b:1", "c:1"]
    targets = world.db.values("SELECT target FROM audit WHERE operation = 'trigger.repin'")
    assert set(targets) == {"a:1", "b:1", "c:1", None}
    world.tick(HOUR)
    assert len(world.runs()) == 3


def test_a_change_in_parts_holds_its_last_task_before_it_writes_the_first(
    world, in_parts, monkeypatch
):
    apply(world, a=HOURLY, z=HOURLY)
    other = world.connect(lock_timeout_ms=50)
    write = large_plans.changes.write
    refusals = []

    def try_to_take_z():
        try:
            with other.transaction():
                other.execute("UPDATE tasks SET favorite = TRUE WHERE task_id = 'z'")
        except Unavailable as error:
            refusals.append(error)

    def write_after_a_rival(*arguments):
        monkeypatch.setattr(large_plans.changes, "write", write)
        try_to_take_z()
        write(*arguments)

    monkeypatch.setattr(large_plans.changes, "write", write_after_a_rival)
    changed = HOURLY | {"command": "false"}
    apply(world, a=changed, z=changed)
    assert len(refusals) == 1


def packed_manifest(folder, entries):
    path = folder / "tasks.json"
    path.write_text(json.dumps({"tasks": entries}))
    return manifest.Reading((str(path),), 0).manifest()


def assert_replays_unpacked(world, operation, **fields):
    request = operation.request_type(mutation_id=new_id(), **fields)
    assert packed_requests.holder(request)
    assert world.service.call(None, operation, request).status == "created"
    assert (
        world.service.call(None, operation, packed_requests.unpacked(request)).status == "existing"
    )


def test_a_packed_request_is_the_same_request_as_its_plain_form(world, tmp_path):
    entries = {f"job-{number}": {"name": "签到", "command": "true"} for number in range(PAGE + 1)}
    assert_replays_unpacked(world, manifests.apply, manifest=packed_manifest(tmp_path, entries))

    path = tmp_path / "jobs.cron"
    path.write_text("".join(f"@daily echo {number}\n" for number in range(PAGE + 1)))
    source = crontab.read(
        str(path), crontab.Format(timezone="UTC", system=False), world.now_ms, packed=True
    )
    assert_replays_unpacked(world, adoptions.apply, source=source, choices=Choices(active=True))
    assert world.db.value("SELECT count(*) FROM triggers WHERE enabled") == PAGE + 1


def test_packed_tasks_are_held_to_the_limits_of_any_request(world, tmp_path):
    with pytest.raises(Invalid, match="NUL"):
        world.call(manifests.apply, manifest=packed_manifest(tmp_path, {"a": {"command": "a\0"}}))
