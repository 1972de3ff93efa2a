"""Says what moving or deleting a script or a folder would affect."""

import re
from collections.abc import Iterator
from itertools import islice

from ql3.deployment import locations, script_files
from ql3.model.fields import PAGE, Record
from ql3.model.tasks import sandboxing
from ql3.model.tasks.folders import named_paths
from ql3.operations.operation import Call, operation
from ql3.operations.tasks.script_access import check_reading, root_of
from ql3.scripts import files
from ql3.store import task_texts

_MAX_TASKS = 20
_PLAIN_CHARACTERS = re.compile(r"[\w.-]+")
"""Neither a shell's quoting nor JSON changes these."""


class Uses(Record):
    """What a path holds, and the Tasks that name it or something below it."""

    folder: bool
    files: int
    """How many files lie below a folder, at any depth."""
    task_ids: list[str]
    more_tasks: bool


@operation("script.uses", "task.update")
def show(call: Call, request: files.ReadScript) -> Uses:
    """List the Tasks that use a script or a folder, and count a folder's files."""
    check_reading(call, request.path)
    root = root_of(call)
    is_folder = script_files.item(root, request.path).folder
    names = script_files.steps(request.path)
    task_ids = list(islice(_tasks_that_name(call, names), _MAX_TASKS + 1))
    return Uses(
        folder=is_folder,
        files=script_files.count_files(root, request.path) if is_folder else 0,
        task_ids=task_ids[:_MAX_TASKS],
        more_tasks=len(task_ids) > _MAX_TASKS,
    )


def _tasks_that_name(call: Call, names: list[str]) -> Iterator[str]:
    """Yield the Tasks whose command, hooks or working directory lead to a path, or below it."""
    path = "/".join(names)
    scripts_paths = locations.spellings_of_scripts(call.deployment, call.project_id)
    part = max(_PLAIN_CHARACTERS.findall(names[-1]), key=len, default="")
    after = ""
    while tasks := task_texts.containing(call.db, call.project_id, part, after, PAGE):
        for task in tasks:
            command = sandboxing.command_of(task.stored.intact(), call.schemas)
            named = named_paths(command, scripts_paths) if command else set()
            if any(f"{other}/".startswith(f"{path}/") for other in named):
                yield task.head.task_id
        after = tasks[-1].head.task_id
