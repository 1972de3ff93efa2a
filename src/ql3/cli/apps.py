"""`ql3 app`."""

import click

from ql3.cli import display
from ql3.cli.credentials import live_credentials, revoke
from ql3.cli.session import Group, Session
from ql3.model.access.credentials import SCOPES, Scope
from ql3.model.errors import Conflict
from ql3.operations.access import apps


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
def add(session: Session, name: str, scopes: tuple[Scope, ...], variables: tuple[str, ...]) -> None:
    """Make an app, and show its secret once.

    \b
    ql3 app add cookie-bot --scope envs --var JD_COOKIE
    """
    request = apps.AddApp(name=name, scopes=list(scopes), variables=list(variables))
    added = session.call(apps.add, request)
    if added.client_secret is None:
        raise Conflict(
            "the app was made, but its answer was lost; "
            "run `ql3 app revoke {name}`, and add it again",
            name=name,
        )
    facts = [("Client id", added.client_id), ("Client secret", added.client_secret)]
    session.show(added, lambda: display.facts(*facts))


@app.command("list")
def list_apps(session: Session) -> None:
    """List the live apps."""
    live = live_credentials(session, ["app"])
    headings = ("CLIENT ID", "NAME", "USER", "SCOPES", "VARIABLES")
    rows = (
        (client.credential_id, client.name, client.user_id, client.scopes, client.variables)
        for client in live
    )
    session.show(live, lambda: display.table(headings, rows, empty="None."))
