"""`ql3 export`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain

import click
import msgspec

from ql3.cli import display
from ql3.cli.session import Command, Session, note
from ql3.client.base import pages
from ql3.importers import manifest_writing
from ql3.model.json_text import to_json
from ql3.model.packed import PackedList
from ql3.operations.operation import PageRequest
from ql3.operations.tasks import exports, manifests


@click.command(cls=Command)
def export(session: Session) -> None:
    """Print the Tasks as a file for `ql3 apply`. It holds no Variable's value.

    What is damaged or unsupported is named under `leftOut`, and the exit code is then 1.
    Applying the file leaves those Tasks and Triggers alone, even with --prune.
    """
    exported = pages(session.call, exports.export, PageRequest())
    first_page = next(exported)
    left_out = manifests.LeftOut()
    # All is read first, since a file that breaks off would be valid, and --prune would act on it.
    tasks = PackedList(exports.Declared, _exported_tasks(chain([first_page], exported), left_out))
    head = msgspec.to_builtins(first_page.sections)
    is_whole = not (left_out.tasks or left_out.triggers)
    if not is_whole:
        head = {"leftOut": msgspec.json.decode(to_json(left_out))} | head
    if session.json:
        for piece in manifest_writing.json_pieces(head, tasks):
            sys.stdout.buffer.write(piece)
    else:
        session.show(None, lambda: manifest_writing.yaml_lines(head, tasks))
    for task_id, reason in left_out.tasks.items():
        note(display.printable(f"Left out the Task {task_id}: {reason}"))
    for trigger_id, reason in left_out.triggers.items():
        note(display.printable(f"Left out the Trigger {trigger_id}: {reason}"))
    if not is_whole:
        sys.exit(1)


def _exported_tasks(
    exported: Iterable[exports.Export], left_out: manifests.LeftOut
) -> Iterator[exports.Declared]:
    """Yield the Tasks of every page, and add to `left_out` what they lack."""
    for page in exported:
        left_out.tasks.update(page.left_out.tasks)
        left_out.triggers.update(page.left_out.triggers)
        yield from page.items
