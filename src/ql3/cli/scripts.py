"""`ql3 script`."""

import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

import click

from ql3.cli import display
from ql3.cli.display import counted, printable
from ql3.cli.session import Group, Session, note
from ql3.deployment.script_files import MAX_SIZE, Item
from ql3.model.errors import Conflict
from ql3.model.units import format_size
from ql3.scripts import files, uploads, uses

_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


@click.group(cls=Group)
def script() -> None:
    """Manage the files in the scripts folder.

    \b
    ql3 script upload checkin.py notify.json --to jd/
    ql3 script move jd/checkin.py old/
    ql3 script delete old
    """


@script.command("list")
@click.argument("folder", default="")
def list_folder(session: Session, folder: str) -> None:
    """List a folder's files and folders."""
    items = list(_every_item(session, folder))
    rows = (
        (
            f"{item.name}/" if item.folder else item.name,
            "" if item.folder else format_size(item.size),
            session.time(item.changed_at_ms),
        )
        for item in items
    )
    session.show(items, lambda: display.table(("NAME", "SIZE", "CHANGED"), rows, "No files."))


def _every_item(session: Session, folder: str) -> Iterator[Item]:
    after: str | None = ""
    while after is not None:
        page = session.call(files.list_scripts, files.ListScripts(path=folder, after=after))
        yield from page.items
        after = page.next


@script.command()
@click.argument("sources", metavar="FILE...", type=click.File("rb"), nargs=-1, required=True)
@click.option("--to", "folder", metavar="FOLDER", default="", help="A folder among the scripts.")
@click.option("--replace", is_flag=True, help="Replace files of the same name.")
def upload(session: Session, sources: tuple[BinaryIO, ...], folder: str, replace: bool) -> None:
    """Copy files to the scripts, all or none."""
    if any(source.name == "<stdin>" for source in sources):
        raise click.UsageError("Standard input has no name to store it under; give a file.")
    chosen = [
        # One byte more is enough to be refused.
        uploads.File(name=os.path.basename(source.name), content=source.read(MAX_SIZE + 1))
        for source in sources
    ]
    request = uploads.Upload(folder=folder, files=chosen, replace=replace)
    try:
        result = session.call(uploads.upload, request)
    except Conflict as error:
        if error.code != uploads.EXISTS:
            raise
        raise Conflict("{problem}; add --replace", error.code, problem=error.message) from None
    session.show(result, printable(f"Stored {', '.join(result.paths)}."))


@script.command()
@click.argument("path")
@click.argument("new_path")
@_yes_option
def move(session: Session, path: str, new_path: str, yes: bool) -> None:
    """Rename or move a script or a folder. A NEW_PATH that ends in / is a folder to move into.

    If Tasks use it, this names them and asks first.
    """
    found = session.call(uses.show, files.ReadScript(path=path))
    _warn_of_tasks(path, found)
    if found.task_ids and not yes:
        _ask(f"Move {path}?")
    result = session.call(files.rename, files.RenameScript(path=path, new_path=new_path))
    moved = printable(f"Moved {path} to {result.path}.")
    session.show(result, "Nothing to change." if result.status == "unchanged" else moved)


@script.command()
@click.argument("path")
@_yes_option
def delete(session: Session, path: str, yes: bool) -> None:
    """Delete a script, or a folder with all that it holds.

    If it is a folder with files, or Tasks use it, this says so and asks first.
    """
    found = session.call(uses.show, files.ReadScript(path=path))
    _warn_of_tasks(path, found)
    what = f"{path} with its {counted(found.files, 'file')}" if found.files else path
    if (found.task_ids or found.files) and not yes:
        _ask(f"Delete {what}?")
    result = session.call(files.delete, files.DeleteScript(path=path, recursive=found.folder))
    session.show(result, printable(f"Deleted {what}."))


def _warn_of_tasks(path: str, found: uses.Uses) -> None:
    if found.task_ids:
        tasks = ", ".join(found.task_ids) + (" and more" if found.more_tasks else "")
        note(printable(f"Warning: these Tasks use {path}, and will not find it: {tasks}."))


def _ask(question: str) -> None:
    """Go on only if a person agrees."""
    if not sys.stdin.isatty():
        raise Conflict("{question} Nothing was changed; add --yes to agree", question=question)
    click.confirm(printable(question), abort=True, err=True)
