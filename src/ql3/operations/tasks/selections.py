"""Choosing the Tasks that one request acts on, and refusing it as a whole."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Annotated, NamedTuple

from msgspec import Meta

from ql3.model.errors import Conflict, Damaged, Invalid, NotFound, Ql3Error, Unsupported
from ql3.model.fields import UNLIMITED
from ql3.model.messages import Message
from ql3.model.tasks.definitions import MAX_LABELS
from ql3.model.tasks.heads import CurrentTask, TaskHead
from ql3.model.tasks.members import SOURCE_PREFIX
from ql3.operations.operation import Call, WriteRequest
from ql3.store import definitions, head_labels, members, task_lists

Labels = Annotated[list[str], Meta(max_length=MAX_LABELS)]
"""Each is a key, or `key=value`. A Task matches if it has all of them."""

_MAX_AUDIT_TARGET = 1024
_MOST_EXPLAINED = 10
"""Further Tasks that refuse are only named."""


class Selection(WriteRequest, kw_only=True):
    """Tasks by their ids or by their labels. The request succeeds for all of them, or for none."""

    task_ids: list[str] = []
    """An id that is given twice counts once."""
    labels: Labels = []
    """Each is a key, or `key=value`. They choose the unarchived Tasks that have all of them."""
    dry_run: bool = False
    """Check everything and say what would be done, with the status `unchanged`."""

    def covers(self, head: TaskHead) -> bool:
        """Return whether a Task that was chosen still belongs, now that its head is locked."""
        if not self.labels:
            return True
        has_labels = all(head_labels.has_label(head.labels, label) for label in self.labels)
        return has_labels and not head.archived


class Refusal(NamedTuple):
    """Why one of several Tasks cannot be started or changed."""

    task_id: str
    error: Ql3Error

    def sentence(self) -> Message:
        """Return the error's message, with the Task's id before it unless it has that."""
        message = self.error.message
        if message.parameters.get("task") == self.task_id:
            return message
        return Message("{subject}: {problem}", subject=self.task_id, problem=message)


def check_labels(labels: Iterable[str]) -> None:
    """Refuse what names no label, as an unset shell variable gives."""
    for label in labels:
        key, _, _ = label.partition("=")
        if not key.strip() or "\n" in label:
            raise Invalid("{label!r} is no label; write KEY or KEY=VALUE", label=label)


def choose(call: Call, selection: Selection) -> list[CurrentTask]:
    """Return the Tasks of a selection in id order. There is at least one."""
    if bool(selection.task_ids) == bool(selection.labels):
        raise Invalid("name Tasks either by their ids or by their labels")
    set_audit_target(call, selection.task_ids or [f"label {each}" for each in selection.labels])
    if selection.task_ids:
        return _by_ids(call, selection.task_ids)
    check_labels(selection.labels)
    found = task_lists.task_page(
        call.db, call.project_id, after="", limit=UNLIMITED, only="current", labels=selection.labels
    )
    if not found:
        raise nothing_matches(selection)
    return found


def _by_ids(call: Call, task_ids: list[str]) -> list[CurrentTask]:
    found = definitions.tasks_in_order(call.db, call.project_id, set(task_ids))
    known_ids = {task.head.task_id for task in found}
    unknown = [task_id for task_id in dict.fromkeys(task_ids) if task_id not in known_ids]
    if unknown:
        raise NotFound(
            "nothing was done: there is no Task {tasks}; see `ql3 task list`",
            tasks=", ".join(task_id or "''" for task_id in unknown),
        )
    return found


def ids_of_source(call: Call, source: str) -> list[str]:
    """Return the ids of the Tasks for which results show this source, archived ones included."""
    declared = task_lists.ids_from(call.db, call.project_id, source)
    if declared:
        return declared
    in_folder = members.of_folder(call.db, call.project_id, source.removeprefix(SOURCE_PREFIX))
    return [member.task_id for member in in_folder if member.source() == source]


def nothing_matches(selection: Selection) -> NotFound:
    """Return the error for labels that choose no Task."""
    return NotFound(
        "no Task that is not archived is labelled {labels}; see `ql3 task list`",
        labels=" + ".join(selection.labels),
    )


def set_audit_target(call: Call, names: list[str]) -> None:
    """Name everything that a call acts on in its audit row."""
    call.event.target = ", ".join(dict.fromkeys(names))[:_MAX_AUDIT_TARGET]


def try_each(
    task_ids: Iterable[str],
    act: Callable[[str], object],
    expected: tuple[type[Ql3Error], ...] = (Conflict, Damaged, Invalid, Unsupported),
) -> list[Refusal]:
    """Act on each Task, and return the refusals. One that refuses must have written nothing."""
    refusals = []
    for task_id in task_ids:
        try:
            act(task_id)
        except expected as error:
            refusals.append(Refusal(task_id, error))
    return refusals


def refuse_all(refusals: Sequence[Refusal], advice: Message | None = None) -> None:
    """If any Task refuses, raise one error that names each. It has the code of the first."""
    if not refusals:
        return
    sentences = [refusal.sentence() for refusal in refusals[:_MOST_EXPLAINED]]
    if others := [refusal.task_id for refusal in refusals[_MOST_EXPLAINED:]]:
        sentences.append(Message("These refuse too: {tasks}", tasks=", ".join(others)))
    if advice:
        sentences.append(advice)
    problems = reduce(
        lambda first, second: Message("{first}. {second}", first=first, second=second), sentences
    )
    first_error = refusals[0].error
    message = Message("nothing was done: {problem}", problem=problems)
    raise type(first_error)(message, code=first_error.code)
