"""What notices say, alone and in a storm, in both languages."""

import re
import shlex
import tracemalloc
from pathlib import Path
from typing import get_args

import pytest
from support.inbox import headline
from support.notice_desk import (
    PANEL,
    desk_fixture,  # noqa: F401
    result,
    size,
)

import ql3
from ql3.model.findings import Finding
from ql3.model.outages import Outage
from ql3.model.runs.backfills import BackfillState
from ql3.model.sentences.table import SENTENCES
from ql3.model.units import HOUR, MINUTE
from ql3.notify import causes, plain_text
from ql3.notify.wording import Writer
from ql3.operations.health import channels
from ql3.operations.runs import backfills
from ql3.store import outages
from ql3.store.notices import Notice

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.


def test_an_address_that_was_only_guessed_from_listen_makes_no_link(world, desk):
    world.deployment.settings.public_url_is_guessed = True
    desk.queue(result("db"))
    assert "http" not in desk.read().body


def test_the_test_message_names_the_deployment_in_the_channels_language(world, desk):
    draft = Writer(world.db, world.deployment).test_draft(desk.channel("zh"))
    assert draft.title == "ql3: 测试消息 [prod]"
    assert draft.body.endswith("部署 prod，项目 default")


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_cause_has_a_title_and_a_sentence_for_each_of_its_codes(desk, language):
    for cause in causes.CAUSES:
        for code in cause.codes:
            wording = SENTENCES[code]
            names = re.findall(r"\{(\w+)\}", f"{wording.sentence} {wording.remedy}")
            values = dict.fromkeys([*names, "since", "until"], 7) | {"task": "job"}
            desk.queue(Notice(finding=Finding(code=code, values=values), log=None))
            draft = desk.read(language)
            desk.empty()
            assert "ql3" not in headline(draft.title) or "unsupported" in code, code
            assert not re.search(r"[_{}]", draft.title), code
            assert draft.title.isascii() == (language == "en"), code
            assert draft.is_trouble == cause.is_trouble


def test_every_code_that_can_become_a_notice_has_a_cause():
    """These modules make the findings of notices. A code is named there, or built from a prefix."""
    package = Path(ql3.__file__).parent
    sources = [package / "model/runs/ending_findings.py", package / "store/hindrances.py"]
    sources += [
        path
        for path in package.rglob("*.py")
        if re.search(r"\bAlert\(|\bNotice\(|notices\.announce\(", path.read_text())
    ]
    named = {word for path in sources for word in re.findall(r'"(\w+)"', path.read_text())}
    built = {
        code for code in SENTENCES if code.startswith(("missed", "outage_", "stranded_", "behind_"))
    }
    built |= {f"backfill_{state}" for state in get_args(BackfillState) if state != "running"}
    built |= {"now_damaged", "now_unsupported", "timed_out", "lost", "held_up", "overflow"}
    never_sent = {
        "not_started",
        "held_by_blackout",
        "disabled",
        "blackout",
        "superseded",
        "restored",
    }
    # The same modules have states and topics that are spelt like codes.
    never_sent |= {"archived", "no_daemon", "paused", "running", "stale"}
    named = {word for word in named if not word.startswith("backfill_")}
    codes = (named & SENTENCES.keys() | built) - never_sent
    assert {code for code in codes if causes.of(code) is causes.UNKNOWN} == set()


def test_a_missed_notice_names_the_whole_stretch_and_its_command_repairs_it(world, desk):
    world.add("hourly", "0 * * * *")
    world.tick(5 * HOUR + 30 * MINUTE)
    (skip,) = world.db.rows("SELECT first_ms, last_ms FROM skips")
    assert skip["last_ms"] - skip["first_ms"] == 4 * HOUR

    draft = desk.read()
    assert headline(draft.title) == "hourly missed its schedule"
    assert re.search(r"It missed 5 due times, from .* to .*\.", draft.body)
    assert f"{PANEL}/gaps?project=default&id=hourly&since=" in draft.body
    command = re.search("Next step: (.*)", draft.body)[1]
    _, _, _, task_id, _, first, _, last = shlex.split(command)
    world.call(backfills.start, task_id=task_id, from_text=first, to_text=last)
    assert world.db.value("SELECT planned FROM backfills") == 5


def test_an_outage_names_what_it_cost(world, desk):
    for number in range(5):
        world.add(f"job{number}", "0 * * * *")
    ended_ms = world.now_ms + 2 * HOUR + 30 * MINUTE
    with world.db.transaction():
        outage = Outage(node="local", began_ms=world.now_ms, ended_ms=ended_ms, cause="disk_full")
        outages.save(world.db, [outage])
    world.tick(ended_ms - world.now_ms)

    draft = desk.read()
    assert headline(draft.title) == "Scheduling was interrupted"
    assert "Tasks that missed due times: 5" in draft.body
    assert draft.body.count("It missed 2 due times") == 3
    assert "ql3 backfill start job0 --from" in draft.body
    assert "Next step: ql3 gaps --since" in draft.body


def test_an_outage_names_only_the_tasks_that_the_channel_hears(world, desk):
    world.call(channels.edit, name="desk", labels={"client": "acme"})
    world.add("payroll", "0 * * * *")
    world.add("report", "0 * * * *", labels={"client": "acme"})
    ended_ms = world.now_ms + 2 * HOUR + 30 * MINUTE
    with world.db.transaction():
        outage = Outage(node="local", began_ms=world.now_ms, ended_ms=ended_ms, cause="disk_full")
        outages.save(world.db, [outage])
    world.tick(ended_ms - world.now_ms)

    body = desk.read().body
    assert "payroll" not in body
    assert "Tasks that missed due times: 1" in body
    assert "ql3 backfill start report --from" in body


def test_a_task_is_shown_by_its_last_state(desk):
    desk.queue(result("flaky"), result("flaky", "recovered"))
    draft = desk.read()
    assert (headline(draft.title), draft.is_trouble) == ("flaky recovered", False)
    assert "failed" not in draft.body

    desk.queue(result("flaky", "timed_out"))
    draft = desk.read()
    assert (headline(draft.title), draft.is_trouble) == ("flaky timed out", True)
    assert "working again" not in draft.body


def test_a_storm_is_one_summary_in_which_recoveries_hide_nothing(world, desk):
    world.add("job0000", name="First")
    desk.queue(
        *(result(f"well{number}", "recovered") for number in range(30)),
        *(result(f"job{number:04}", exit_code=1 if number % 10 else 7) for number in range(1000)),
        result("slow", "timed_out"),
        result("job0999", "recovered"),
    )
    draft = desk.read()
    assert headline(draft.title) == "999 failed, 1 timed out, 31 recovered"
    assert draft.body.startswith("999 failed\n• First (job0000)\n• job0001\n")
    assert "• and 994 more\nExit codes: 1 (899 of them), 7 (100 of them)" in draft.body
    assert f"\nql3 task list --failing\n{PANEL}/tasks?project=default&only=failing\n" in draft.body
    assert len(draft.body.splitlines()) < 40

    for language in ("en", "zh"):
        for limit in (1000, 600, 400, 200):
            draft = desk.read(language, limit)
            assert size(draft) <= limit
            assert all(part in draft.body for part in ("999 ", "1 ", "31 ", "\nql3 "))


def test_memory_does_not_grow_with_the_outbox(desk):
    def peak_bytes():
        tracemalloc.start()
        desk.read()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    batch = [result(f"job{number % 10}", "lost", error="x" * 2000) for number in range(1000)]
    desk.queue(*batch)
    before = peak_bytes()
    desk.queue(*batch, *batch)
    assert peak_bytes() < before * 1.5


def test_ordinary_text_is_left_as_it_is():
    for text in ("ops@example.org", "npm i @scope/all", "a < b", "备份　数据库", "👩‍💻 x[0]"):
        assert plain_text.log(text) == text


def test_the_causes_of_an_absence_are_worded_like_the_notice_itself(world, desk):
    world.add("fetch", name="Fetch rates")
    absence = Finding.of("success_overdue", task="report", since=0, limit=26 * HOUR)
    absence.causes = [
        Finding.of("upstream_not_run", task="report", upstream="fetch"),
        Finding.of("lost", task="fetch", run=4, error="gone\n@everyone"),
    ]
    desk.queue(Notice(finding=absence, log=None))
    draft = desk.read()
    assert headline(draft.title) == "report is overdue for a success"
    sentence, next_step, *_ = draft.body.splitlines()
    assert "every 1d 2h. report did not run, because Fetch rates (fetch) did not." in sentence
    assert sentence.endswith("gone @\u200beveryone.")
    assert next_step == "Next step: ql3 run retry 4"
