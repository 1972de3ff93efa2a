"""What the panel and the command line say of each Attempt of a Run."""

import pytest
from support.in_process import Visitor, printed
from support.scheduling import end_runs, start_runs

from ql3.cli.runs import run
from ql3.model.units import MINUTE, SECOND
from ql3.operations.runs import runs


@pytest.fixture
def retried(world):
    """Run 1, whose first Attempt failed after 7 seconds and whose second succeeded after 2."""
    world.add("job", retries=1, retry_delay="1m")
    world.call(runs.start, task_id="job")
    start_runs(world)
    world.now_ms += 7 * SECOND
    end_runs(world, "failed", exit_code=3, error="it broke")
    world.now_ms += 2 * MINUTE
    start_runs(world)
    world.now_ms += 2 * SECOND
    end_runs(world)
    world.db.execute(
        """
        UPDATE attempts
        SET cpu_ms = 4000, peak_memory_bytes = 33554432, node = 'first', origin = 'abc123',
            containment = 'sandbox'
        WHERE number = 1
        """
    )
    return world


def facts(page):
    pairs = zip(page.all("dt"), page.all("dd"), strict=True)
    return {name.text: value.text for name, value in pairs}


def test_each_tab_shows_its_own_attempt(retried):
    visitor = Visitor(retried, retried.sign_in("olga", "owner"))
    page = visitor.get("/runs/1", attempt=1)
    assert "Attempt 1 · Failed · It broke" in page.text
    first = facts(page)
    assert first["Exit code"] == "3"
    assert first["Duration"] == "7s"
    assert first["CPU time"] == "4s"
    assert first["Peak memory"].startswith("32")
    assert first["Started"].startswith("2027-01-04 12:00:00")
    assert first["Node"] == "first"
    assert first["Script's origin"] == "abc123"
    assert first["Sandbox"].startswith("On.")

    second = facts(visitor.get("/runs/1", attempt=2))
    assert second == facts(visitor.get("/runs/1"))
    assert (second["Exit code"], second["Duration"], second["CPU time"]) == ("0", "2s", "–")
    assert second["Started"].startswith("2027-01-04 12:02:07")
    assert second["Sandbox"].startswith("Off.")
    assert "Script's origin" not in second

    assert "has no Attempt 3" in visitor.get("/runs/1", 404, attempt=3).text
    visitor.get("/runs/1", 400, attempt="first")


def test_the_commands_speak_of_the_attempt_that_was_asked_for(retried):
    first = printed(retried, run, "show", "1", "--attempt", "1")
    newest = printed(retried, run, "show", "1")
    assert "abc123" in first
    assert "abc123" not in newest
    ending = "Attempt 1 ended as failed, with exit code 3: it broke."
    assert ending in newest
    assert printed(retried, run, "logs", "1", "--attempt", "1") == f"No output. {ending}\n"
    assert "succeeded" in printed(retried, run, "logs", "1")
