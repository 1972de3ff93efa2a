"""The supervisor masks in steps, between which it sees to other jobs."""

from support.runners import prepare_supervisors, rig_fixture  # noqa: F401
from support.site import until

COOKIES = [f"pt_key=key-of-{number:04};pt_pin=user-{number:04};" for number in range(1000)]

PREPARES_UNTIL_RELEASED = """
import os
from ql3.runner.supervisor import job_secrets

def each_mask(values):
    open({preparing!r}, "w").close()
    while not os.path.exists({released!r}):
        yield "unrelated"
    yield from values

job_secrets.each_mask = each_mask
"""


def test_other_jobs_start_and_time_out_while_secrets_are_prepared(rig, monkeypatch):
    preparing, released = rig.folder / "preparing", rig.folder / "released"
    code = PREPARES_UNTIL_RELEASED.format(preparing=str(preparing), released=str(released))
    prepare_supervisors(monkeypatch, code)
    assert rig.event(rig.start("true", secrets=["a-secret"])).ending.state == "succeeded"
    assert not preparing.exists()

    slow = rig.start("echo is a-secret; printf a-sec", secrets=["a-secret"])
    until(preparing.exists)
    other = rig.start("echo other; sleep 60", timeout_ms=200)
    assert rig.event(other).ending.state == "timed_out"
    assert (rig.log(other), rig.log(slow), rig.runner.collect([slow])) == ("other\n", "", [])

    released.touch()
    assert rig.event(slow).ending.log_bytes == len("is ***\na-sec")
    assert rig.log(slow) == "is ***\na-sec"


def test_a_job_ends_with_its_whole_log_though_it_leaves_a_process_that_prints(rig):
    (rig.folder / "cookies").write_text(" ".join(COOKIES))
    attempt = rig.start(
        "cat cookies; echo; timeout 60 yes user-0001 & echo $! >pid", secrets=COOKIES
    )
    assert rig.event(attempt).ending.state == "succeeded"
    assert rig.log(attempt).splitlines()[0] == " ".join(["***"] * len(COOKIES))
    assert rig.event(rig.start("kill $(cat pid)")).ending.state == "succeeded"
    assert "user-" not in rig.log(attempt).rpartition("\n")[0]


def test_a_job_that_prints_secrets_without_end_times_out(rig):
    attempt = rig.start("yes key-of-0999", secrets=COOKIES, timeout_ms=200)
    assert rig.event(attempt).ending.state == "timed_out"
    assert set(rig.log(attempt).splitlines()[:-1]) == {"***"}
