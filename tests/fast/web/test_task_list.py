"""What the list of Tasks offers to each role, and how the overview leads to it."""

from support.in_process import Visitor
from support.scheduling import start_runs

from ql3.model.units import HOUR
from ql3.operations.runs import runs


def offers(visitor):
    """Return the state and the buttons of each row."""
    rows = visitor.get("/tasks").all("div", of_class="task")[1:]
    return [(row.one(of_class="status").text, row.one(role="group").text) for row in rows]


def test_a_row_offers_what_the_role_and_the_state_of_its_runs_allow(world):
    operator = Visitor(world, world.sign_in("olga", "operator"))
    viewer = Visitor(world, world.sign_in("vera", "viewer"))
    world.add("a")
    world.add("b", params={"DAY": "today"})
    assert offers(operator) == [("Manual", "Run"), ("Manual", "Run…")]
    assert offers(viewer) == [("Manual", ""), ("Manual", "")]

    world.call(runs.start, task_id="a")
    assert offers(operator)[0] == ("Waiting", "Stop")
    start_runs(world)
    assert offers(operator)[0] == ("Running", "Log Stop")
    assert offers(viewer)[0] == ("Running", "Log")

    form = operator.get("/task", id="a").one("form", action="/tasks/stop")
    assert operator.send(form, pressed="a").one(id="flash").text == "Runs asked to stop: 1."
    assert offers(operator)[0] == ("Stopping", "Log Stop")
    assert operator.get("/tasks").one(id="row-a").one("button", disabled="")


def test_missed_times_have_a_cause_and_a_link_and_so_do_those_left_out(world):
    owner = Visitor(world, world.sign_in("olga", "owner"))
    for number in range(12):
        world.add(f"job-{number:02}", "0 * * * *")
    world.tick(HOUR + HOUR // 2)
    *named, rest = owner.get("/").one("section", of_class="trouble").all("li")[-11:]
    for row in named:
        assert "because" in row.text
        assert any(link.attributes["href"].startswith("/task?id=job-") for link in row.all("a"))
    assert "2" in rest.text
    assert rest.one("a").attributes["href"] == "/tasks?only=missed"
    assert len(owner.get("/tasks", only="missed").all("input", name="taskId")) == 12
