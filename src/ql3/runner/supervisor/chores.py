"""Long work for one job, such as masking, done in short steps so that no other job waits for it."""

from collections import deque
from collections.abc import Callable, Generator, Hashable
from time import monotonic
from typing import Generic, TypeVar

_Result = TypeVar("_Result")
_Owner = TypeVar("_Owner", bound=Hashable)

Steps = Generator[None, None, _Result]
"""Work that pauses before each step that takes time. Without any such step, it never pauses."""

_SECONDS_PER_TURN = 0.001
_DONE = object()


class Chores(Generic[_Owner]):
    """The unfinished work of all jobs. They take turns, and each one's is done in order."""

    def __init__(self, guard: Callable[[Callable[[_Owner], object], _Owner], None]) -> None:
        """`guard` takes a step for an owner, and deals with any error."""
        self._guard = guard
        self._queues: dict[_Owner, deque[Steps[None]]] = {}
        """The owner whose turn comes next is first."""

    def __bool__(self) -> bool:
        return bool(self._queues)

    def __contains__(self, owner: _Owner) -> bool:
        return owner in self._queues

    def add(self, owner: _Owner, steps: Steps[None]) -> None:
        """Take on some work. Unless earlier work waits, do it at once as far as its first pause."""
        if owner in self._queues:
            self._queues[owner].append(steps)
        elif next(steps, _DONE) is not _DONE:
            self._queues[owner] = deque([steps])

    def drop(self, owner: _Owner) -> None:
        """Forget an owner's work."""
        self._queues.pop(owner, None)

    def work(self) -> None:
        """Work for a moment, however many owners wait."""
        deadline = monotonic() + _SECONDS_PER_TURN
        while self._queues and monotonic() < deadline:
            self._guard(lambda owner: self._work_for(owner, deadline), next(iter(self._queues)))

    def _work_for(self, owner: _Owner, deadline: float) -> None:
        queue = self._queues.pop(owner)
        while queue:
            if next(queue[0], _DONE) is _DONE:
                queue.popleft()
            elif monotonic() >= deadline:
                self._queues[owner] = queue
                return
