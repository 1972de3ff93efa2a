"""`ql3 var`."""

import sys
from collections.abc import Iterator

import click
from msgspec import UNSET

from ql3.cli import display, sharing
from ql3.cli.session import Group, Session, note, options
from ql3.model import hints
from ql3.model.errors import Invalid, NotFound
from ql3.model.variables import MAX_VALUE, joined
from ql3.operations.operation import PageRequest, Request, WriteRequest
from ql3.operations.variables import variables
from ql3.operations.variables.editing import VariablesSaved
from ql3.operations.variables.views import VariableView

raw_option = click.option("--raw", is_flag=True, help="Keep the final newline of standard input.")
mark_options = options(
    click.option(
        "--shared/--private",
        default=None,
        help="Whether the Tasks that take * get it, as QingLong scripts do.",
    ),
    click.option(
        "--mask/--no-mask",
        "masked",
        default=None,
        help="Whether logs hide it. --no-mask is for a value that is no secret.",
    ),
)


@click.group(cls=Group)
def var() -> None:
    """Keep secrets, encrypted, for the Tasks that name them.

    A Task names them with --var. One that takes * gets only those that are shared, and a new
    Variable is private. A value comes from a prompt or standard input, never from the command line.
    """


def _read_value(*, raw: bool) -> str:
    """Read a value from a prompt, or from standard input without its final newline."""
    if sys.stdin.isatty():
        return str(click.prompt("Value", hide_input=True, err=True))
    longest_input = MAX_VALUE + len(b"\r\n")
    data = sys.stdin.buffer.read(longest_input + 1)
    if len(data) > longest_input:
        raise Invalid(
            "a value takes at most {limit:,} bytes; keep it in a file instead", limit=MAX_VALUE
        )
    if not data and not raw:
        raise Invalid(
            "standard input is empty; pipe the value in, or add --raw to store an empty one"
        )
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise Invalid("the value is not UTF-8 text; encode it first, such as with base64") from None
    if raw or not text.endswith("\n"):
        return text
    return text.removesuffix("\n").removesuffix("\r")


def _report(session: Session, saved: VariablesSaved) -> None:
    """Print the new versions, and any warnings."""
    lines = [_summary(view) for view in saved.variables]
    session.show(saved, "\n".join(lines) or "Nothing to change.")
    _warn(saved)
    sharing.offer(session, saved.shareable)


def _warn(saved: VariablesSaved) -> None:
    for warning in saved.warnings:
        note(f"Warning: {warning}")


def _summary(view: VariableView) -> str:
    """Return a sentence on a changed Variable. It tells of any mark that exposes the value."""
    sentence = f"{view.name} is now at version {view.version}."
    if view.shared or not view.masked:
        return f"{sentence} It is {_kind(view)}."
    return sentence


def _kind(view: VariableView) -> str:
    kind = "shared" if view.shared else "private"
    return kind if view.masked else f"{kind}, not masked"


def _receivers(view: VariableView) -> str:
    task_ids = ", ".join(view.tasks)
    return f"{task_ids} and more" if view.more_tasks else task_ids


@var.command("set")
@click.argument("name")
@click.option("--note", "remark", help="A remark, which lists show.")
@mark_options
@raw_option
def set_variable(
    session: Session,
    name: str,
    remark: str | None,
    shared: bool | None,
    masked: bool | None,
    raw: bool,
) -> None:
    """Give a Variable one value, in place of any entries that it has. It keeps its kind.

    \b
    ql3 var set RESTIC_PASSWORD
    ql3 var set SSH_KEY --raw < id_ed25519
    """
    if "=" in name:
        raise click.UsageError(
            "Give only the name. The value comes from a prompt or standard input."
        )
    request = variables.SetVariables(
        values={name: _read_value(raw=raw)}, note=remark, shared=shared, masked=masked
    )
    _report(session, session.call(variables.set_variables, request))


@var.command()
@click.argument("name")
@click.option("--note", "remark", default="", help="A remark, which lists show.")
@mark_options
@raw_option
def add(
    session: Session, name: str, remark: str, shared: bool | None, masked: bool | None, raw: bool
) -> None:
    """Append an entry. A job receives the enabled entries joined with &."""
    request = variables.AddEntry(
        name=name, value=_read_value(raw=raw), note=remark, shared=shared, masked=masked
    )
    _report(session, session.call(variables.add_entry, request))


@var.command()
@click.argument("name")
@click.argument("entry_id", metavar="ENTRY", type=int)
@click.option("--value", "new_value", is_flag=True, help="Read a new value.")
@click.option("--note", "remark")
@click.option("--enable/--disable", "enabled", default=None)
@click.option("--position", type=click.IntRange(min=1), metavar="N", help="Move it; 1 is first.")
@raw_option
def edit(
    session: Session,
    name: str,
    entry_id: int,
    new_value: bool,
    remark: str | None,
    enabled: bool | None,
    position: int | None,
    raw: bool,
) -> None:
    """Change one entry, by the id that `ql3 var list` shows."""
    request = variables.EditEntry(
        name=name,
        entry_id=entry_id,
        value=_read_value(raw=raw) if new_value else UNSET,
        note=UNSET if remark is None else remark,
        enabled=UNSET if enabled is None else enabled,
        position=position or UNSET,
    )
    _report(session, session.call(variables.edit_entry, request))


@var.command()
@click.argument("name")
@click.argument("entry_id", metavar="[ENTRY]", type=int, required=False)
def remove(session: Session, name: str, entry_id: int | None) -> None:
    """Remove one entry, or the whole Variable with all of its versions."""
    if entry_id is None:
        result = session.call(variables.delete, variables.VariableWrite(name=name))
        session.show(result, f"Removed {name}.")
        _warn(result)
    else:
        request = variables.EntryWrite(name=name, entry_id=entry_id)
        _report(session, session.call(variables.remove_entry, request))


@var.command()
@click.argument("name")
@click.argument("new_name")
def rename(session: Session, name: str, new_name: str) -> None:
    """Give a Variable another name. It keeps its entries and its kind, and no earlier version."""
    request = variables.RenameVariable(name=name, new_name=new_name)
    _report(session, session.call(variables.rename, request))


@var.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@mark_options
def mark(
    session: Session, names: tuple[str, ...], shared: bool | None, masked: bool | None
) -> None:
    """Make Variables shared or private, or masked or not. Their values stay as they are.

    \b
    ql3 var mark JD_COOKIE --shared
    ql3 var mark REGION --no-mask
    """
    if shared is None and masked is None:
        raise click.UsageError("Give --shared, --private, --mask or --no-mask.")
    request = variables.MarkVariables(names=list(names), shared=shared, masked=masked)
    saved = session.call(variables.mark, request)
    lines = [f"{view.name} is now {_kind(view)}." for view in saved.variables]
    session.show(saved, "\n".join(lines) or "Nothing to change.")


@var.command("import")
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@mark_options
def import_file(session: Session, file: str, shared: bool | None, masked: bool | None) -> None:
    """Set every Variable of a .env file, in one transaction."""
    from ql3.importers import env_file

    request = variables.SetVariables(values=env_file.read(file), shared=shared, masked=masked)
    _report(session, session.call(variables.set_variables, request))


@var.command("list")
def list_variables(session: Session) -> None:
    """List Variables, their entries and the Tasks that get them, without values."""
    views = list(session.client.every(variables.list_variables, PageRequest()))
    headings = ("NAME", "VERSION", "CHANGED", "ENTRY", "SWITCH", "KIND", "TASKS", "NOTE")
    empty = hints.sentence("No Variables. `ql3 var set NAME` adds one.")
    session.show(views, lambda: display.table(headings, _rows(session, views), empty=empty))
    if any(view.shared for view in views):
        unreviewed = session.call(variables.sharing, Request()).unreviewed
        sharing.report_unreviewed({session.settings.project: unreviewed})


@var.command()
@click.argument("name")
def show(session: Session, name: str) -> None:
    """Show a Variable's kind and the Tasks that get it, without values."""
    view = session.call(variables.inspect, variables.InspectVariable(name=name))
    enabled = sum(entry.enabled for entry in view.entries)
    entries = "damaged; set it again" if view.damaged else f"{enabled} of {len(view.entries)} on"
    lines = [
        f"Variable  {view.name}",
        f"Kind      {_kind(view)}",
        f"Version   {view.version}, {session.time(view.updated_at_ms)}",
        f"Entries   {entries}",
        f"Tasks     {_receivers(view) or 'none'}",
    ]
    session.show(view, lambda: lines)


def _rows(session: Session, views: list[VariableView]) -> Iterator[tuple[object, ...]]:
    """Yield a row for each entry, and one for each Variable that has no entry to show."""
    for view in views:
        changed = session.time(view.updated_at_ms)
        kind = _kind(view)
        tasks = _receivers(view)
        for entry in view.entries:
            switch = "on" if entry.enabled else "off"
            yield view.name, view.version, changed, entry.entry_id, switch, kind, tasks, entry.note
        if not view.entries:
            remark = "damaged; set it again" if view.damaged else ""
            yield view.name, view.version, changed, "", "", kind, tasks, remark


@var.command()
@click.argument("name")
@click.option("--version", type=click.IntRange(min=1), metavar="N", help="By default, the newest.")
def get(session: Session, name: str, version: int | None) -> None:
    """Print the value that a job would receive. The read is audited."""
    variable = session.call(variables.read, variables.ReadVariable(name=name, version=version))
    if session.json:
        session.show(variable, "")
        return
    value = joined(variable.entries)
    if value is None:
        raise NotFound("{name} has no enabled entry; see `ql3 var list`", name=name)
    display.write(value + "\n")


@var.command("rotate-key")
def rotate_key(session: Session) -> None:
    """Encrypt every Variable and channel under a new key, and erase the old one."""
    rotated = session.call(variables.rotate_key, WriteRequest())
    session.show(rotated, f"Everything is now encrypted under {rotated.key_id}.")
