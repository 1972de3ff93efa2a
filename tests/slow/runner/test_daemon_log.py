"""The daemon logs each Attempt's start and end, and never lets its log hold up a job."""

import fcntl
import os
import re
import subprocess
from contextlib import contextmanager

import pytest
from support.jobs import ended
from support.site import BIN, until

TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


def test_a_run_is_logged_and_no_text_of_a_user_forges_a_line(site):
    daemon = site.serve()
    folder = '/gone\n2027-01-04 12:00:00 INFO run.started run="9"'
    site.ql3("task", "add", "backup", "--cwd", folder, "--", "true")
    site.ql3("task", "run", "backup")
    until(lambda: "run.ended" in daemon.log.read_text())

    *_, start, end = daemon.log.read_text().splitlines()
    assert re.fullmatch(f"{TIME} INFO run.started run=1 task=backup attempt=1", start)
    assert re.match(f"{TIME} INFO run.ended run=1 task=backup attempt=1 state=failed", end)
    assert r'error="the working directory /gone\n2027' in end


@contextmanager
def unwritable(kind):
    """Yield a descriptor that takes no more output."""
    reader, writer = os.pipe()
    with open(reader, "rb") as reading, open(writer, "wb"), open("/dev/full", "wb") as full_disk:
        if kind == "closed pipe":
            reading.close()
        if kind == "stalled pipe":
            os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        yield full_disk.fileno() if kind == "full disk" else writer


@pytest.mark.parametrize("kind", ["full disk", "closed pipe", "stalled pipe"])
def test_jobs_run_though_the_log_cannot_be_written(site, kind):
    site.ql3("init")
    site.ql3("task", "add", "job", "--boot", "--", "true")
    command = [BIN / "ql3", "serve", "--listen", "none"]
    with (
        unwritable(kind) as log,
        subprocess.Popen(command, env=site.environment, stderr=log) as daemon,
    ):
        try:
            assert ended(site) == [("succeeded", 0)]
            daemon.terminate()
            assert daemon.wait(30) == 0
        finally:
            daemon.kill()
