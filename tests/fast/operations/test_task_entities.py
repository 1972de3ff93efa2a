"""What a Task is and may do is stored, and never read from its id, its labels or its command."""

from contextlib import closing

import pytest
from msgspec import UNSET
from msgspec.structs import replace
from support import manifest_texts

from ql3.daemon.job_specs import JobSpecs
from ql3.importers import manifest_writing
from ql3.model.errors import Conflict, Forbidden, Invalid, NotFound
from ql3.model.runs.run import Outcome
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.commands import SubscriptionSettings
from ql3.model.tasks.definitions import Schemas
from ql3.model.tasks.members import Member
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import MINUTE
from ql3.operations.runs import runs
from ql3.operations.tasks import catalog, exports, favorites, lookups, manifests, tasks, triggers
from ql3.scripts import trials
from ql3.scripts.packages import operations as packages
from ql3.scripts.subscriptions import operations as subscriptions
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand
from ql3.store import attempts, cron_list, definitions, endings, job_credentials, members

URL = "https://example.test/o/r.git"


def subscribe(world, **fields):
    world.call(subscriptions.add, subscription=Subscription(line=PullCommand(url=URL), **fields))


def head(world, task_id):
    return definitions.task(world.db, "default", task_id).head


def begin(world, task_id):
    """Begin an Attempt of a Task, and return its Run."""
    run = world.call(runs.start, task_id=task_id).run
    with world.db.transaction():
        attempts.begin(world.db, world.node.name, [attempts.Claim(run=run)], world.now_ms)
    return run


def scopes(world, task_id):
    """Return the scopes of a new job of a Task."""
    credential_id = f"run:{begin(world, task_id).run_id}.1"
    return job_credentials.of_job(world.db, Schemas(), credential_id, lock=False).scopes.split()


def apply(world, declared, **fields):
    return world.call(manifests.apply, manifest=manifests.Manifest(tasks=declared, **fields))


def test_an_id_makes_no_subscription_and_its_task_is_not_taken_over(world):
    world.add("subscription:o_r", env={"sub_folder": "o_r"})
    assert world.call(subscriptions.list_subscriptions) == []
    assert cron_list.page(world.db, cron_list.Crons("default"), 0, 10) == ["subscription:o_r"]
    with pytest.raises(NotFound):
        world.call(subscriptions.show, folder="o_r")

    subscribe(world)
    assert world.call(subscriptions.show, folder="o_r").task.task_id == "subscription:o_r-2"
    assert head(world, "subscription:o_r").revision == 1


def test_a_package_list_and_a_trial_leave_a_users_task_alone(world):
    world.add("packages:pip", env={"package_1": "requests"})
    world.add("trial:owner")
    assert world.call(packages.list_packages) == []

    world.call(packages.add, manager="pip", packages="httpx")
    tried = [world.call(trials.start, path=path, command="true") for path in ("a.sh", "b.sh")]
    assert [result.run.task_id for result in tried] == ["trial:owner-2"] * 2
    assert head(world, "packages:pip-2").purpose == "packages"
    assert head(world, "packages:pip").revision == 1
    assert head(world, "trial:owner").revision == 1


def test_a_task_that_is_added_over_a_dismissed_trial_is_the_users(world):
    world.call(trials.start, path="a.sh", command="true")
    world.call(tasks.archive, task_id="trial:owner")
    assert head(world, "trial:owner").purpose == "trial"
    world.add("trial:owner")
    assert world.call(trials.start, path="a.sh", command="true").run.task_id == "trial:owner-2"


def test_two_tasks_cannot_claim_one_folder(world):
    claim = TaskOptions(command="true", subscription=SubscriptionSettings(folder="o_r"))
    with pytest.raises(Conflict, match="b cannot look after o_r, since the Task a does"):
        apply(world, {"a": claim, "b": claim})
    subscribe(world)
    with pytest.raises(Conflict, match="since the Task subscription:o_r does"):
        apply(world, {"a": claim})


@pytest.mark.parametrize("folder", ["", "a/b", "..", ".ql3"])
def test_a_subscriptions_folder_is_one_name(world, folder):
    with pytest.raises(Invalid, match="folder"):
        world.add("a", subscription=SubscriptionSettings(folder=folder))


def test_only_the_option_gives_the_right_to_pull(world):
    world.add("new", command=f"ql repo {URL}")
    world.add("refused", command=f"ql repo {URL}", pull=False)
    world.add("edited", qinglong=True, overlap="allow")
    world.edit("edited", command=f"ql repo {URL}")
    world.edit("edited", timeout="1m")
    assert "pull" in scopes(world, "new")
    assert "pull" not in scopes(world, "refused")
    assert "pull" not in scopes(world, "edited")

    world.edit("edited", pull=True)
    assert "pull" in scopes(world, "edited")


@pytest.mark.parametrize(
    ("before", "edit", "is_told"),
    [
        ({}, {"command": f"ql repo {URL}"}, True),
        ({"qinglong": True}, {"command": ["ql", "raw", URL]}, True),
        ({}, {"command": f"ql repo {URL}", "pull": True}, False),
        ({}, {"command": f"ql repo {URL}", "pull": False}, False),
        ({}, {"command": f"ql repo {URL}", "qinglong": False}, False),
        ({"command": f"ql repo {URL}"}, {"command": f"ql repo {URL} x"}, False),
        ({"command": f"ql repo {URL}", "pull": False}, {"timeout": "1m"}, False),
    ],
)
def test_an_edit_that_makes_a_pull_says_how_to_allow_it(world, before, edit, is_told):
    world.add("job", **before)
    warnings = world.edit("job", **edit).warnings
    assert any("`ql3 task edit job --pull --repin`" in warning for warning in warnings) == is_told


def test_a_job_gets_its_settings_under_reserved_names(world):
    subscribe(world, before="echo first")
    world.call(packages.add, manager="pip", packages="httpx requests==2")

    def environment(task_id):
        task = definitions.task(world.db, "default", task_id).stored.read()
        run = world.call(runs.start, task_id=task_id).run
        command = Schemas().commands.read(task.spec)
        spec, _ = JobSpecs(world.db, world.deployment).build(run, command)
        return spec.environment

    assert environment("subscription:o_r")["QL3_SUBSCRIPTION_FOLDER"] == "o_r"
    assert environment("subscription:o_r")["QL3_SUBSCRIPTION_BEFORE"] == "echo first"
    assert environment("packages:pip")["QL3_PIP_PACKAGES"] == "httpx\nrequests==2"


def test_an_export_rebuilds_subscriptions_and_package_lists_elsewhere(world, new_world):
    subscribe(world, after="echo done", variables=["A_*"])
    world.call(packages.add, manager="npm", packages="axios")
    document = manifest_writing.document(world.call(exports.export).items)
    exported = manifest_texts.from_yaml(manifest_writing.to_yaml(document))
    assert world.call(manifests.apply, manifest=exported).status == "unchanged"

    with closing(new_world()) as other:
        other.call(manifests.apply, manifest=exported)
        (rebuilt,) = other.call(subscriptions.list_subscriptions)
        assert rebuilt.subscription == world.call(subscriptions.show, folder="o_r").subscription
        assert [package.requirement for package in other.call(packages.list_packages)] == ["axios"]

    silent = {
        task_id: replace(options, subscription=UNSET, packages=UNSET)
        for task_id, options in exported.tasks.items()
    }
    assert apply(world, silent).status == "unchanged"


def test_a_named_manifest_takes_a_member_from_its_subscription(world):
    world.add("a")
    member = Member(project_id="default", task_id="a", folder="o_r", script="o_r/a.js")
    members.save(world.db, [member])
    assert len(world.call(lookups.from_source, name="subscription:o_r").items) == 1

    result = apply(world, {"a": TaskOptions(command="true")}, name="mine")
    assert "came from subscription:o_r" in result.warnings[0]
    assert world.call(catalog.show_task, task_id="a").source == "mine"
    assert members.of_folder(world.db, "default", "o_r") == []


def test_pinning_during_a_retry_changes_nothing_else(world):
    world.add("job", "0 * * * *", retries=1)
    outcomes = {(begin(world, "job").run_id, 1): Outcome("failed", exit_code=1)}
    with world.db.transaction():
        endings.finish(world.db, Schemas(), world.node.name, outcomes, world.now_ms)
    before = world.call(catalog.show_task, task_id="job")

    assert world.call(favorites.favorite, task_id="job").status == "updated"
    assert world.call(favorites.favorite, task_id="job").status == "unchanged"
    assert world.call(catalog.show_task, task_id="job") == replace(before, favorite=True)
    assert [run.state for run in world.runs()] == ["retry_wait"]
    assert world.db.values("SELECT target FROM audit WHERE operation = 'task.favorite'") == ["job"]
    with pytest.raises(Forbidden):
        world.call(favorites.unfavorite, world.sign_in("reader", "viewer"), task_id="job")


def test_adding_or_removing_the_label_pins_or_unpins(world):
    def pinned():
        return [view.task_id for view in world.call(catalog.search_tasks, only="favorite").items]

    world.add("a", labels={"pinned": "true"})
    world.add("b")
    assert pinned() == ["a"]
    world.call(favorites.unfavorite, task_id="a")
    world.call(favorites.favorite, task_id="b")
    world.edit("a", timeout="1m")
    world.edit("b", timeout="1m")
    assert pinned() == ["b"]
    world.edit("b", labels={"pinned": "true"})
    world.edit("b", labels={"pinned": None})
    assert pinned() == []


def test_a_named_trigger_stands_alone_whatever_its_id_looks_like(world):
    world.add("job", every=["1h"])
    world.call(triggers.add, task_id="job", trigger_id="job:7", options=TriggerOptions(boot=True))
    world.call(triggers.add, task_id="job", options=TriggerOptions(every=["2h"]))
    apply(world, {"job": TaskOptions(command="true")})
    view = world.call(catalog.show_task, task_id="job")
    assert [trigger.trigger_id for trigger in view.triggers] == ["job:7"]


def test_a_task_keeps_the_number_that_it_got(world):
    world.add("legacy-cron:7")
    world.add("b")
    world.call(tasks.archive, task_id="b")
    world.add("b", timeout="1m")
    assert head(world, "legacy-cron:7").number == 1_000_001
    assert head(world, "b").number == 1_000_002


def test_enabling_can_also_switch_on_triggers_that_are_all_off(world):
    world.add("job", "* * * * *")
    world.call(triggers.disable, trigger_id="job")
    assert world.call(tasks.enable, task_id="job").status == "unchanged"
    world.call(tasks.enable, task_id="job", switch_on=True)
    world.tick(MINUTE)
    assert len(world.runs()) == 1
