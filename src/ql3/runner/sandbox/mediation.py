"""Watches the listeners of sandboxed jobs, for as long as a job has any process left.

An answer may take any time, since a job chooses the path to look up and the memory to read.
So each job that asks is answered by a thread of its own, and holds up nobody but itself.
"""

import os
import select
import threading
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A supervisor without sandboxed jobs is spared that module.
    from ql3.runner.sandbox.mediator import Mediator

_NEXT_CALL = select.EPOLLIN | select.EPOLLONESHOT
"""After one event, a listener is left alone until its thread hands it back."""


class Mediators:
    """All the listeners, behind one descriptor for the supervisor's loop to watch."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._by_descriptor: dict[int, Mediator] = {}
        self.descriptor = self._epoll.fileno()

    def __len__(self) -> int:
        """Count the sandboxed jobs that still have a process."""
        return len(self._by_descriptor)

    def add(self, mediator: "Mediator") -> None:
        """Take over a job's listener, and close it once no process is under its filter."""
        self._by_descriptor[mediator.descriptor] = mediator
        self._epoll.register(mediator.descriptor, _NEXT_CALL)

    def attend(self) -> None:
        """Start answering the jobs that ask, and forget those that are gone. This never waits."""
        for descriptor, events in self._epoll.poll(0):
            if events & select.EPOLLHUP:
                self._epoll.unregister(descriptor)
                del self._by_descriptor[descriptor]
                os.close(descriptor)
            else:
                self._start_thread(self._by_descriptor[descriptor])

    def _start_thread(self, mediator: "Mediator") -> None:
        try:
            threading.Thread(target=self._serve, args=[mediator], daemon=True).start()
        except RuntimeError:  # The account may have no more threads.
            mediator.turn_away()
            self._epoll.modify(mediator.descriptor, _NEXT_CALL)

    def _serve(self, mediator: "Mediator") -> None:
        try:
            mediator.serve()
        finally:
            self._epoll.modify(mediator.descriptor, _NEXT_CALL)


@cache
def mediators() -> Mediators:
    """Return this process's one set of listeners."""
    return Mediators()
