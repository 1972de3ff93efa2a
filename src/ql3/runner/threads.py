"""Uses up a thread for a change that cannot be undone, such as a sandbox or a niceness."""

import errno
import threading
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


def call_in_thread(function: Callable[[], _Result]) -> _Result:
    """Call a function in a thread that ends with it, and return or raise what it did."""
    results: list[_Result] = []
    errors: list[BaseException] = []

    def call() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=call)
    try:
        thread.start()
    except RuntimeError as error:  # The account may have no more threads.
        raise OSError(errno.EAGAIN, str(error)) from error
    thread.join()
    if errors:
        raise errors.pop()
    return results.pop()
