"""Answers the system calls that one job's filter passes to the supervisor."""

import errno
import select

from ql3.runner.sandbox import file_calls, process_calls
from ql3.runner.sandbox.file_calls import Writer
from ql3.runner.sandbox.listener import Call, Listener
from ql3.runner.supervisor import descriptors

_IDLE_MS = 200


class Mediator:
    """Decides the calls of one sandboxed job."""

    def __init__(self, listener: int, writer: Writer) -> None:
        self.descriptor = listener
        self._listener = Listener(listener)
        self._writer = writer

    def serve(self) -> None:
        """Answer calls until none has come for a while. The thread must end afterwards."""
        self._writer.impersonate()
        poll = select.poll()
        poll.register(self.descriptor, select.POLLIN)
        while any(events & select.POLLIN for _, events in poll.poll(_IDLE_MS)):
            if call := self._listener.receive():
                with descriptors.GATE.passage():
                    self._answer(call)

    def turn_away(self) -> None:
        """Make the waiting call fail, without looking at it."""
        if call := self._listener.receive():
            self._listener.refuse(call, errno.EAGAIN)

    def _answer(self, call: Call) -> None:
        try:
            if call.name in file_calls.CALLS:
                answer = file_calls.answer(call, self._listener, self._writer)
            else:
                answer = process_calls.answer(call)
        except OSError as error:
            self._listener.refuse(call, error.errno or errno.EPERM)
        except Exception:
            self._listener.refuse(call, errno.EPERM)  # The job would otherwise wait for ever.
            raise
        else:
            self._listener.answer(call, answer)
