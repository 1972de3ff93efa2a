"""Starts the supervisor, with requests on standard input and replies on standard output."""

import ctypes
import os

from ql3.runner.supervisor import inheritance
from ql3.runner.supervisor.loop import Supervisor

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    """Supervise until the runner has gone and no job is left."""
    inheritance.shed()
    # A job's orphans become our children, so we see its process group end, and leave no zombie.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    requests = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Jobs inherit this as their input.
    Supervisor(requests=requests, replies=1).run()


main()
