"""Logs are capped, followed live, and read in pieces that split no character."""

import subprocess

import pytest
from support.jobs import alive, bench_fixture, gate_fixture, one_database  # noqa: F401
from support.site import BIN, until

from ql3.operations.runs import run_logs


def test_the_cap_keeps_head_and_tail_while_the_daemon_is_down(site, gate):
    daemon = site.serve("--log-limit", "64K")
    site.ql3("task", "add", "job", "--", f"{gate.line}; seq 1000000")
    site.ql3("task", "run", "job")
    _, supervisor = gate.reached()
    daemon.kill()
    gate.open()
    until(lambda: not alive(supervisor))

    assert sum(path.stat().st_size for path in site.root.glob("logs/*/*")) < 65 << 10
    whole = "".join(f"{n}\n" for n in range(1, 1_000_001))
    head, mark, tail = site.ql3("run", "logs", "job").stdout.replace("]\n", "\n[").split("\n[")
    assert (head, tail) == (whole[: 32 << 10], whole[-len(tail) :])
    assert len(tail) >= 16 << 10
    assert f"{len(whole) - len(head) - len(tail):,} bytes dropped" in mark
    assert site.ql3("run", "logs", "job", "--offset", -8).stdout == "1000000\n"


def test_following_prints_as_the_job_does_and_ends_with_the_run(site, gate):
    site.serve()
    site.ql3("task", "add", "job", "--", f"echo first; {gate.line}; printf last")
    site.ql3("task", "run", "job")
    with subprocess.Popen(
        [BIN / "ql3", "run", "logs", "1", "-f"], env=site.environment, stdout=subprocess.PIPE
    ) as tail:
        try:
            assert tail.stdout.readline() == b"first\n"
            gate.open()
            assert (tail.communicate(timeout=30)[0], tail.returncode) == (b"last", 0)
        finally:
            tail.kill()


def read_on(world, offset, limit):
    """Read the first Run's log from an offset to its end, in pages of `limit` bytes."""
    text = ""
    while not (
        page := world.call(run_logs.read_log, run_id=1, offset=offset, limit=limit)
    ).complete:
        assert page.next_offset > offset
        text += page.text
        offset = page.next_offset
    return text + page.text


@one_database
def test_no_offset_or_limit_splits_a_character(world, bench):
    text = "aé中😀" * 3
    world.add("job", command=["printf", text])
    bench.run("job")
    data = text.encode()
    for offset in range(-len(data), len(data)):
        for limit in (4, 5, 7, 100):
            assert read_on(world, offset, limit) == data[offset:].decode(errors="ignore")


@one_database
@pytest.mark.parametrize("lead", ["x", "xx", "xxx"])
def test_the_cap_splits_no_character(world, bench, lead):
    world.deployment.settings.log_limit = 4096
    world.add("job", command=f"printf {lead}; yes 😀 | head -5000 | tr -d '\\n'")
    bench.run("job")
    for limit in (4, 2048, 10_000):
        assert set(read_on(world, 2000, limit)) == {"😀"}


@one_database
def test_half_a_character_waits_for_its_rest_and_bytes_that_are_no_text_are_marked(
    world, bench, gate
):
    world.add("job", command=rf"printf 'a\344\270'; {gate.line}; printf '\255\377\344'")
    bench.start("job")
    bench.until(lambda: world.call(run_logs.read_log, run_id=1).end)
    page = world.call(run_logs.read_log, run_id=1)
    assert (page.text, page.next_offset, page.complete) == ("a", 1, False)
    gate.open()
    bench.settle()
    assert read_on(world, 1, 100) == "中\ufffd\ufffd"
