"""`ql3 backup` and `ql3 restore`."""

import os
import sys

import click

from ql3.cli import display, sharing
from ql3.cli.deployment import report_upgraded_tasks
from ql3.cli.session import Command, Session, note
from ql3.deployment import settings
from ql3.deployment.folder import Deployment
from ql3.model import hints
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import Invalid
from ql3.model.units import format_size
from ql3.operations.deployment import bootstrap
from ql3.operations.deployment.upgrades import unreviewed_variables

_MAX_PASSPHRASE_LENGTH = 4096
_KEPT_BACKUPS = 7


def _passphrase(*, confirm: bool) -> str:
    """Read the passphrase from the environment, else a prompt, else standard input."""
    passphrase = os.environ.get("QL3_PASSPHRASE")
    if passphrase:
        return passphrase
    if sys.stdin.isatty():
        typed = click.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True)
        return str(typed)
    passphrase = sys.stdin.readline(_MAX_PASSPHRASE_LENGTH).rstrip("\r\n")
    if not passphrase:
        raise Invalid(
            "a backup needs a passphrase; set QL3_PASSPHRASE, or give it on standard input"
        )
    return passphrase


@click.command(cls=Command)
@click.argument("path", metavar="FILE|FOLDER", type=click.Path())
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    metavar="N",
    help="Write a dated archive into FOLDER, and keep the last N. With --cron, 7 by default.",
)
@click.option("--cron", metavar="EXPRESSION", help="Add a Task that does so on this schedule.")
@click.option(
    "--expect-success",
    metavar="DURATION",
    help="Report this long without a backup. By default, the schedule's longest pause and 2h.",
)
@click.option(
    "--as-run",
    "run_id",
    type=click.IntRange(min=1),
    metavar="NUMBER",
    help="For the scheduled job: fail unless this Run of ql3-backup is running in the deployment.",
)
def backup(
    session: Session,
    path: str,
    keep: int | None,
    cron: str | None,
    expect_success: str | None,
    run_id: int | None,
) -> None:
    """Write one archive of a live deployment, or schedule that.

    It holds the database, scripts, settings and keys, all encrypted with a passphrase: from
    QL3_PASSPHRASE, a prompt or standard input. Logs are left out. So is a file that vanishes or
    cannot be read, which is named.

    \b
    ql3 backup saved.ql3
    ql3 backup /mnt/backups --cron '0 3 * * *' --keep 14
    """
    if expect_success is not None and cron is None:
        raise click.UsageError("--expect-success goes with --cron.")
    if run_id is not None and (keep is None or cron is not None):
        raise click.UsageError("--as-run goes with --keep, and not with --cron.")
    if session.deployment.clustered:
        raise Invalid("back a cluster up with pg_dump, and keep a copy of its key file")
    session.deployment.require()
    path = os.path.abspath(path)
    is_series = cron is not None or keep is not None
    if os.path.isdir(path) and not is_series:
        raise Invalid("{path} is a folder; name a file in it, or add --keep N", path=path)
    folder = path if is_series else os.path.dirname(path)
    if not os.path.isdir(folder):
        raise Invalid("there is no folder {path}; create it first", path=folder)
    if cron is None:
        _back_up_now(session, path, keep, run_id)
    else:
        _schedule_backup(session, path, keep or _KEPT_BACKUPS, cron, expect_success)


def _back_up_now(session: Session, path: str, keep: int | None, run_id: int | None) -> None:
    from ql3.operations.deployment import backup_series, backups

    passphrase = _passphrase(confirm=True)
    written: backups.Written | backup_series.Added
    removed = []
    if keep is None:
        written = session.call(backups.backup, backups.Backup(path=path, passphrase=passphrase))
    else:
        request = backup_series.BackUpInto(
            folder=path, passphrase=passphrase, keep=keep, run_id=run_id
        )
        written = session.call(backup_series.add, request)
        path, removed = written.path, written.removed
    for warning in written.warnings:
        note(display.printable(warning))
    summary = f"Wrote {path} ({format_size(written.size)})."
    if written.warnings:
        summary += f" Files left out or in doubt: {len(written.warnings):,}."
    document = {"path": path, "bytes": written.size, "warnings": written.warnings}
    if keep is not None:
        document["removed"] = removed
    session.show(document, lambda: [summary, *(f"Removed {old}." for old in removed)])


def _schedule_backup(
    session: Session, folder: str, keep: int, cron: str, expect_success: str | None
) -> None:
    from ql3.cli.change_display import report
    from ql3.operations.deployment import backup_task

    if session.settings.project != DEFAULT_PROJECT:
        raise Invalid("a backup holds every Project, so its Task needs --project default")
    request = backup_task.ScheduleBackup(
        folder=folder,
        passphrase=_passphrase(confirm=True),
        keep=keep,
        cron=cron,
        timezone=session.zone_name,
        expect_success=expect_success,
        # A link stays one, since an upgrade may move what it points to.
        program=os.path.abspath(sys.argv[0]),
    )
    result = session.call(backup_task.schedule, request)
    if result.changes or result.status == "unchanged":
        report(session, result, backup_task.TASK_ID)
    else:
        session.show(result, "Stored the passphrase.")
        for warning in result.warnings:
            note(f"Warning: {warning}")
    note(
        hints.sentence(
            "Keep the passphrase on another machine too: nothing can be restored without it. "
            "`ql3 task run {task} --wait` makes a backup now.",
            task=backup_task.TASK_ID,
        )
    )


@click.command(cls=Command)
@click.argument("file", type=click.Path())
def restore(session: Session, file: str) -> None:
    """Unpack a backup into an empty folder. Due times since the backup are skipped, never repeated.

    \b
    ql3 restore saved.ql3 --root /srv/ql3
    """
    from ql3.operations.deployment import leftovers, restores

    deployment = session.deployment
    if deployment.clustered:
        raise Invalid(
            "a cluster is restored with pg_restore; to unpack this archive, unset database_url"
        )
    if not os.path.isfile(file):
        raise Invalid("there is no file {path}", path=file)
    restored = restores.restore(deployment, file, _passphrase(confirm=False))
    for warning in restored.backup_warnings:
        note(f"When the backup was made: {display.printable(warning)}")
    # The restored settings may put the scripts elsewhere.
    deployment = Deployment(settings.Settings.load({"root": deployment.root}, os.environ))
    report_upgraded_tasks(bootstrap.prepare(deployment).notes)
    sharing.report_unreviewed(unreviewed_variables(deployment))
    not_carried_over = [*restored.not_carried_over, *leftovers.find(deployment)]
    for sentence in not_carried_over:
        note(f"Not carried over: {display.printable(sentence)}")
    session.show(
        {
            "deploymentRoot": deployment.root,
            "warnings": [*restored.backup_warnings, *not_carried_over],
        },
        f"Restored into {deployment.root}. Stop the old daemon before you serve this one.",
    )
