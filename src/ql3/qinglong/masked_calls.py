"""Answers a job's QLAPI calls, and sees that the values which pass through them are masked."""

import os
from functools import cached_property
from typing import Any

from ql3.model.errors import Conflict
from ql3.model.masks import masks_of_values
from ql3.operations.service import AuthenticatedCaller, Service
from ql3.qinglong.v2 import qlapi
from ql3.qinglong.v2.open_api.route import Row
from ql3.runner import secrets_file
from ql3.runner.masking import Masker
from ql3.runner.secrets_file import SecretsFile
from ql3.store import variables

_MAX_SIZE = 64 << 20
_MAX_TEXTS = 200_000
"""The supervisor keeps all the texts to mask in memory."""


class MaskedCalls:
    """One job's calls, with the texts that its supervisor masks."""

    def __init__(self, project_id: str, job: AuthenticatedCaller) -> None:
        self._project_id = project_id
        self._job = job
        # The supervisor of an earlier release passes no file.
        descriptor = os.environ.get(secrets_file.VARIABLE)
        self._file = SecretsFile(int(descriptor)) if descriptor else None
        self._reported_values = set(self._file.read_new() if self._file else ())

    @cached_property
    def _texts(self) -> set[str]:
        """What the supervisor masks for the reported values. Most calls do not need it."""
        return masks_of_values(self._reported_values)

    @cached_property
    def _size(self) -> int:
        return _size_of(self._texts)

    def answer(self, service: Service, name: str, argument: Any) -> Row:
        """Call the method `name`, and have the values in the reply masked before it is returned."""
        if name == "systemNotify":
            argument = self._masked_notification(argument)
        reply = qlapi.answer(service, self._job, self._project_id, name, argument)
        # A call that stores a value replies with its row. One that was refused has no row.
        rows = _rows_with_values(reply.get("data")) or _offered_rows(argument)
        rows = [row for row in rows if row["value"] not in self._reported_values]
        if rows:
            with service.db.transaction(write=False):
                marks = variables.all_marks(service.db, self._project_id)
            unmasked = [variable for variable in marks if not marks[variable].masked]
            self._report({row["value"] for row in rows if row.get("name") not in unmasked})
        return reply

    def _masked_notification(self, argument: Any) -> Any:
        """Mask a message. Its route knows only the present values, not those that were replaced."""
        if not isinstance(argument, dict):
            return argument
        masker = Masker(text.encode() for text in self._texts)
        masked = dict(argument)
        for field in ("title", "content"):
            if isinstance(argument.get(field), str):
                masked[field] = masker.mask(argument[field].encode()).decode(errors="replace")
        return masked

    def _report(self, values: set[str]) -> None:
        """Tell the supervisor to mask some values."""
        texts = masks_of_values(values) - self._texts
        if texts and self._file:
            size = self._size + _size_of(texts)
            if size > _MAX_SIZE or len(self._texts) + len(texts) > _MAX_TEXTS:
                raise Conflict(
                    "this Run has handled too many values to mask any more, so the answer is "
                    "withheld; any change was made"
                )
            self._file.append(values)
            self._size = size
        self._texts |= texts
        self._reported_values |= values


def _size_of(texts: set[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def _offered_rows(argument: Any) -> list[Row]:
    """Return the rows that a script asks to store."""
    if not isinstance(argument, dict):
        return []
    return _rows_with_values(argument.get("envs") or argument.get("env"))


def _rows_with_values(data: Any) -> list[Row]:
    """Return the rows of Variables in any JSON value: itself, or those in its list."""
    items = data if isinstance(data, list) else [data]
    return [item for item in items if isinstance(item, dict) and isinstance(item.get("value"), str)]
