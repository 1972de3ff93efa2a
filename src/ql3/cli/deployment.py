"""The commands about a deployment as a whole."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing

import click

from ql3.cli import display
from ql3.cli.session import Command, ServerCommand, Session, note
from ql3.deployment import settings
from ql3.model.errors import Invalid
from ql3.model.units import format_size
from ql3.operations.deployment import bootstrap
from ql3.operations.health import status
from ql3.operations.operation import Request
from ql3.operations.runs.explanations import ZonedRequest
from ql3.store.connect import connect


@click.command(cls=ServerCommand)
@click.option(
    "--recover", is_flag=True, help="Write a new console credential for the oldest owner."
)
def init(session: Session, recover: bool) -> None:
    """Create a deployment, with its keys and its owner.

    The settings that you give go into its ql3.toml.
    On an existing one it only migrates the database. With --json it prints the `options` of a command file.
    """
    deployment = session.deployment
    if deployment.clustered:
        raise Invalid("a cluster is created with `ql3 cluster init`")
    given = {
        name: value
        for name, value in session.flags.items()
        if name not in ("root", "project", "credential_file")
    }
    had_settings = os.path.exists(settings_file := deployment.path(settings.FILE))
    said = "Created a" if bootstrap.prepare(deployment, given) else "There is already a"
    if given and had_settings:
        note(f"{settings_file} exists and was left as it is; put {', '.join(given)} there.")
    if recover:
        if "credential_file" in session.flags:
            raise Invalid(
                "--recover writes an owner's credential; for another user, see `ql3 credential issue`"
            )
        with closing(connect(deployment)) as db, db.transaction():
            bootstrap.issue_console_credential(db, deployment)
        said = "Wrote a new console credential for the"
    options = {
        "deploymentRoot": deployment.root,
        "databasePath": deployment.database,
        "profile": session.settings.profile,
        "ownerPepperKeyringDirectory": deployment.keyrings["pepper"],
        "credentialFilePath": deployment.credential_file,
    }
    session.show(options, f"{said} deployment in {deployment.root}. `ql3 serve` runs it.")


@click.command("status", cls=Command)
def show_status(session: Session) -> None:
    """Say whether anything needs a person, and exit 1 if so."""
    found = session.call(status.status, ZonedRequest(timezone=session.zone_name))

    def lines() -> Iterator[str]:
        daemons = ", ".join(
            f"{node.name} since {session.time(node.started_at_ms)}" for node in found.nodes
        )
        yield from display.facts(
            ("Daemon", f"serving: {daemons}" if daemons else "not running"),
            ("Tasks", f"{found.tasks:,}, of which {found.enabled_tasks:,} enabled"),
            ("Triggers", f"{found.stale_triggers:,} stale, {found.damaged_triggers:,} damaged"),
            ("Runs", f"{found.running:,} running, {found.waiting:,} waiting"),
            ("Next due", session.time(found.next_at_ms)),
        )
        yield (
            "\nNothing needs attention."
            if found.healthy
            else click.style("\nNeeds attention:", fg="red", bold=True)
        )
        for problem in found.problems:
            yield from display.finding(problem)

    session.show(found, lines)
    sys.exit(0 if found.healthy else 1)


@click.command(cls=Command)
def verify(session: Session) -> None:
    """Check every digest, pin, revision chain and audit row."""
    verdict = session.call(status.verify, Request())
    summary = f"Checked {verdict.checked:,} revisions: {len(verdict.problems) or 'no'} problems."
    session.show(verdict, lambda: (*map(display.printable, verdict.problems), summary))
    sys.exit(1 if verdict.problems else 0)


def _passphrase(*, confirm: bool) -> str:
    if given := os.environ.get("QL3_PASSPHRASE"):
        return given
    if sys.stdin.isatty():
        return str(
            click.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True)
        )
    if line := sys.stdin.readline(4096).rstrip("\r\n"):
        return line
    raise Invalid(
        "a backup's keys need a passphrase; set QL3_PASSPHRASE, or give it on standard input"
    )


@click.command(cls=Command)
@click.argument("file", type=click.Path())
def backup(session: Session, file: str) -> None:
    """Write one archive of a live deployment.

    It holds the database, scripts, settings and keys.
    The keys are sealed under a passphrase: from QL3_PASSPHRASE, a prompt or standard input. Logs are left out.
    """
    from ql3.operations.deployment import backups

    if session.deployment.clustered:
        raise Invalid("back a cluster up with pg_dump, and keep a copy of its key file")
    session.deployment.require()
    path = os.path.abspath(file)
    if not os.path.isdir(os.path.dirname(path)):
        raise Invalid(f"there is no folder {os.path.dirname(path)}; create it first")
    size = session.call(
        backups.backup, backups.Backup(path=path, passphrase=_passphrase(confirm=True))
    )
    session.show({"path": path, "bytes": size}, f"Wrote {path} ({format_size(size)}).")


@click.command(cls=Command)
@click.argument("file", type=click.Path())
def restore(session: Session, file: str) -> None:
    """Unpack a backup into an empty folder. Due times since the backup are skipped, never repeated.

    \b
    ql3 restore ql3-backup.tar.gz --root /srv/ql3
    """
    from ql3.operations.deployment import backups

    if session.deployment.clustered:
        raise Invalid(
            "a cluster is restored with pg_restore; to unpack this archive, unset database_url"
        )
    if not os.path.isfile(file):
        raise Invalid(f"there is no file {file}")
    backups.restore(session.deployment, file, _passphrase(confirm=False))
    bootstrap.prepare(session.deployment)
    root = session.settings.root
    session.show(
        {"deploymentRoot": root},
        f"Restored into {root}. Stop the old daemon before you serve this one.",
    )
