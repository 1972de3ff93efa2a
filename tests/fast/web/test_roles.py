"""What the pages do for a role that may see or change only a part."""

import pytest
from support.history import log_path
from support.in_process import Visitor
from support.scheduling import advance_backfills, end_runs, served
from support.world import START

from ql3.model.units import DAY, HOUR
from ql3.operations.runs import backfills, calendars, chain_steps, runs
from ql3.operations.tasks import catalog
from ql3.operations.variables import variables


@pytest.mark.parametrize(
    ("path", "too_weak", "enough"),
    [
        ("/task/run?id=job", "viewer", "operator"),
        ("/tasks/matching?text=job", "viewer", "operator"),
        ("/variables/rename?name=A", "operator", "admin"),
        ("/settings/apps", "operator", "admin"),
    ],
)
def test_a_form_is_not_shown_to_someone_who_cannot_send_it(world, path, too_weak, enough):
    world.add("job")
    world.call(variables.add_entry, name="A", value="1")
    refusal = Visitor(world, world.sign_in("vera", too_weak)).get(path, 403)
    assert "does not allow this" in refusal.text
    Visitor(world, world.sign_in("olga", enough)).get(path)


@pytest.mark.parametrize("most_read", [calendars.MOST_READ, 0])
@pytest.mark.parametrize("state", ["succeeded", "failed"])
def test_a_viewer_sees_what_was_backfilled_from_before_the_task(
    world, monkeypatch, most_read, state
):
    monkeypatch.setattr(calendars, "MOST_READ", most_read)
    world.add("job", "0 */6 * * *")
    with served(world):
        world.call(backfills.start, task_id="job", from_ms=START - DAY, to_ms=START - HOUR)
        while advance_backfills(world):
            end_runs(world, state, 0 if state == "succeeded" else 1)
    viewer = world.sign_in("vera", "viewer")

    def results(token, **shown):
        cells = world.call(calendars.calendar, token, task_id="job", **shown).cells
        return [(c.first_ms, c.counts[state], c.run_id) for c in cells if state in c.counts]

    assert [count for _, count, _ in results(viewer)] == [2, 2]
    for shown in ({}, {"day": "2027-01-03"}, {"day": "2027-01-04"}):
        assert results(viewer, **shown) == results(None, **shown) != []
    # The times for which nothing ran would give the schedule away.
    assert len(world.call(calendars.calendar, viewer, task_id="job", day="2027-01-03").cells) == 2
    assert "before" not in world.call(calendars.calendar, viewer, task_id="job").counts


def test_a_chain_opens_at_the_same_due_time_for_every_role(world):
    world.add("job", "0 3 * * *")
    world.add("follower", after=["job"])
    tokens = (None, world.sign_in("vera", "viewer"))

    def opened_at(task_id):
        return {world.call(chain_steps.show, token, task_id=task_id).due_at_ms for token in tokens}

    first_ms = START + 15 * HOUR
    assert opened_at("job") == opened_at("follower") == {first_ms}
    with served(world):
        world.call(backfills.start, task_id="job", from_ms=START - 3 * DAY, to_ms=START - 2 * DAY)
        advance_backfills(world)
    assert opened_at("job") == {first_ms - 3 * DAY}
    assert len(opened_at("follower")) == 1
    world.tick(15 * HOUR)
    assert opened_at("job") == opened_at("follower") == {first_ms}


def editor_fields(page):
    """Return the editor, and the names of the fields that can be typed in."""
    form = page.one("main").one("form")
    shown = [each for each in form.all() if each.attributes.get("type") != "hidden"]
    return form, {each.attributes["name"] for each in shown if "name" in each.attributes}


def test_an_operator_is_offered_only_what_they_may_change_outside_the_sandbox(world):
    world.add("job", "0 3 * * *", command="echo one\necho two", env={"A": "1"})
    operator = Visitor(world, world.sign_in("otto", "operator"))
    page = operator.get("/task/edit", id="job")
    assert "only an owner may change what it runs" in page.one(id="reserved").text
    form, offered = editor_fields(page)
    assert "echo one echo two" in form.text
    assert "A=1" in form.one(id="kept").text
    assert offered.isdisjoint(["command", "cwd", "variables", "env", "params", "node", "idleExit"])

    lengths = ("timeout", "retryDelay", "delay", "catchUp", "cpuTime", "expectDuration")
    typed = dict.fromkeys(lengths, "1h") | {
        "name": "Job",
        "description": "Mine",
        "labels": "team=ops",
        "cron": "0 4 * * *",
        "overlap": "queue",
        "retries": "2",
        "locks": "db",
        "memory": "64M",
        "nice": "5",
        "notify": "always",
        "expectSuccess": "2d",
    }
    assert offered >= typed.keys()
    assert "Saved Job." in operator.send(form, **typed).one(id="flash").text
    assert world.call(catalog.show_task, task_id="job").options.command == "echo one\necho two"

    form, _ = editor_fields(operator.get("/task/edit", id="job"))
    operator.send(form, sandbox="on")
    page = operator.get("/task/edit", id="job")
    assert page.all(id="reserved") == []
    assert "command" in editor_fields(page)[1]
    assert page.one("select", name="sandbox").all("option", value="off") == []


def test_a_widened_sandbox_is_reserved_to_owners_too(world):
    world.add("job", sandbox=True, read=["/srv/in"])
    page = Visitor(world, world.sign_in("adam", "admin")).get("/task/edit", id="job")
    assert "put it in the sandbox" not in page.one(id="reserved").text
    assert editor_fields(page)[1].isdisjoint(["command", "sandbox"])
    page = Visitor(world, world.sign_in("olga", "owner")).get("/task/edit", id="job")
    assert page.all(id="reserved") == []
    assert editor_fields(page)[1] >= {"command", "sandbox"}
    assert page.one("select", name="sandbox").one("option", value="off")


def test_an_operator_is_told_who_can_share_a_variable(world):
    admin = Visitor(world, world.sign_in("adam", "admin"))
    assert admin.get("/variables/share").one("main").all("form") == []
    world.call(variables.add_entry, name="COOKIE", value="1", shared=False)
    assert admin.get("/variables/share").one("main").one("button").text == "Share the ticked ones"
    main = Visitor(world, world.sign_in("otto", "operator")).get("/variables/share").one("main")
    assert main.all("form") == []
    assert "An admin can share them. COOKIE" in main.text


@pytest.mark.parametrize(
    ("command", "is_translated"), [("ql repo https://example.test/o/r.git", True), ("true", False)]
)
def test_every_role_reads_a_pull_in_their_language(world, command, is_translated):
    world.add("job", command=command)
    world.call(runs.start, task_id="job")
    end_runs(world)
    log = log_path(world, 1)
    log.parent.mkdir(parents=True, exist_ok=True)
    line = b"Added o_r/a.js (A) with the schedule 1 2 * * * (UTC), from line 3.\n"
    log.write_bytes(b"%015d\n" % 0 + line)
    for role in ("viewer", "owner"):
        visitor = Visitor(world, world.sign_in(f"the-{role}", role))
        visitor.speak("zh")
        assert visitor.get("/runs/1/log.txt").text.startswith(
            "已添加" if is_translated else "Added"
        )
