"""`ql3 apply`."""

import gc
import sys
from typing import get_args

import click
from msgspec import UNSET

from ql3.cli import display, drift_display, validation
from ql3.cli.change_display import report
from ql3.cli.session import Command, Session, note
from ql3.importers import manifest
from ql3.model.tasks.needs import ApplierRole
from ql3.operations.tasks import manifests
from ql3.operations.tasks.changes import ChangeResult
from ql3.operations.tasks.plan_results import PlanReview

_MAX_LISTED_CHANGES = 200


@click.command(cls=Command)
@validation.paths_argument
@click.option("--dry-run", is_flag=True, help="Print what would change, and write nothing.")
@click.option("--check", is_flag=True, help="Like --dry-run, but exit 1 on any difference.")
@click.option(
    "--prune",
    is_flag=True,
    help="Archive these files' Tasks, and remove what else they stated, once gone from them.",
)
@click.option("--all", "whole", is_flag=True, help="Show every change, with none grouped or cut.")
@click.option(
    "--as",
    "role",
    type=click.Choice(get_args(ApplierRole)),
    help="The role that applies it, which decides the default sandbox. By default, yours.",
)
def apply(
    session: Session,
    paths: tuple[str, ...],
    dry_run: bool,
    check: bool,
    prune: bool,
    whole: bool,
    role: ApplierRole | None,
) -> None:
    """Make Tasks match YAML or JSON files, or folders of them, in one transaction.

    A later file overrides an earlier one key by key, and null takes a key or a Task away.
    The keys of a Task are the options of `ql3 task add`.

    \b
    name: home
    timezone: Europe/Berlin
    locks:
      disk: 2
    blackouts:
      patching: {cron: 0 2 * * SUN, lasting: 3h}
    tasks:
      backup:
        command: restic backup /srv
        cron: 0 3 * * *
        timeout: 2h
        locks: [disk]
        variables: [RESTIC_*]
    """
    # Nothing here makes cycles, and scanning a large Plan again and again would double the time.
    gc.disable()
    with validation.listing_errors(session):
        reading = manifest.Reading(paths, session.now_ms)
        validation.print_warnings(reading.remarks())
        declared = reading.manifest()
    if session.settings.server:
        _warn_of_local_folders(
            declared, {file.folder for file in reading.files if file.path != "-"}
        )
    preview = dry_run or check
    result: ChangeResult
    with (
        validation.listing_errors(session),
        session.progress(len(declared.tasks), "Applying"),
        reading.locating_refusal(),
    ):
        if preview:
            result = session.call(
                manifests.preview,
                manifests.Preview(manifest=declared, prune=prune, role=role or UNSET),
            )
        else:
            result = session.call(
                manifests.apply, manifests.Apply(manifest=declared, prune=prune, role=role or UNSET)
            )
    if isinstance(result, PlanReview):
        from ql3.cli import plan_display  # A real apply need not wait for it.

        plan_display.report(session, result, whole=whole)
    else:
        report(session, result, listed=None if whole else _MAX_LISTED_CHANGES)
    drift_display.report_drift(session, result.drift)
    if preview:
        _end_preview(session, result, role, check=check)


def _end_preview(
    session: Session, result: ChangeResult, role: ApplierRole | None, *, check: bool
) -> None:
    """Say who may apply a plan. Exit 1 if the named role may not, or if a check fails."""
    needs = result.needs
    if needs and (role or needs.planned_for != "owner"):
        drift_display.report_needs(session, needs)
    if needs and not role:
        drift_display.warn_of_role(needs)
    if result.changes:
        note("Nothing was written.")
    is_refused = role and needs and not needs.are_met
    if is_refused or (check and not result.is_as_stated):
        sys.exit(1)


def _warn_of_local_folders(declared: manifests.Manifest, manifest_folders: set[str]) -> None:
    """Warn, once, of a Task that starts in a folder which the server may lack.

    A relative `cwd` has become a path on this machine, such as a CI's checkout.
    """
    prefixes = tuple(f"{folder}/" for folder in manifest_folders)
    for task_id, options in declared.tasks.items():
        if options.cwd and f"{options.cwd}/".startswith(prefixes):
            warning = (
                f"{task_id} starts in {options.cwd}, beside this file. "
                "If the server lacks it, give `cwd` in full."
            )
            note(f"Warning: {display.printable(warning)}")
            return
