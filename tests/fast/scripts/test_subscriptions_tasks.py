"""What a pull does to Tasks, on both databases. The tests make the call that a pull's job makes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from support.routing import add_channel

from ql3.model.errors import Conflict, Invalid
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.commands import SubscriptionSettings
from ql3.model.tasks.options import TaskOptions
from ql3.operations.access import people
from ql3.operations.runs import runs
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.operations.tasks import catalog, histories, manifests, tasks
from ql3.operations.tasks.manifests import Manifest
from ql3.operations.variables import variables
from ql3.qinglong.v2 import qlapi
from ql3.scripts.subscriptions import operations
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand, Secrets
from ql3.store import attempts

URL = "https://example.test/o/r.git"


def subscribe(world, token=None, url=URL, **fields):
    """Add a subscription, and return its folder."""
    subscription = Subscription(line=PullCommand.parse(url), **fields)
    return world.call(operations.add, token, subscription=subscription).folder


def change(world, folder="o_r", **fields):
    old = world.call(operations.show, folder=folder).subscription
    world.call(operations.edit, folder=folder, subscription=replace(old, **fields))


def job(world, task_id="subscription:o_r"):
    """Begin an Attempt of a Task, and return its job's credential."""
    run = world.call(runs.start, task_id=task_id).run
    with world.db.transaction():
        attempts.begin(world.db, world.node.name, [attempts.Claim(run=run)], world.now_ms)
    return AuthenticatedCaller(f"run:{run.run_id}.1", b"")


def pull(service, credential, *names, folder="o_r", cron="1 2 * * *", add=True, remove=True):
    """Report these scripts as a pull would. Return the sentences, or the refusal's message."""
    scripts = [
        {"path": f"o_r/{name}", "name": None, "cron": cron, "basis": "from line 1"}
        for name in names
    ]
    pulled = {"folder": folder, "scripts": scripts, "add": add, "remove": remove}
    answer = qlapi.answer(service, credential, "default", "pulled", pulled)
    return answer["data"] if answer["code"] == 200 else answer["message"]


def show(world, name):
    return world.call(catalog.show_task, task_id=f"o_r/{name}")


def states(world, *names):
    return [show(world, name).state for name in names]


def test_a_members_history_names_the_pull(world):
    subscribe(world)
    puller = job(world)
    pull(world.service, puller, "a.js")
    pull(world.service, puller)
    found = world.call(histories.list_changes, task_id="o_r/a.js").items
    told = [(entry.actor.phrase(), entry.manifest) for entry in found]
    assert told == [("a pull of the subscription o_r", None)] * 2


def test_scripts_come_go_and_return_and_what_users_did_stays(world):
    subscribe(world)
    world.add("o_r/taken.js")
    puller = job(world)
    names = ("plain.js", "edited.js", "off.js", "archived.js", "taken.js")
    assert "Left o_r/taken.js alone" in pull(world.service, puller, *names)[-1]
    world.edit(
        "o_r/edited.js", repin=True, command="task o_r/edited.js desi A 1", cron=["5 5 * * *"]
    )
    world.call(tasks.disable, task_id="o_r/off.js")
    world.call(tasks.archive, task_id="o_r/archived.js")
    before = states(world, *names)
    assert len(pull(world.service, puller, *names, cron="9 9 * * *")) == 1
    assert pull(world.service, puller, "new.js", add=False, remove=False) == []
    assert states(world, *names) == before

    pull(world.service, puller, "new.js")
    assert states(world, *names) == ["archived"] * 4 + ["manual"]
    pull(world.service, puller, *names)
    assert states(world, *names) == before == ["active", "active", "disabled", "archived", "manual"]
    edited = show(world, "edited.js")
    assert edited.options.command.endswith("desi A 1")
    (trigger,) = edited.triggers
    assert trigger.state == "active"
    assert trigger.spec.config["expression"] == "5 5 * * *"


def test_a_task_that_was_pointed_at_another_script_outlives_its_own(world):
    subscribe(world)
    puller = job(world)
    commands = {
        "same.js": 'A=1 task -m 5m "$dir_scripts"/o_r/same.js now',
        "moved.js": "task mine/o_r/moved.js",
        "beside.js": "task o_r/my_beside.js",
        "both.js": "task o_r/both.js; task mine.js",
        "program.js": ["/bin/true"],
    }
    pull(world.service, puller, *commands, "kept.js")
    for name, command in commands.items():
        world.edit(f"o_r/{name}", repin=True, command=command)
    sentences = pull(world.service, puller, "kept.js")
    assert states(world, *commands) == ["archived"] + ["active"] * 4
    left = [sentence for sentence in sentences if "changed to run something else" in sentence]
    assert len(left) == 4
    assert pull(world.service, puller, *commands, "kept.js") == ["Brought back o_r/same.js."]

    removed = world.call(operations.remove, folder="o_r", with_tasks=True)
    assert removed.warnings == left
    assert states(world, "kept.js", *commands) == ["archived"] * 2 + ["active"] * 4


def test_scripts_get_the_subscriptions_zone_whatever_its_schedule(world):
    def zone_after(operation, name, **timing):
        folder = {} if operation is operations.add else {"folder": "o_r"}
        subscription = Subscription(line=PullCommand(url=URL))
        world.call(operation, subscription=subscription, timing=Timing(**timing), **folder)
        pull(world.service, job(world), name)
        zone = show(world, name).triggers[0].spec.config["timezone"]
        assert world.call(operations.show, folder="o_r").timezone == zone
        return zone

    add, edit = operations.add, operations.edit
    assert zone_after(add, "a.js", every=["6h"], timezone="Asia/Tokyo") == "Asia/Tokyo"
    assert zone_after(edit, "b.js") == "Asia/Tokyo"
    assert zone_after(edit, "c.js", timezone="Europe/Rome") == "Europe/Rome"
    assert zone_after(edit, "d.js", cron=["1 1 * * *"]) == "Europe/Rome"
    world.edit("subscription:o_r", repin=True, timezone="Asia/Seoul")
    assert zone_after(edit, "e.js", every=["1h"]) == "Asia/Seoul"
    assert zone_after(edit, "f.js", every=[]) == "Asia/Seoul"
    with pytest.raises(Invalid, match="timezone"):
        zone_after(edit, "g.js", timezone="Mars/Olympus")

    declared = TaskOptions(
        command=f"ql repo {URL}",
        subscription=SubscriptionSettings(folder="o_r"),
        every=["6h"],
        timezone="Asia/Dubai",
    )
    world.call(manifests.apply, manifest=Manifest(tasks={"subscription:o_r": declared}))
    assert world.call(operations.show, folder="o_r").timezone == "Asia/Dubai"


def test_a_new_member_is_bound_to_the_node_of_the_task_that_pulls(world):
    subscribe(world)
    pull(world.service, job(world), "anywhere.js")
    world.edit("subscription:o_r", repin=True, node=world.node.name)
    pull(world.service, job(world), "anywhere.js", "bound.js")
    assert not show(world, "anywhere.js").options.node
    assert show(world, "bound.js").options.node == world.node.name


def test_a_schedule_that_never_fires_and_a_long_name_still_get_their_tasks(world):
    subscribe(world)
    puller = job(world)
    long = "签" * 80 + ".js"
    assert "never fires" in pull(world.service, puller, "a.js", cron="0 0 */31 2 1#5")[0]
    assert len(pull(world.service, puller, "a.js", long)) == 1
    assert pull(world.service, puller, "a.js", long) == []


def test_two_pulls_at_once_add_nothing_twice(world):
    subscribe(world)
    world.add("line", command=f"ql repo {URL}", qinglong=True)
    names = [f"{number}.js" for number in range(30)]

    def pull_on_new_connection(credential):
        return pull(Service(world.connect(), world.deployment), credential, *names)

    with ThreadPoolExecutor() as pool:
        answers = pool.map(pull_on_new_connection, [job(world), job(world, "line")])
        assert sorted(len(sentences) for sentences in answers) == [0, 30]
    assert world.call(operations.show, folder="o_r").tasks == 30


def test_a_pull_reaches_only_its_folder_and_a_script_cannot_pull(world):
    subscribe(world)
    other_folder = subscribe(world, url="https://example.test/o/other")
    other = job(world, f"subscription:{other_folder}")
    assert "not this subscription's folder" in pull(world.service, other, "a.js")
    assert "outside" in pull(world.service, other, "a.js", folder="o_other")
    pull(world.service, job(world), "a.js")
    assert isinstance(pull(world.service, job(world, "o_r/a.js"), "b.js"), str)
    assert [view.tasks for view in world.call(operations.list_subscriptions)] == [0, 1]


def test_a_pull_has_its_creators_rights_of_the_moment(world):
    subscribe(world, world.sign_in("ann", "admin"))
    puller = job(world)
    pull(world.service, puller, "a.js", "b.js")
    world.call(people.set_role, user_id="ann", role="operator")
    pull(world.service, puller, "a.js")
    assert states(world, "b.js") == ["disabled"]  # An operator cannot archive.
    world.call(people.set_role, user_id="ann", role="viewer")
    assert isinstance(pull(world.service, puller, "a.js", "b.js"), str)
    world.call(people.set_role, user_id="ann", role="admin")
    world.call(people.switch_user, user_id="ann", enabled=False)
    assert isinstance(pull(world.service, puller, "a.js", "b.js"), str)
    world.call(people.switch_user, user_id="ann", enabled=True)
    assert pull(world.service, puller, "a.js", "b.js") == ["Brought back o_r/b.js."]
    assert states(world, "b.js") == ["active"]


def test_a_pull_does_not_act_for_a_later_holder_of_its_creators_name(world):
    subscribe(world, world.sign_in("ann", "admin"))
    running = job(world)
    removal = world.call(people.set_role, user_id="ann", role=None)
    assert removal.orphaned_task_ids == ["subscription:o_r"]
    newcomer = world.sign_in("ann", "admin")
    assert "removed" in pull(world.service, running, "a.js")
    assert "removed" in pull(world.service, job(world), "a.js")
    renamed = replace(world.call(operations.show, folder="o_r").subscription, name="Mine")
    world.call(operations.edit, newcomer, folder="o_r", subscription=renamed)
    assert "Added o_r/a.js" in pull(world.service, job(world), "a.js")[0]


def test_a_new_limit_reaches_withdrawn_tasks_and_spares_a_users_own_list(world):
    subscribe(world)
    puller = job(world)
    names = ("a.js", "gone.js", "own.js")
    pull(world.service, puller, *names)
    world.edit("o_r/own.js", repin=True, variables=["OWN"])
    pull(world.service, puller, "a.js", "own.js")
    change(world, variables=["A_*"])
    pull(world.service, puller, *names, "new.js")
    for name in ("a.js", "gone.js", "new.js"):
        assert show(world, name).options.variables == ["A_*"]
    assert show(world, "own.js").options.variables == ["OWN"]
    assert {trigger.state for name in names for trigger in show(world, name).triggers} == {"active"}
    change(world, variables=[])
    assert not show(world, "a.js").options.variables
    assert world.call(operations.show, folder="o_r").subscription.variables == []


@pytest.mark.parametrize("with_tasks", [False, True])
def test_a_subscription_that_is_added_again_gives_its_old_tasks_the_new_limit(world, with_tasks):
    subscribe(world, variables=["A_*", "B_*"])
    puller = job(world)
    pull(world.service, puller, "a.js")
    with pytest.raises(Conflict):
        subscribe(world)
    world.call(operations.remove, folder="o_r", with_tasks=with_tasks)
    assert states(world, "a.js") == ["archived" if with_tasks else "active"]
    assert world.call(operations.list_subscriptions) == []
    subscribe(world, variables=["A_*"])
    pull(world.service, puller, "a.js")
    task = show(world, "a.js")
    assert task.state == "active"
    assert task.options.variables == ["A_*"]


def test_the_limit_holds_when_an_ordinary_task_pulls_the_same_repository(world):
    subscribe(world, variables=["A"])
    world.add("line", command=f"ql repo {URL}", qinglong=True)
    pull(world.service, job(world, "line"), "a.js")
    assert show(world, "a.js").options.variables == ["A"]


def test_credentials_are_variables_that_stay_with_their_address(world):
    def stored():
        items = world.call(variables.list_variables).items
        return [variable.name.split(".")[-1] for variable in items]

    folder = subscribe(
        world,
        url="ql raw https://me:hunter22@example.test/o/a.js?sig=hunter22 http://u:hunter22@p.test",
    )
    view = world.call(operations.show, folder=folder)
    assert "hunter22" not in repr(view)
    change(world, folder, name="Other")
    assert stored() == ["password", "proxy_login", "query", "username"]
    change(world, folder, line=replace(view.subscription.line, url="https://example.test/o/b.js"))
    assert stored() == ["password", "proxy_login", "username"]
    change(world, folder, line=PullCommand.parse("https://elsewhere.test/o/a.js"))
    assert stored() == []
    with pytest.raises(Invalid, match="cannot become"):
        change(world, folder, line=PullCommand(url=URL))
    world.call(
        operations.edit,
        folder=folder,
        subscription=view.subscription,
        secrets=Secrets(password="new"),
    )
    assert stored() == ["password"]
    world.call(operations.remove, folder=folder)
    assert stored() == []


def test_a_damaged_task_whose_script_returns_stops_no_pull(world):
    subscribe(world)
    puller = job(world)
    pull(world.service, puller, "old.js")
    pull(world.service, puller)
    world.tamper("task_revisions", "content = '[]' WHERE task_id = 'o_r/old.js'")
    sentences = pull(world.service, puller, "old.js", "new.js")
    assert "Left o_r/old.js alone: it is damaged." in sentences
    assert states(world, "new.js") == ["active"]


def test_each_channel_hears_of_a_pull_in_its_own_language(world):
    add_channel(world, "ops")
    add_channel(world, "phone", language="zh")
    subscribe(world)
    pull(world.service, job(world), "a.js")
    english, chinese = world.db.rows("SELECT channel, title, notice FROM outbox ORDER BY channel")
    assert english["title"].endswith("changed Tasks")
    assert english["notice"].startswith("Added o_r/a.js (a.js) with the schedule 1 2 * * *")
    assert chinese["title"].endswith("更改了任务")
    assert chinese["notice"].endswith("来自第 1 行。")
