"""What following a Run and reading its log share: a way to call, and a way to pause."""

from collections.abc import Callable
from typing import Protocol

from ql3.operations.operation import Operation, R, Result

Pause = Callable[[float], None]
"""Passes up to so many seconds between two looks. It may raise, to end the wait."""
SHORTEST_PAUSE = 0.01


class Caller(Protocol):
    """Whatever runs operations."""

    def call(self, operation: Operation[R, Result], request: R) -> Result:
        """Run an operation, and return its result."""
