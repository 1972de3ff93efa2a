"""What the local runner and the supervisor say to each other, as lines of JSON on two pipes.

The runner sends a Launch, as an object; the key of an Attempt to stop, as an array; a Confinement
to get ready for, as an object with the one key `warm_up`; or a ping. The supervisor sends a Reply
when it has news, and for each ping. The receipts have it all too, for a later runner.
"""

import json
import os
from typing import Any, NamedTuple

from ql3.runner.fence import Fence
from ql3.runner.process_settings import ProcessSettings
from ql3.runner.reports import AttemptKey, Ending, Problem
from ql3.runner.sandbox.confinement import Confinement

PING = b""
PIPE_CAPACITY = 65_536


class Identity(NamedTuple):
    """The ids that a job runs under."""

    uid: int
    gid: int
    groups: list[int]


class Agent(NamedTuple):
    """How to start the process that answers a QingLong job's calls."""

    argv: list[str]
    environment: dict[str, str]


class Launch(NamedTuple):
    """All that the supervisor needs to start and watch one job on this machine."""

    attempt: AttemptKey
    receipt_path: str
    log_path: str
    log_limit: int
    argv: list[str]
    environment: dict[str, str]
    secrets: list[str]
    folder: str
    identity: Identity | None
    """None keeps the supervisor's own."""
    agent: Agent | None
    """Only a QingLong job has one."""
    not_before_ms: int | None
    process: ProcessSettings
    kill_grace_ms: int
    fence: Fence | None = None
    confinement: Confinement | None = None


class Reply(NamedTuple):
    """The supervisor's news."""

    released: list[AttemptKey]
    """The Attempts that it was sent, and no longer holds."""
    refused: list[tuple[AttemptKey, Problem]]
    """Those of them that it could not try to start."""
    ended: list[tuple[AttemptKey, Ending]]
    """Those of them that it saw to their end."""
    draining: bool
    """Whether it logs the output of processes that outlived their jobs."""

    @property
    def full(self) -> bool:
        """Whether it has turned a job away for want of descriptors."""
        return any(problem.code == "supervisor_full" for _, problem in self.refused)


def decode_reply(line: bytes) -> Reply:
    """Read a Reply from its line, in which all tuples are arrays."""
    released, refused, ended, draining = json.loads(line)
    return Reply(
        released=[tuple(attempt) for attempt in released],
        refused=[(tuple(attempt), Problem(*problem)) for attempt, problem in refused],
        ended=[(tuple(attempt), _ending(fields)) for attempt, fields in ended],
        draining=draining,
    )


def _ending(fields: list[Any]) -> Ending:
    ending = Ending(*fields)
    if isinstance(ending.error, list):
        return ending._replace(error=Problem(*ending.error))
    return ending


def decode_request(line: bytes) -> Launch | AttemptKey | Confinement:
    """Read a request other than a ping from its line, in which tuples are arrays."""
    fields = json.loads(line)
    if isinstance(fields, list):
        run_id, number = fields
        return run_id, number
    if "warm_up" in fields:
        return Confinement(*fields["warm_up"])
    fields["attempt"] = tuple(fields["attempt"])
    fields["process"] = ProcessSettings(*fields["process"])
    if fields["identity"]:
        fields["identity"] = Identity(*fields["identity"])
    if fields["agent"]:
        fields["agent"] = Agent(*fields["agent"])
    if fields["fence"]:
        fields["fence"] = Fence(*fields["fence"])
    if fields["confinement"]:
        fields["confinement"] = Confinement(*fields["confinement"])
    return Launch(**fields)


class LineReader:
    """Reads whole lines from a pipe, wherever the reads cut them."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.at_end = False
        self._unfinished = b""

    def read(self) -> list[bytes]:
        """Read once, and return the lines that this completed."""
        try:
            data = os.read(self.descriptor, PIPE_CAPACITY)
        except BlockingIOError:
            return []
        self.at_end = not data
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        return lines
