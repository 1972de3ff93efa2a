"""`ql3 apply` and `ql3 export`."""

import gc
import os
import sys
from collections.abc import Iterator

import click
import msgspec

from ql3.cli import display
from ql3.cli.session import Command, Session, note
from ql3.cli.task_display import report
from ql3.importers import manifest
from ql3.model.errors import error_context
from ql3.model.json_text import to_json
from ql3.operations.operation import PageRequest
from ql3.operations.tasks import exports, manifests

_MAX_LISTED_CHANGES = 200


@click.command(cls=Command)
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option("--dry-run", is_flag=True, help="Print what would change, and write nothing.")
@click.option("--check", is_flag=True, help="Like --dry-run, but exit 1 on any difference.")
@click.option(
    "--prune",
    is_flag=True,
    help="Archive this file's Tasks, and remove what else it stated, once gone from it.",
)
def apply(session: Session, file: str, dry_run: bool, check: bool, prune: bool) -> None:
    """Make Tasks match a YAML or JSON file, in one transaction.

    The keys of a Task are the options of `ql3 task add`.

    \b
    name: home
    timezone: Europe/Berlin
    locks:
      disk: 2
    blackouts:
      patching: {cron: 0 2 * * SUN, lasting: 3h}
    tasks:
      backup:
        command: restic backup /srv
        cron: 0 3 * * *
        timeout: 2h
        locks: [disk]
        variables: [RESTIC_*]
    """
    # Nothing here makes cycles, and scanning a large Plan again and again would double the time.
    gc.disable()
    declared = manifest.read(file)
    if session.settings.server and declared.path:
        _warn_of_local_folders(declared, os.path.dirname(declared.path))
    preview = dry_run or check
    with (
        session.progress(len(declared.tasks), "Applying"),
        error_context("standard input" if file == "-" else file),
    ):
        if preview:
            result = session.call(
                manifests.preview, manifests.Preview(manifest=declared, prune=prune)
            )
        else:
            result = session.call(manifests.apply, manifests.Apply(manifest=declared, prune=prune))
    report(session, result, listed=None if preview else _MAX_LISTED_CHANGES)
    if preview and result.changes:
        note(f"Nothing was written. Changes: {result.total:,}.")
        sys.exit(1 if check else 0)


@click.command(cls=Command)
def export(session: Session) -> None:
    """Print the Tasks as a file for `ql3 apply`. It holds no Variable's value.

    What is damaged or unsupported is named under `leftOut`, and the exit code is then 1.
    Applying the file leaves those Tasks and Triggers alone, even with --prune.
    """
    first_page = session.call(exports.export, PageRequest())
    left_out = manifests.LeftOut()
    document = msgspec.to_builtins(first_page.sections)
    document |= manifest.document(_exported_tasks(session, first_page, left_out))
    if not (left_out.tasks or left_out.triggers):
        session.show(document, lambda: manifest.yaml_pieces(document))
        return

    reasons = {"leftOut": msgspec.json.decode(to_json(left_out))}
    heading = manifest.to_yaml(reasons).rstrip("\n")
    session.show(reasons | document, lambda: [heading, *manifest.yaml_pieces(document)])
    for task_id, reason in left_out.tasks.items():
        note(display.printable(f"Left out the Task {task_id}: {reason}"))
    for trigger_id, reason in left_out.triggers.items():
        note(display.printable(f"Left out the Trigger {trigger_id}: {reason}"))
    sys.exit(1)


def _exported_tasks(
    session: Session, page: exports.Export, left_out: manifests.LeftOut
) -> Iterator[exports.Declared]:
    """Yield the Tasks of every page from this one on, and add to `left_out` what they lack."""
    while True:
        left_out.tasks.update(page.left_out.tasks)
        left_out.triggers.update(page.left_out.triggers)
        yield from page.items
        if page.next is None:
            return
        page = session.call(exports.export, PageRequest(after=page.next))


def _warn_of_local_folders(declared: manifests.Manifest, manifest_folder: str) -> None:
    """Warn, once, of a Task that starts in a folder which the server may lack.

    A relative `cwd` has become a path on this machine, such as a CI's checkout.
    """
    for task_id, options in declared.tasks.items():
        if options.cwd and f"{options.cwd}/".startswith(f"{manifest_folder}/"):
            warning = (
                f"{task_id} starts in {options.cwd}, beside this file. "
                "If the server lacks it, give `cwd` in full."
            )
            note(f"Warning: {display.printable(warning)}")
            return
