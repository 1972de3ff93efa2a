"""Serves the listeners of sandboxed jobs, for as long as a job has any process left.

An answer may take any time, since a job chooses the path to look up and the memory to read.
So each job that asks is answered by a thread of its own, and holds up nobody but itself.
"""

import errno
import os
import select
import threading
from functools import cache

from ql3.runner.sandbox import file_calls, process_calls
from ql3.runner.sandbox.file_calls import Writer
from ql3.runner.sandbox.listener import Call, Listener

_IDLE_MS = 200
"""A thread ends when its job has asked nothing for this long."""
_NEXT_CALL = select.EPOLLIN | select.EPOLLONESHOT
"""After one event, a listener is left alone until its thread hands it back."""


class Mediators:
    """All the listeners, behind one descriptor for the supervisor's loop to watch."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._writers: dict[int, Writer] = {}
        self.descriptor = self._epoll.fileno()

    def __len__(self) -> int:
        """Count the sandboxed jobs that still have a process."""
        return len(self._writers)

    def add(self, listener: int, writer: Writer) -> None:
        """Take over a job's listener, and close it once no process is under its filter."""
        self._writers[listener] = writer
        self._epoll.register(listener, _NEXT_CALL)

    def attend(self) -> None:
        """Start answering the jobs that ask, and forget those that are gone. This never waits."""
        for descriptor, events in self._epoll.poll(0):
            if events & select.EPOLLHUP:
                self._epoll.unregister(descriptor)
                del self._writers[descriptor]
                os.close(descriptor)
            else:
                self._start_thread(Listener(descriptor))

    def _start_thread(self, listener: Listener) -> None:
        try:
            threading.Thread(target=self._serve, args=[listener], daemon=True).start()
        except RuntimeError:  # The account may have no more threads.
            if call := listener.receive():
                listener.refuse(call, errno.EAGAIN)
            self._epoll.modify(listener.descriptor, _NEXT_CALL)

    def _serve(self, listener: Listener) -> None:
        writer = self._writers[listener.descriptor]
        poll = select.poll()
        poll.register(listener.descriptor, select.POLLIN)
        try:
            writer.impersonate()
            while any(events & select.POLLIN for _, events in poll.poll(_IDLE_MS)):
                if call := listener.receive():
                    _answer(call, listener, writer)
        finally:
            self._epoll.modify(listener.descriptor, _NEXT_CALL)


@cache
def mediators() -> Mediators:
    """Return this process's one set of listeners."""
    return Mediators()


def _answer(call: Call, listener: Listener, writer: Writer) -> None:
    try:
        if call.name in file_calls.CALLS:
            answer = file_calls.answer(call, listener, writer)
        else:
            answer = process_calls.answer(call)
    except OSError as error:
        listener.refuse(call, error.errno or errno.EPERM)
    except Exception:
        listener.refuse(call, errno.EPERM)  # The job would otherwise wait for ever.
        raise
    else:
        listener.answer(call, answer)
