"""The commands about who may do what."""

import os
from itertools import islice

import click

from ql3.cli import display
from ql3.cli.display import State
from ql3.cli.session import Command, Group, Session, note
from ql3.deployment import private
from ql3.deployment.folder import credential_document
from ql3.model.access.credentials import Assurance, CredentialKind
from ql3.model.access.roles import ROLES, Role
from ql3.model.access.tokens import Token
from ql3.model.errors import Conflict, error_context
from ql3.model.fields import MAX_INTEGER, PAGE
from ql3.model.units import parse_duration
from ql3.operations.access import credentials, people
from ql3.operations.operation import PageRequest, Request, WriteRequest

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
    found = list(session.client.every(people.list_projects, PageRequest()))
    rows = (
        (each.project_id, each.name, each.role, "archived" if each.archived else "active")
        for each in found
    )
    session.show(found, lambda: display.table(("PROJECT", "NAME", "YOUR ROLE", "STATE"), rows))


@project.command("archive")
@click.argument("name", metavar="ID")
def archive_project(session: Session, name: str) -> None:
    """Make a Project read-only. Disable its Tasks first."""
    session.flags["project"] = name
    session.show(
        session.call(people.archive_project, people.ArchiveProject(archived=True)),
        f"Archived {name}.",
    )


@project.command("restore")
@click.argument("name", metavar="ID")
def restore_project(session: Session, name: str) -> None:
    """Make an archived Project writable again."""
    session.flags["project"] = name
    session.show(
        session.call(people.archive_project, people.ArchiveProject(archived=False)),
        f"Restored {name}.",
    )


@click.group(cls=Group)
def user() -> None:
    """Users, and their roles in the Project."""


@user.command("add")
@click.argument("name")
@role_option
def add_user(session: Session, name: str, role: Role) -> None:
    """Give a user a role, or change it. The user is created if need be."""
    session.show(
        session.call(people.set_role, people.SetRole(user_id=name, role=role)),
        f"{name} is now {role}.",
    )


@user.command("remove")
@click.argument("name")
def remove_user(session: Session, name: str) -> None:
    """Revoke a user's role in the Project."""
    session.show(
        session.call(people.set_role, people.SetRole(user_id=name, role=None)),
        f"{name} has no role here now.",
    )


@user.command("disable")
@click.argument("name")
def disable_user(session: Session, name: str) -> None:
    """Shut a user out of every Project, with all of their credentials and tokens."""
    session.show(
        session.call(people.switch_user, people.SwitchUser(user_id=name, enabled=False)),
        f"Disabled {name}.",
    )


@user.command("enable")
@click.argument("name")
def enable_user(session: Session, name: str) -> None:
    """Let a disabled user in again."""
    session.show(
        session.call(people.switch_user, people.SwitchUser(user_id=name, enabled=True)),
        f"Enabled {name}.",
    )


@user.command("list")
def list_users(session: Session) -> None:
    """List the users with a role in the Project."""
    found = list(session.client.every(people.list_users, PageRequest()))
    rows = (
        (each.user_id, each.role, State("active" if each.enabled else "disabled")) for each in found
    )
    session.show(found, lambda: display.table(("USER", "ROLE", "STATE"), rows))


def _lifetime(text: str) -> int | None:
    with error_context("--expires"):
        return None if text.lower() == "never" else parse_duration(text)


def _list_credentials(session: Session, kinds: list[CredentialKind]) -> None:
    found = list(
        session.client.every(credentials.list_credentials, credentials.ListCredentials(kinds=kinds))
    )
    rows = (
        (
            *(each.credential_id, each.kind, each.name, each.user_id, each.role),
            f"starts {each.task_id}"
            if each.task_id
            else "manages" * (each.assurance != Assurance.WEAK),
            "never" if each.expires_at_ms == MAX_INTEGER else session.time(each.expires_at_ms),
        )
        for each in found
    )
    session.show(
        found,
        lambda: display.table(
            ("ID", "KIND", "NAME", "USER", "ROLE", "MAY", "EXPIRES"), rows, "None."
        ),
    )


@click.command(cls=Command)
@click.argument("name", metavar="NAME_OR_ID")
def revoke(session: Session, name: str) -> None:
    """Revoke one at once."""
    session.show(session.call(credentials.revoke, credentials.Named(name=name)), f"Revoked {name}.")


@click.group(cls=Group, commands=[revoke])
def token() -> None:
    """Tokens for programs. A token acts for you, and never has more rights than you have."""


@token.command("add")
@click.argument("name")
@role_option
@click.option(
    "--manage",
    is_flag=True,
    help="Let it change Tasks, Triggers and whatever else decides what runs.",
)
@click.option(
    "--task", "task_id", metavar="ID", help="Limit it to starting this Task, as a webhook."
)
@click.option("--expires", default="365d", metavar="90d|never", help="By default, 365d.")
def add_token(
    session: Session, name: str, role: Role, manage: bool, task_id: str | None, expires: str
) -> None:
    """Mint a token, and show it once."""
    request = credentials.AddToken(
        name=name, role=role, manage=manage, task_id=task_id, lifetime_ms=_lifetime(expires)
    )
    issued = session.call(credentials.add_token, request)
    if issued.token is None:
        raise Conflict(
            f"the token was made, but its answer was lost; run `ql3 token revoke {name}`, and add it again"
        )
    session.show(issued, issued.token)


@token.command("list")
def list_tokens(session: Session) -> None:
    """List the live tokens."""
    _list_credentials(session, ["token"])


@click.group(cls=Group, commands=[revoke])
def credential() -> None:
    """Console credentials: private files inside the deployment. Choose one with --credential-file."""


@credential.command("issue")
@click.argument("name", metavar="USER")
@click.option("--expires", default="365d", metavar="90d|never", help="By default, 365d.")
def issue_credential(session: Session, name: str, expires: str) -> None:
    """Write a credential file for a user, such as one for ql3-task and ql3-trigger."""
    request = credentials.IssueCredential(user_id=name, lifetime_ms=_lifetime(expires))
    issued = session.call(credentials.issue_console, request)
    os.makedirs(folder := session.deployment.path("credentials"), 0o700, exist_ok=True)
    path = f"{folder}/{name}-{issued.credential.credential_id}.json"
    private.write(path, credential_document(Token.parse(str(issued.token))))
    session.show({"credential": issued.credential, "credentialFilePath": path}, path)


@credential.command()
def renew(session: Session) -> None:
    """Replace the credential in use with a new one, under the active pepper."""
    old = Token.parse(session.deployment.console_token()).credential_id
    issued = session.call(credentials.issue_console, credentials.IssueCredential())
    private.write(
        session.deployment.credential_file, credential_document(Token.parse(str(issued.token)))
    )
    session.call(credentials.revoke, credentials.Named(name=old))
    session.show(issued.credential, f"Renewed {session.deployment.credential_file}.")


@credential.command("list")
def list_credentials(session: Session) -> None:
    """List the live credentials of every kind."""
    _list_credentials(session, ["console", "token", "session", "link", "app"])


@click.group(cls=Group)
def pepper() -> None:
    """The secret keys that guard stored credentials."""


@pepper.command("list")
def list_peppers(session: Session) -> None:
    """List peppers, with the number of live credentials that need each."""
    found = session.call(credentials.list_peppers, Request())
    rows = (
        (each.key_id, State(each.state), session.time(each.created_at_ms), each.credentials)
        for each in found
    )
    session.show(found, lambda: display.table(("PEPPER", "STATE", "CREATED", "CREDENTIALS"), rows))


@pepper.command()
def rotate(session: Session) -> None:
    """Make a new pepper for new credentials. Existing ones keep working."""
    rotated = session.call(credentials.rotate_pepper, WriteRequest())
    session.show(rotated, f"{rotated.key_id} is now active.")
    note(
        "To be rid of the old one: `ql3 credential renew`, replace your tokens, then `ql3 pepper destroy`."
    )


@pepper.command()
@click.argument("name", metavar="PEPPER")
@click.option("--force", is_flag=True, help="Even if live credentials need it. They stop working.")
def destroy(session: Session, name: str, force: bool) -> None:
    """Erase a retired pepper."""
    result = session.call(
        credentials.destroy_pepper, credentials.DestroyPepper(name=name, force=force)
    )
    session.show(result, f"Destroyed {name}.")


@click.group(cls=Group)
def audit() -> None:
    """The record of every change and every refusal."""


@audit.command("list")
@click.option("--refused", is_flag=True, help="Only refusals.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**12), default=50, metavar="N", help="By default, 50."
)
def list_audit(session: Session, refused: bool, limit: int) -> None:
    """List the Project's audit log, newest first."""
    request = people.ListAudit(refused_only=refused, limit=min(limit, PAGE))
    found = list(islice(session.client.every(people.list_audit, request), limit))
    rows = (
        (session.time(each.at_ms), each.user_id, each.credential_name, each.operation, each.target, State(each.outcome),
         each.reason * (each.reason != "role_grant"))
        for each in found
    )  # fmt: skip
    headings = "TIME", "USER", "THROUGH", "OPERATION", "TARGET", "OUTCOME", "REASON"
    session.show(found, lambda: display.table(headings, rows, "Nothing on record."))
