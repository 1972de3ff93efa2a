"""`ql3 app`."""

import click

from ql3.cli import display
from ql3.cli.access import revoke
from ql3.cli.session import Group, Session
from ql3.model.access.credentials import SCOPES, Scope
from ql3.model.errors import Conflict
from ql3.operations.access import apps, credentials


@click.group(cls=Group, commands=[revoke])
def app() -> None:
    """Client ids and secrets for programs that speak QingLong 2.x's Open API."""


@app.command()
@click.argument("name")
@click.option("--scope", "scopes", type=click.Choice(SCOPES), multiple=True, required=True)
@click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME",
    help="Limit it to this Variable, or to X_*.",
)
def add(session: Session, name: str, scopes: tuple[Scope], variables: tuple[str]) -> None:
    """Make an app, and show its secret once.

    \b
    ql3 app add cookie-bot --scope envs --var JD_COOKIE
    """
    added = session.call(
        apps.add, apps.AddApp(name=name, scopes=list(scopes), variables=list(variables))
    )
    if added.client_secret is None:
        raise Conflict(
            f"the app was made, but its answer was lost; run `ql3 app revoke {name}`, and add it again"
        )
    session.show(
        added,
        lambda: display.facts(
            ("Client id", added.client_id), ("Client secret", added.client_secret)
        ),
    )


@app.command("list")
def list_apps(session: Session) -> None:
    """List the live apps."""
    found = list(
        session.client.every(
            credentials.list_credentials, credentials.ListCredentials(kinds=["app"])
        )
    )
    rows = (
        (each.credential_id, each.name, each.user_id, each.scopes, each.variables) for each in found
    )
    session.show(
        found,
        lambda: display.table(("CLIENT ID", "NAME", "USER", "SCOPES", "VARIABLES"), rows, "None."),
    )
