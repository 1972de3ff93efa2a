"""Uses up a thread for a change that cannot be undone, such as a sandbox or a niceness."""

import _thread
import errno
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


def call_in_thread(function: Callable[[], _Result]) -> _Result:
    """Call a function in a thread that ends with it, and return or raise what it did.

    `threading` would also wait for the thread to begin, which doubles the cost for each job.
    """
    results: list[_Result] = []
    errors: list[BaseException] = []
    running = _thread.allocate_lock()
    running.acquire()

    def call() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    try:
        _thread.start_new_thread(call, ())
    except RuntimeError as error:  # The account may have no more threads.
        raise OSError(errno.EAGAIN, str(error)) from error
    running.acquire()
    if errors:
        raise errors.pop()
    return results.pop()
