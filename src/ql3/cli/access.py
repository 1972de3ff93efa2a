"""`ql3 project`, `ql3 user` and `ql3 audit`."""

from itertools import islice

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Group, Session
from ql3.model import hints
from ql3.model.access import user_names
from ql3.model.access.roles import ROLES, Role
from ql3.model.fields import PAGE
from ql3.operations.access import people
from ql3.operations.access.endings import AccessResult
from ql3.operations.operation import PageRequest

_MAX_AUDIT_ENTRIES = 10**12

role_option = click.option("--role", type=click.Choice(ROLES), required=True)


@click.group(cls=Group)
def project() -> None:
    """Projects, each with its own Tasks, Variables and roles.

    Choose one with --project.
    """


@project.command("add")
@click.argument("name", metavar="ID")
@click.option("--name", "title", help="A name for people.")
def add_project(session: Session, name: str, title: str | None) -> None:
    """Create a Project, with you as its owner."""
    result = session.call(people.add_project, people.AddProject(name=name, title=title))
    session.show(result, f"Created {name}. Work in it with --project {name}, or QL3_PROJECT.")


@project.command("list")
def list_projects(session: Session) -> None:
    """List the Projects in which you have a role."""
    projects = list(session.client.every(people.list_projects, PageRequest()))
    headings = ("PROJECT", "NAME", "YOUR ROLE", "STATE")
    rows = (
        (view.project_id, view.name, view.role, "archived" if view.archived else "active")
        for view in projects
    )
    session.show(projects, lambda: display.table(headings, rows))


@project.command("archive")
@click.argument("name", metavar="ID")
def archive_project(session: Session, name: str) -> None:
    """Make a Project read-only. Disable its Tasks first."""
    session.flags["project"] = name
    request = people.ArchiveProject(archived=True)
    result = session.call(people.archive_project, request)
    session.show(result, f"Archived {name}.")


@project.command("restore")
@click.argument("name", metavar="ID")
def restore_project(session: Session, name: str) -> None:
    """Make an archived Project writable again."""
    session.flags["project"] = name
    request = people.ArchiveProject(archived=False)
    result = session.call(people.archive_project, request)
    session.show(result, f"Restored {name}.")


@click.group(cls=Group)
def user() -> None:
    """Users, and their roles in the Project."""


def _show_change(session: Session, result: AccessResult, summary: str) -> None:
    """Print a change of someone's access, with what it ended and what it left."""
    session.show(result, lambda: [summary, *map(display.printable, result.sentences())])


@user.command("add")
@click.argument("name", type=user_names.normalized)
@role_option
def add_user(session: Session, name: str, role: Role) -> None:
    """Give a user a role, or change it. The user is created if need be.

    NAME takes Chinese characters, A to Z, digits and . _ : @ - ·
    """
    request = people.SetRole(user_id=name, role=role)
    result = session.call(people.set_role, request)
    summary = f"{name} is now {role}."
    has_obstacle = result.is_disabled or result.needs_owners_link
    if result.status == "created" and not (result.in_other_projects or has_obstacle):
        summary += hints.sentence(" `ql3 login {user}` makes their sign-in link.", user=name)
    _show_change(session, result, summary)


@user.command("remove")
@click.argument("name")
def remove_user(session: Session, name: str) -> None:
    """Remove a user from the Project, and revoke their tokens and apps there.

    With their last role go their password, second factor, sign-ins, links and console credentials.
    Adding the name again brings nothing back.
    """
    request = people.SetRole(user_id=name, role=None)
    result = session.call(people.set_role, request)
    _show_change(session, result, f"{name} has no role here now.")


@user.command("disable")
@click.argument("name")
def disable_user(session: Session, name: str) -> None:
    """Shut a user out of every Project, and end their sign-ins and links.

    Their password, tokens and apps work again once they are enabled.
    """
    request = people.SwitchUser(user_id=name, enabled=False)
    result = session.call(people.switch_user, request)
    _show_change(session, result, f"Disabled {name}.")


@user.command("enable")
@click.argument("name")
def enable_user(session: Session, name: str) -> None:
    """Let a disabled user in again."""
    request = people.SwitchUser(user_id=name, enabled=True)
    result = session.call(people.switch_user, request)
    _show_change(session, result, f"Enabled {name}.")


@user.command("list")
def list_users(session: Session) -> None:
    """List the users with a role in the Project."""
    members = list(session.client.every(people.list_users, PageRequest()))
    rows = (
        (member.user_id, member.role, State("active" if member.enabled else "disabled"))
        for member in members
    )
    session.show(members, lambda: display.table(("USER", "ROLE", "STATE"), rows))


@click.group(cls=Group)
def audit() -> None:
    """The record of every change and every refusal."""


@audit.command("list")
@click.option("--refused", is_flag=True, help="Only refusals.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1, _MAX_AUDIT_ENTRIES),
    default=50,
    metavar="N",
    help="By default, 50.",
)
def list_audit(session: Session, refused: bool, limit: int) -> None:
    """List the Project's audit log, newest first."""
    request = people.ListAudit(refused_only=refused, limit=min(limit, PAGE))
    entries = list(islice(session.client.every(people.list_audit, request), limit))
    headings = ("TIME", "USER", "THROUGH", "OPERATION", "TARGET", "OUTCOME", "REASON")
    rows = (
        (
            session.time(entry.at_ms),
            entry.user_id,
            entry.credential_name,
            entry.operation,
            entry.target,
            State(entry.outcome),
            "" if entry.reason == "role_grant" else entry.reason,
        )
        for entry in entries
    )
    session.show(entries, lambda: display.table(headings, rows, empty="Nothing on record."))
