"""The metrics of Tasks, and the example alert rules, as Prometheus's own tool reads them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.results import attempt_for, keep_fewest_runs, run_for
from support.scheduling import end_runs, start_runs
from support.site import BIN

from ql3.model.tasks.options import TaskOptions
from ql3.model.units import DAY, HOUR, SECOND
from ql3.operations.access import people
from ql3.operations.health import dismissals, figures
from ql3.operations.runs import runs
from ql3.operations.tasks import tasks
from ql3.store import channels
from ql3.web import metrics

TOP = Path(__file__).parents[3]
RULES = TOP / "deploy/prometheus/alerts.yaml"
RULE_TESTS = TOP / "deploy/prometheus/alerts.test.yaml"
ODD_ID = 'say "hi" \\n {备份}'

on_sqlite = pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)


def promtool(*arguments, stdin=""):
    program = shutil.which("promtool") or shutil.which("promtool", path=BIN)
    if not program:
        pytest.skip("promtool is not installed: tests/system-packages.sh unpacks it")
    done = subprocess.run(
        [program, *arguments], input=stdin, capture_output=True, encoding="utf-8", timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(world, **fields):
    return metrics.exposition(world.call(figures.figures, **fields))


def samples(text):
    pairs = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    found = {series: float(value) for series, _, value in pairs}
    assert len(found) == len(pairs)
    return found


def of_job(world):
    """Return the samples of the Task `job`, by what follows `ql3_task_`."""
    pattern = re.compile(r'ql3_task_(\w+)\{project="default",task="job"\}')
    matches = {pattern.fullmatch(series): value for series, value in samples(scrape(world)).items()}
    return {match[1]: value for match, value in matches.items() if match}


@pytest.fixture
def eventful(world):
    """A World in which every metric has a series."""
    world.add(ODD_ID)
    run_for(world, SECOND, task_id=ODD_ID)
    pager = channels.Channel(
        project_id="default", name="pager", service="JSON", failures=0, not_before_ms=0
    )
    channels.save(world.db, world.service.keyring, pager, "json://127.0.0.1:9/")
    world.db.execute("UPDATE channels SET failures = 1")
    return world


def test_a_task_s_counters_start_at_zero_and_outlive_its_runs(world):
    world.add("job")
    assert set(of_job(world).values()) == {0}
    for state in ("failed", "timed_out", "lost", "cancelled"):
        run_for(world, HOUR, state)
    for seconds in (1, 2, 3, 4):
        run_for(world, seconds * SECOND)

    before = of_job(world)
    assert (before["successes_total"], before["failures_total"]) == (4, 3)
    assert (before["duration_seconds_sum"], before["duration_seconds_count"]) == (10, 4)
    assert before["last_duration_seconds"] == 4
    keep_fewest_runs(world)
    assert len(world.runs()) == 4
    assert of_job(world) == before


def test_a_failure_counts_once_no_retry_is_left_and_stands_until_dismissed(world):
    world.add("job", retries=2)
    run_id = run_for(world, SECOND, "failed")
    world.now_ms += HOUR
    attempt_for(world, SECOND, "failed")
    assert (of_job(world)["failures_total"], of_job(world)["failing"]) == (0, 0)
    world.call(runs.cancel, run_id=run_id)
    assert (of_job(world)["failures_total"], of_job(world)["failing"]) == (1, 1)
    world.call(dismissals.dismiss, task_id="job")
    assert (of_job(world)["failures_total"], of_job(world)["failing"]) == (1, 0)


def test_running_time_is_that_of_the_oldest_attempt(world):
    world.add("job", overlap="allow")
    for _ in range(2):
        world.call(runs.start, task_id="job")
        start_runs(world)
        world.now_ms += 5 * SECOND
    assert of_job(world)["running_seconds"] == 10
    world.now_ms -= DAY
    assert of_job(world)["running_seconds"] == 0


def test_expectations_show_while_they_are_broken(world):
    def broken():
        return of_job(world)["success_overdue"], of_job(world)["running_long"]

    world.add("job", expect_success="3h", expect_duration="1h")
    world.call(runs.start, task_id="job")
    start_runs(world)
    assert broken() == (0, 0)
    world.now_ms += 2 * HOUR
    assert broken() == (0, 1)
    world.now_ms += 2 * HOUR
    assert broken() == (1, 1)
    end_runs(world)
    assert broken() == (0, 0)


def test_nodes_share_a_task_s_rows_so_new_nodes_add_none(world):
    world.add("job")
    for name in ("one", "two", "three"):
        world.node = replace(world.node, name=name)
        run_for(world, SECOND)
    assert of_job(world)["successes_total"] == 3
    assert world.db.value("SELECT count(*) FROM tallies WHERE name LIKE 'job %'") == 2
    assert not [name for name in world.call(figures.figures).tallies if "job" in name]


def test_two_projects_with_the_same_task_share_no_series(world):
    world.call(people.add_project, name="side")
    world.add("job")
    world.call(tasks.add, project_id="side", task_id="job", options=TaskOptions(command="true"))
    run_for(world, SECOND, "failed", project_id="side")
    both = samples(scrape(world) + scrape(world, project_id="side"))
    assert both['ql3_task_failures_total{project="default",task="job"}'] == 0
    assert both['ql3_task_failures_total{project="side",task="job"}'] == 1


def test_the_bound_prefers_enabled_tasks_and_says_how_many_it_leaves_out(world):
    for task_id in "abcd":
        world.add(task_id)
    world.call(tasks.disable, task_id="a")
    world.call(tasks.archive, task_id="b")

    def measured(bound):
        found = world.call(figures.figures, tasks=bound)
        return [task.task_id for task in found.tasks], found.unmeasured_tasks

    assert len(samples(scrape(world, tasks=0))) == 29  # As the manual says.
    assert measured(0) == ([], 3)
    assert measured(2) == (["c", "d"], 1)
    assert measured(9) == (["c", "d", "a"], 0)
    assert list(world.call(figures.figures).last_success_ms) == ["c", "d"]


@on_sqlite
def test_promtool_accepts_a_scrape_with_odd_labels(eventful):
    text = scrape(eventful)
    assert r'ql3_task_successes_total{project="default",task="say \"hi\" \\n {备份}"} 1' in text
    promtool("check", "metrics", stdin=text)


def test_promtool_accepts_the_rules_and_each_is_shown_to_fire():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", RULE_TESTS)
    fired = re.findall(r"alertname: (\w+)\s+exp_alerts", RULE_TESTS.read_text())
    assert set(fired) == set(re.findall(r"alert: (\w+)", RULES.read_text()))


@on_sqlite
def test_the_rules_and_the_manual_name_the_metrics_that_are_exported(eventful):
    text = scrape(eventful)
    exported = {series.partition("{")[0] for series in samples(text)}
    assert set(re.findall(r"\bql3_\w+", RULES.read_text())) <= exported
    documented = re.findall(r"`(ql3_\w+)", (TOP / "docs/reference/metrics.md").read_text())
    assert set(documented) == set(re.findall(r"# TYPE (\w+)", text))
