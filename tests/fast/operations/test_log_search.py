"""`run.search`, and the filters that it shares with `run.list`."""

import random
import re
from itertools import product

import pytest
from support.history import end_run, log_path, make_runs
from support.scheduling import start_runs

from ql3.model.errors import Forbidden, Invalid, NotFound
from ql3.model.runs.log_text import Needle
from ql3.model.runs.run import Outcome
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import DAY, HOUR
from ql3.operations.access import credentials, people
from ql3.operations.runs import log_search, run_lists, runs
from ql3.operations.runs.log_search import LogCounts
from ql3.runner import logs as files
from ql3.store import endings, logs, run_list, searched_logs


@pytest.fixture
def world(world):
    world.add("job", overlap="allow")
    return world


def write(world, run_id, output, *, attempt=1, state="succeeded", limit=1 << 24):
    """Give a running Attempt its log, and end it unless `state` is None."""
    writer = files.Writer(files.path_of(world.deployment.logs, run_id, attempt), limit)
    writer.write(output)
    writer.close()
    with world.db.transaction():
        if world.url:
            logs.ship(world.db, world.deployment, (run_id, attempt))
        if state:
            outcome = Outcome(state=state, exit_code=int(state == "failed"), log_bytes=writer.size)
            ended = {(run_id, attempt): outcome}
            endings.finish(world.db, Schemas(), world.node.name, ended, world.now_ms)


def printing(world, output, task_id="job", **options):
    run_id = world.call(runs.start, task_id=task_id).run.run_id
    start_runs(world)
    write(world, run_id, output, **options)
    return run_id


def search(world, text, **fields):
    """All hits and the counts, through every page. The clock moves between pages."""
    hits, counts, after = [], LogCounts(), ""
    while after is not None:
        request = log_search.SearchLogs(text=text, after=after, **fields)
        page = world.service.call(None, shipped(world), request)
        hits += page.items
        counts.add(page.logs)
        after = page.next
        world.now_ms += 1
    return hits, counts


def shipped(world):
    """The operation, which on PostgreSQL reads the logs from the database."""

    def function(call, request: log_search.SearchLogs):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(call.deployment, "clustered", bool(world.url))
            return log_search.search.function(call, request)

    return type(log_search.search)("run.search", "run.read", log_search.search.assurance, function)


def lines(world, text, **fields):
    return [(hit.line, hit.text) for hit in search(world, text, **fields)[0]]


def test_lines_are_found_as_a_terminal_shows_them(world):
    output = (
        b"\x1b[31mdisk\x1b[0m \x1b]8;;http://x\x07full\x1b(B\r\n"
        b"10%\r50% disk full\r100%\n"
        b"\xff\xfe DISK FULL \xe4\xb8\n" + "磁盘已满 ОШИБКА a.*b".encode()
    )
    printing(world, output)
    assert lines(world, "disk full") == [(1, "disk full"), (2, "50% disk full")]
    assert lines(world, "Disk Full", ignore_case=True)[2] == (3, "�� DISK FULL �")
    assert lines(world, "disk", first_only=True) == [(1, "disk full")]
    last = [(4, "磁盘已满 ОШИБКА a.*b")]
    assert lines(world, "已满") == lines(world, "ошибка A.*", ignore_case=True) == last
    assert lines(world, "31m") == lines(world, "d.*k") == lines(world, "ошибка") == []


@pytest.mark.parametrize("seed", range(4))
def test_no_border_of_a_block_or_page_loses_or_repeats_a_hit(world, monkeypatch, seed):
    for name, value in {"BLOCK": 96, "OVERLAP": 32, "EFFORT_OF_A_PAGE": 900, "BATCH": 2}.items():
        monkeypatch.setattr(log_search, name, value)
    monkeypatch.setattr(log_search, "EFFORT_OF_A_RUN", 100)
    monkeypatch.setattr(searched_logs, "SHORT", 200)
    chance = random.Random(seed)
    words = ["错误x", "错\x1b[1m误x", "错误", "\n", "\r", "\x1b[0m", "y" * 7, "z" * 61]
    expected, outputs = [], {}
    for size in (0, 5, 150, 1, 9, 80, 3):
        output = "".join(chance.choices(words, k=size))
        run_id = printing(world, output.encode())
        outputs[run_id] = output.encode()
        plain = re.sub(r"\x1b\[.m", "", output).split("\n")
        expected[:0] = [(run_id, n) for n, line in enumerate(plain, 1) if "错误x" in line]
    for limit in (1, 50):
        hits, counts = search(world, "错误x", limit=limit)
        assert [(hit.run_id, hit.line) for hit in hits] == expected
        assert counts == LogCounts(searched=6)
        for hit in hits:
            there = outputs[hit.run_id][hit.offset :].decode(errors="replace")
            assert "错误x" in hit.text
            assert re.sub(r"\x1b\[.m", "", there).startswith(hit.text.strip("…"))


def test_escapes_inside_the_text_do_not_hide_it():
    output = b"\x1b[1mDI\x1b[0m\x1b(B\x1b[Ksk \x1b]0;Title\x1b\\is full, and has been for long"
    assert Needle("disk is full, and has been", ignore_case=True).occurs_in(output)
    assert not Needle("disk is full, and has not", ignore_case=True).occurs_in(output)
    assert not Needle("Title", ignore_case=False).occurs_in(output)


def test_a_huge_line_gives_one_short_hit_over_several_pages(world, monkeypatch):
    monkeypatch.setattr(log_search, "EFFORT_OF_A_PAGE", log_search.BLOCK)
    filler = "文".encode() * 300_000
    printing(world, filler + b"needle" + filler + b"needle\nneedle")
    first = world.service.call(None, shipped(world), log_search.SearchLogs(text="needle"))
    assert not first.items and first.next
    assert lines(world, "needle") == [(1, f"…{'文' * 66}needle{'文' * 100}…"), (2, "needle")]


def test_every_attempt_is_searched_newest_first_while_it_runs_too(world):
    world.add("flaky", retries=1, retry_delay="1s")
    run_id = printing(world, b"try one\n", "flaky", state="failed")
    world.now_ms += HOUR
    start_runs(world)
    write(world, run_id, b"\ntry two", attempt=2, state=None)
    printing(world, b"try other\n")
    hits, counts = search(world, "try", task_id="flaky", since="1m", limit=1)
    assert [(hit.attempt, hit.line, hit.state) for hit in hits] == [
        (2, 2, "running"),
        (1, 1, "failed"),
    ]
    assert counts == LogCounts(searched=2, running=1)


def test_what_could_not_be_searched_is_counted(world):
    printing(world, b"needle\n")
    world.now_ms += 40 * DAY
    world.db.execute("UPDATE attempts SET log_expired = TRUE")
    missing = printing(world, b"needle\n")
    log_path(world, missing).unlink()
    world.db.execute("DELETE FROM log_chunks")
    printing(world, b"needle\n" + b"filler\n" * 5000 + b"needle\n", limit=4096)
    hits, counts = search(world, "needle", limit=1)
    assert [hit.line for hit in hits] == [1, None]
    assert counts == LogCounts(searched=1, cut=1, removed=1, unreadable=1)
    assert len(counts.caveats()) == 3


def test_a_search_keeps_to_the_callers_rights(world):
    printing(world, b"needle\n")
    world.call(people.add_project, name="other")
    assert not world.call(log_search.search, project_id="other", text="needle").items
    viewer = world.sign_in("vera", "viewer")
    assert world.call(log_search.search, viewer, text="needle").items
    hook = world.call(credentials.add_token, name="hook", role="operator", task_id="job").token
    for token, project_id in ((viewer, "other"), (hook, "default")):
        with pytest.raises(Forbidden):
            world.call(log_search.search, token, project_id=project_id, text="needle")


def test_bad_requests_are_refused(world):
    for text in ("", "a\nb", "x" * 1025, "\udcff"):
        with pytest.raises(Invalid):
            Needle(text, ignore_case=False)
    for fields in ({"since": "soon"}, {"until": "7"}, {"since": "today", "until": "yesterday"}):
        with pytest.raises(Invalid):
            world.call(run_lists.list_runs, **fields)
    with pytest.raises(NotFound):
        world.call(log_search.search, text="x", task_id="nobody")
    printing(world, b"x")
    for after in (":".join(["9" * 16] * 7), "0:1:1:99:5:0:7", "0:0:0:0:0:0:0"):
        assert world.call(log_search.search, text="y", since="1d", after=after).next is None


def test_a_range_holds_the_runs_that_waited_or_ran_in_it_whatever_the_clock_did(world, monkeypatch):
    monkeypatch.setattr(run_list, "RECENT", 2)
    world.add("other")
    began_ms = world.now_ms
    long, endless = (world.call(runs.start, task_id="job").run.run_id for _ in range(2))
    start_runs(world)
    for hour, state in enumerate(["failed", "succeeded", "timed_out"] * 3):
        world.now_ms = began_ms + (hour if hour != 6 else 1) * HOUR
        make_runs(world, "other" if hour % 2 else "job", state=state)
    end_run(world, long, "failed")
    world.now_ms = began_ms + 9 * HOUR

    every = world.runs()[::-1]
    ranges = [(None, None), (2, None), (None, 7), (9, 7), (5, 3)]
    for task_id, states, (since, until) in product(
        (None, "job"), ([], ["failed", "timed_out"], ["succeeded", "running"]), ranges
    ):
        times = {"since": since and f"{since}h ago", "until": until and f"{until}h ago"}
        listed, after = [], ""
        while after is not None:
            page = world.call(
                run_lists.list_runs, task_id=task_id, state=states, after=after, limit=3, **times
            )
            listed, after = listed + page.items, page.next
        assert listed == [
            run
            for run in every
            if task_id in (None, run.task_id)
            and (not states or run.state in states)
            and (run.finished_at_ms or world.now_ms) >= world.now_ms - (since or 99) * HOUR
            and run.created_at_ms <= world.now_ms - (until or 0) * HOUR
        ]

    first = world.call(run_lists.list_runs, since="2h", limit=1)
    world.now_ms += DAY
    rest = world.call(run_lists.list_runs, since="2h", after=first.next).items
    assert [run.run_id for run in rest][-2:] == [endless, long]
