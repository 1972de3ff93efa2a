"""The copies of a Task's texts by which lists search and sort, whatever the case of any letter."""

import unicodedata

import msgspec

from ql3.model.fields import pages
from ql3.model.tasks.definitions import FAVORITE_LABEL, TAG_PREFIX, Task
from ql3.model.tasks.heads import TaskHead
from ql3.store import definitions
from ql3.store.database import Database

_COLUMNS = ("folded_name", "folded_labels", "folded_command")


class SearchableHead(TaskHead):
    """A whole row of `tasks`."""

    folded_name: str
    """The name, and then the id on a line of its own."""
    folded_labels: str
    folded_command: str


def fold(text: str) -> str:
    """Return a text in the form that is compared: without case, and with no full-width letter."""
    return unicodedata.normalize("NFKC", text).casefold()


def label_line(label: str) -> str:
    """Return what a head's `labels` hold for a label, which is a key or `key=value`."""
    return f"\n{label}\n" if "=" in label else f"\n{label}="


def searchable(head: TaskHead, task: Task | None) -> SearchableHead:
    """Return a head with the texts of its revision. A damaged one has only its name and id."""
    return SearchableHead(
        *msgspec.structs.astuple(head),
        folded_name=fold(f"{head.name}\n{head.task_id}"),
        folded_labels=fold(_shown_labels(task)) if task else "",
        folded_command=fold(_command_line(task)) if task else "",
    )


def _shown_labels(task: Task) -> str:
    """Return a line for each label, without the keys that only carry QingLong's labels and pin."""
    lines = [
        value if key.startswith(TAG_PREFIX) and value else f"{key}={value}"
        for key, value in task.labels.items()
    ]
    return "\n".join(line for line in lines if line != FAVORITE_LABEL)


def _command_line(task: Task) -> str:
    """Return what a Task runs, without its environment. An unknown schema may give nothing."""
    match task.spec.config.get("command"):
        case {"command": str(line)}:
            return line
        case {"file": str(program), "args": list(arguments)}:
            return " ".join([program, *map(str, arguments)])
    return ""


def rebuild(db: Database) -> None:
    """Fill in the texts of all Tasks."""
    rows = db.rows("SELECT project_id, task_id FROM tasks ORDER BY project_id, task_id")
    for keys in pages([(row["project_id"], row["task_id"]) for row in rows]):
        found = definitions.tasks(db, keys).values()
        heads = [searchable(task.head, task.stored.intact()) for task in found]
        db.update("tasks", heads, columns=_COLUMNS, key=("project_id", "task_id"))
