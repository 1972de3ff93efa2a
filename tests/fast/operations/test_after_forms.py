"""`after`, `afterAny` and `afterAll`: what is refused, warned of, exported and replaced."""

import pytest
from support.scheduling import reasons

from ql3.model.errors import Invalid
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import DAY
from ql3.operations.runs import chain_steps
from ql3.operations.tasks import catalog, exports, manifests, tasks
from ql3.web import chain_picture, task_form


def apply(world, **declared):
    options = {
        task_id: TaskOptions(command="true", timezone="UTC", **fields)
        for task_id, fields in declared.items()
    }
    return world.call(manifests.apply, manifest=manifests.Manifest(tasks=options))


def exported(world):
    return {item.task_id: item.options for item in world.call(exports.export).items}


def configs(world):
    view = world.call(catalog.show_task, task_id="job")
    return [trigger.spec.config for trigger in view.triggers]


@pytest.fixture
def two(world):
    """Return a world with the daily Tasks `a` and `b`."""
    apply(world, a={"cron": ["0 3 * * *"]}, b={"cron": ["0 3 * * *"]})
    return world


def test_bad_forms_are_refused_and_write_nothing(two):
    refusals = [
        ({"after": ["a", "b"]}, "afterAll.*--after-all a,b.*afterAny.*--after-any a,b"),
        ({"after": ["a,b"]}, "afterAll.*afterAny"),
        ({"after_all": ["a,a"]}, "2 to 32 different Tasks"),
        ({"after_all": [f"t{number}" for number in range(33)]}, "2 to 32"),
        ({"after_all": ["a", "absent"]}, "there is no Task absent"),
        ({"after_all": ["a", "job"]}, "job → job"),
    ]
    for options, message in refusals:
        with pytest.raises(Invalid, match=message):
            two.add("job", **options)
    assert set(exported(two)) == {"a", "b"}


def test_any_of_its_tasks_closes_a_cycle_or_strands_it(two):
    two.add("job", after_all=["a,b"])
    with pytest.raises(Invalid, match=r"b → job → b|job → b → job"):
        two.edit("b", after=["job"])
    (warning,) = two.call(tasks.disable, task_id="b").warnings
    assert "job waits in vain: it depends on b" in warning
    assert reasons(two)[-1] == "stranded_disabled"
    assert two.call(catalog.show_task, task_id="job").triggers[0].state == "stranded"


def test_each_form_replaces_the_others_and_exports_as_itself(two):
    two.add("job", after=["a"])
    for name, triggers in (("after_any", 2), ("after_all", 1), ("after_any", 2)):
        two.edit("job", **{name: ["a,b"]})
        assert len(configs(two)) == triggers
        options = exported(two)
        assert options["job"].kinds() == {name}
        assert getattr(options["job"], name) == ["a", "b"]
        again = two.call(manifests.apply, manifest=manifests.Manifest(tasks=options))
        assert again.status == "unchanged"
    two.edit("job", after=["b"])
    assert configs(two) == [{"taskId": "b", "on": "success"}]


def test_the_editor_keeps_the_forms_that_it_still_shows(two):
    two.add("job", after_any=["a,b"])
    start = task_form.values(two.call(catalog.show_task, task_id="job"), "UTC")
    assert (start["after"], start["afterAny"]) == ("", "a\nb")
    options = task_form.options({"afterAll": "a\nb"}, start)
    assert options == {"after": [], "afterAny": ["a", "b"], "afterAll": ["a", "b"]}


def test_tasks_that_share_no_due_time_are_warned_of(two):
    assert two.add("job", after_all=["a,b"]).warnings == []
    (warning,) = two.edit("b", cron=["0 4 * * *"]).warnings
    assert "a, b share no due time" in warning

    sides = {"left": {"after": ["top"]}, "right": {"after": ["top"]}}
    assert apply(two, top={}, **sides, merge={"after_all": ["left,right"]}).warnings == []
    (warning,) = apply(two, alone={}, never={"after_all": ["top,alone"]}).warnings
    assert "top, alone share no due time" in warning


def test_the_picture_of_a_long_chain_is_cut_around_its_task(two):
    links = {f"t{number}": {"after": [f"t{number - 1}"]} for number in range(1, 200)}
    apply(two, t0={"after_all": ["a,b"]}, **links)
    two.now_ms += 2 * DAY
    chain = two.call(chain_steps.show, task_id="t180")
    assert chain.is_cut
    assert [step.task_id for step in chain.steps] == [f"t{number}" for number in range(150, 200)]

    rows = chain_picture.lay_out(two.call(chain_steps.show, task_id="a").steps).rows
    a, b, merge, *_ = rows
    assert merge.joining == [(a.x, False), (b.x, False)]
    assert (b.passing, merge.passing, merge.x) == ([a.x], [], a.x)
