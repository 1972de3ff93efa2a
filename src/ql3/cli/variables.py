"""`ql3 var`."""

import sys

import click
from msgspec import UNSET

from ql3.cli import display, following
from ql3.cli.session import Group, Session, note
from ql3.model.errors import Invalid, NotFound
from ql3.model.variables import MAX_VALUE, joined
from ql3.operations.operation import PageRequest, WriteRequest
from ql3.operations.variables import variables
from ql3.operations.variables.variables import VariablesSaved

raw_option = click.option("--raw", is_flag=True, help="Keep the final newline of standard input.")


@click.group(cls=Group)
def var() -> None:
    """Keep secrets, encrypted, for the Tasks that name them.

    A Task names them with --var. A value comes from a prompt or standard input, never from the command line.
    """


def _value(raw: bool) -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Value", hide_input=True, err=True))
    data = sys.stdin.buffer.read(MAX_VALUE + 3)
    if len(data) > MAX_VALUE + 2:
        raise Invalid(f"a value takes at most {MAX_VALUE:,} bytes; keep it in a file instead")
    if not data and not raw:
        raise Invalid(
            "standard input is empty; pipe the value in, or add --raw to store an empty one"
        )
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise Invalid("the value is not UTF-8 text; encode it first, such as with base64") from None
    return text if raw or not text.endswith("\n") else text[:-1].removesuffix("\r")


def _report(session: Session, saved: VariablesSaved) -> None:
    lines = [f"{each.name} is now at version {each.version}." for each in saved.variables]
    session.show(saved, "\n".join(lines) or "Nothing to change.")
    for warning in saved.warnings:
        note(f"Warning: {warning}")


@var.command("set")
@click.argument("name")
@click.option("--note", "remark", help="A remark, which lists show.")
@raw_option
def set_variable(session: Session, name: str, remark: str | None, raw: bool) -> None:
    """Give a Variable one value, in place of any entries that it has.

    \b
    ql3 var set RESTIC_PASSWORD
    ql3 var set SSH_KEY --raw < id_ed25519
    """
    if "=" in name:
        raise click.UsageError(
            "Give only the name. The value comes from a prompt or standard input."
        )
    _report(
        session,
        session.call(
            variables.set_variables, variables.SetVariables(values={name: _value(raw)}, note=remark)
        ),
    )


@var.command()
@click.argument("name")
@click.option("--note", "remark", default="", help="A remark, which lists show.")
@raw_option
def add(session: Session, name: str, remark: str, raw: bool) -> None:
    """Append an entry. A job receives the enabled entries joined with &."""
    _report(
        session,
        session.call(
            variables.add_entry, variables.AddEntry(name=name, value=_value(raw), note=remark)
        ),
    )


@var.command()
@click.argument("name")
@click.argument("entry_id", metavar="ENTRY", type=int)
@click.option("--value", "new_value", is_flag=True, help="Read a new value.")
@click.option("--note", "remark")
@click.option("--enable/--disable", "enabled", default=None)
@click.option("--position", type=click.IntRange(min=1), metavar="N", help="Move it; 1 is first.")
@raw_option
def edit(
    session: Session, name: str, entry_id: int, new_value: bool, remark: str | None, enabled: bool | None,
    position: int | None, raw: bool,
) -> None:  # fmt: skip
    """Change one entry, by the id that `ql3 var list` shows."""
    request = variables.EditEntry(
        name=name,
        entry_id=entry_id,
        value=_value(raw) if new_value else UNSET,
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
        session.show(
            session.call(variables.delete, variables.VariableWrite(name=name)), f"Removed {name}."
        )
    else:
        _report(
            session,
            session.call(
                variables.remove_entry, variables.EntryWrite(name=name, entry_id=entry_id)
            ),
        )


@var.command("import")
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
def import_file(session: Session, file: str) -> None:
    """Set every Variable of a .env file, in one transaction."""
    from ql3.importers import env_file

    _report(
        session,
        session.call(variables.set_variables, variables.SetVariables(values=env_file.read(file))),
    )


@var.command("list")
def list_variables(session: Session) -> None:
    """List Variables and their entries, without values."""
    found = list(session.client.every(variables.list_variables, PageRequest()))
    rows = (
        (each.name, each.version, session.time(each.updated_at_ms), *entry)
        for each in found
        for entry in [(str(e.entry_id), "on" if e.enabled else "off", e.note) for e in each.entries]
        or [("", "", "damaged; set it again" if each.damaged else "")]
    )
    headings = "NAME", "VERSION", "CHANGED", "ENTRY", "SWITCH", "NOTE"
    session.show(
        found, lambda: display.table(headings, rows, "No Variables. `ql3 var set NAME` adds one.")
    )


@var.command()
@click.argument("name")
@click.option("--version", type=click.IntRange(min=1), metavar="N", help="By default, the newest.")
def get(session: Session, name: str, version: int | None) -> None:
    """Print the value that a job would receive. The read is audited."""
    found = session.call(variables.read, variables.ReadVariable(name=name, version=version))
    if session.json:
        session.show(found, "")
    elif (value := joined(found.entries)) is None:
        raise NotFound(f"{name} has no enabled entry; see `ql3 var list`")
    else:
        following.write(value + "\n")


@var.command("rotate-key")
def rotate_key(session: Session) -> None:
    """Encrypt every Variable and channel under a new key, and erase the old one."""
    rotated = session.call(variables.rotate_key, WriteRequest())
    session.show(rotated, f"Everything is now encrypted under {rotated.key_id}.")
