"""`ql3 token`, `ql3 credential` and `ql3 pepper`."""

import os

import click

from ql3.cli import display
from ql3.cli.access import role_option
from ql3.cli.display import State
from ql3.cli.session import Command, Group, Session, note
from ql3.deployment import private
from ql3.deployment.folder import credential_document
from ql3.model import hints
from ql3.model.access.credentials import Assurance, Credential, CredentialKind
from ql3.model.access.roles import Role
from ql3.model.access.tokens import Token
from ql3.model.errors import Conflict, error_context
from ql3.model.fields import MAX_INTEGER
from ql3.model.units import parse_duration
from ql3.operations.access import credentials
from ql3.operations.operation import Request, WriteRequest

expires_option = click.option(
    "--expires", default="365d", metavar="90d|never", help="By default, 365d."
)


def _lifetime_ms(text: str) -> int | None:
    """Read the value of `--expires`. None is for ever."""
    with error_context("--expires"):
        return None if text.lower() == "never" else parse_duration(text)


def live_credentials(session: Session, kinds: list[CredentialKind]) -> list[Credential]:
    """Return the live credentials of these kinds that the caller may see."""
    request = credentials.ListCredentials(kinds=kinds)
    return list(session.client.every(credentials.list_credentials, request))


def _show_credentials(session: Session, kinds: list[CredentialKind]) -> None:
    """Print the live credentials of these kinds."""
    live = live_credentials(session, kinds)
    headings = ("ID", "KIND", "NAME", "USER", "ROLE", "MAY", "EXPIRES")
    rows = (_credential_row(session, credential) for credential in live)
    session.show(live, lambda: display.table(headings, rows, empty="None."))


def _credential_row(session: Session, credential: Credential) -> tuple[object, ...]:
    """Return the cells of a credential's line in a list."""
    if credential.task_id:
        power = f"starts {credential.task_id}"
    elif credential.assurance == Assurance.WEAK:
        power = ""
    else:
        power = "manages"
    never_expires = credential.expires_at_ms == MAX_INTEGER
    return (
        credential.credential_id,
        credential.kind,
        credential.name,
        credential.user_id,
        credential.role,
        power,
        "never" if never_expires else session.time(credential.expires_at_ms),
    )


def _write_credential_file(path: str, issued: credentials.Issued) -> None:
    private.write(path, credential_document(str(issued.token)))


@click.command(cls=Command)
@click.argument("name", metavar="NAME_OR_ID")
def revoke(session: Session, name: str) -> None:
    """Revoke one at once."""
    request = credentials.Named(name=name)
    result = session.call(credentials.revoke, request)
    session.show(result, f"Revoked {name}.")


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
@expires_option
def add_token(
    session: Session, name: str, role: Role, manage: bool, task_id: str | None, expires: str
) -> None:
    """Mint a token, and show it once."""
    request = credentials.AddToken(
        name=name, role=role, manage=manage, task_id=task_id, lifetime_ms=_lifetime_ms(expires)
    )
    issued = session.call(credentials.add_token, request)
    if issued.token is None:
        raise Conflict(
            "the token was made, but its answer was lost; "
            "run `ql3 token revoke {name}`, and add it again",
            name=name,
        )
    session.show(issued, issued.token)


@token.command("list")
def list_tokens(session: Session) -> None:
    """List the live tokens."""
    _show_credentials(session, ["token"])


@click.group(cls=Group, commands=[revoke])
def credential() -> None:
    """Console credentials: private files inside the deployment.

    Choose one with --credential-file.
    """


@credential.command("issue")
@click.argument("name", metavar="USER")
@expires_option
def issue_credential(session: Session, name: str, expires: str) -> None:
    """Write a credential file for a user, such as one for ql3-task and ql3-trigger."""
    request = credentials.IssueCredential(user_id=name, lifetime_ms=_lifetime_ms(expires))
    issued = session.call(credentials.issue_console, request)
    folder = session.deployment.path("credentials")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    path = f"{folder}/{issued.credential.user_id}-{issued.credential.credential_id}.json"
    _write_credential_file(path, issued)
    session.show({"credential": issued.credential, "credentialFilePath": path}, path)


@credential.command()
def renew(session: Session) -> None:
    """Replace the credential in use with a new one, under the active pepper."""
    old_id = Token.parse(session.deployment.console_token()).credential_id
    issued = session.call(credentials.issue_console, credentials.IssueCredential())
    _write_credential_file(session.deployment.credential_file, issued)
    session.call(credentials.revoke, credentials.Named(name=old_id))
    session.show(issued.credential, f"Renewed {session.deployment.credential_file}.")


@credential.command("list")
def list_credentials(session: Session) -> None:
    """List the live credentials of every kind."""
    _show_credentials(session, ["console", "token", "session", "link", "app"])


@click.group(cls=Group)
def pepper() -> None:
    """The secret keys that guard stored credentials."""


@pepper.command("list")
def list_peppers(session: Session) -> None:
    """List peppers, with the number of live credentials that need each."""
    peppers = session.call(credentials.list_peppers, Request())
    headings = ("PEPPER", "STATE", "CREATED", "CREDENTIALS")
    rows = (
        (view.key_id, State(view.state), session.time(view.created_at_ms), view.credentials)
        for view in peppers
    )
    session.show(peppers, lambda: display.table(headings, rows))


@pepper.command()
def rotate(session: Session) -> None:
    """Make a new pepper for new credentials. Existing ones keep working."""
    rotated = session.call(credentials.rotate_pepper, WriteRequest())
    session.show(rotated, f"{rotated.key_id} is now active.")
    note(
        hints.sentence(
            "To be rid of the old one: `ql3 credential renew`, replace your tokens, "
            "then `ql3 pepper destroy`."
        )
    )


@pepper.command()
@click.argument("name", metavar="PEPPER")
@click.option("--force", is_flag=True, help="Even if live credentials need it. They stop working.")
def destroy(session: Session, name: str, force: bool) -> None:
    """Erase a retired pepper."""
    request = credentials.DestroyPepper(name=name, force=force)
    result = session.call(credentials.destroy_pepper, request)
    session.show(result, f"Destroyed {name}.")
