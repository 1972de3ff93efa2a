"""A job that floods its pipe for time limits is served in turns, and loses no request."""

import os

from ql3.runner.job_processes import JobProcesses
from ql3.runner.supervisor import time_limits


def test_a_flood_of_requests_is_read_in_turns(monkeypatch):
    looked_up = []
    monkeypatch.setattr(time_limits.processes, "find", looked_up.append)
    reader, writer = time_limits.open_pipe()
    pipe = time_limits.LimitPipe(reader, JobProcesses(mark=None, leader=None), kill_grace_ms=0)
    pids = list(range(1000, 3000))
    os.write(writer, b"".join(b"%d 1s\n" % pid for pid in pids))
    os.close(writer)

    pipe.read()
    assert len(looked_up) < 100
    while not pipe.at_end:
        pipe.read()
    os.close(reader)
    assert sorted(looked_up) == pids
