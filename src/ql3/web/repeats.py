"""Recognizes a form that is sent again: by a double click, a reload, or after a lost answer.

The repeat gets the first answer, a secret in it included, and its view does not run. Answers are
kept in memory only. If this process no longer has one, the view runs again, and its writes are
replays, since `form_writes` derives their mutation ids from the same fingerprint.
"""

import asyncio
from collections.abc import Awaitable, Callable
from hashlib import file_digest, sha256
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

_KEPT_SECONDS = 600
_MOST_KEPT = 128
_CHANGING_FIELDS = ("csrf", "back")
"""These may differ between two sends of one form."""


class Answer(NamedTuple):
    """A view's response. It is final if a repeat should get it too, and not another try."""

    response: Response
    is_final: bool


def fingerprint(request: Request, form: FormData) -> str | None:
    """Return what only the sends of one form with the same content share, if the form has an id."""
    if not form.get("mutationId"):
        return None
    content = [(request.scope["path"], request.url.query)]
    for name, value in form.multi_items():
        if name in _CHANGING_FIELDS:
            continue
        if isinstance(value, str):
            content.append((name, value))
        else:
            digest = file_digest(value.file, "sha256").hexdigest()  # type: ignore[call-overload]
            value.file.seek(0)
            content.append((name, f"{digest} {value.filename}"))
    return sha256(ascii(content).encode()).hexdigest()


class RecentAnswers:
    """The answers to the latest forms, and those still in the making."""

    def __init__(self) -> None:
        self._answers: dict[str, asyncio.Future[Answer]] = {}

    async def answer_once(self, key: str, work: Callable[[], Awaitable[Answer]]) -> Answer:
        """Return the answer that is known under `key`, or else the one that `work` gives."""
        if key in self._answers:
            earlier = await asyncio.shield(self._answers[key])
            if earlier.is_final:
                return earlier
        if len(self._answers) >= _MOST_KEPT:
            del self._answers[next(iter(self._answers))]
        answer = self._answers[key] = asyncio.ensure_future(work())
        answer.add_done_callback(lambda done: self._forget_in_time(key, done))
        return await asyncio.shield(answer)

    def _forget_in_time(self, key: str, done: asyncio.Future[Answer]) -> None:
        if done.cancelled() or done.exception() or not done.result().is_final:
            self._answers.pop(key, None)
        else:
            done.get_loop().call_later(_KEPT_SECONDS, self._answers.pop, key, None)
