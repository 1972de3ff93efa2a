"""`ql3 status`."""

import sys
from collections.abc import Iterator

import click

from ql3.cli import display
from ql3.cli.session import Command, Session
from ql3.model import hints
from ql3.operations.health import status
from ql3.operations.health.breaches import BREACH_CODES
from ql3.operations.health.status import ProjectFigures, Status, StatusOfAll
from ql3.operations.zoned_request import ZonedRequest
from ql3.store.nodes import Node


@click.command("status", cls=Command)
@click.option("--all-projects", is_flag=True, help="Look at every Project that you may read.")
def show_status(session: Session, all_projects: bool) -> None:
    """Say whether anything needs a person, and exit 1 if so."""
    request = ZonedRequest(timezone=session.zone_name)
    if all_projects:
        of_all = session.call(status.status_of_all, request)
        session.show(of_all, lambda: _all_projects(session, of_all))
        sys.exit(0 if of_all.healthy else 1)
    of_one = session.call(status.status, request)
    session.show(of_one, lambda: _one_project(session, of_one))
    sys.exit(0 if of_one.healthy else 1)


def _one_project(session: Session, report: Status) -> Iterator[str]:
    project_id = session.settings.project
    yield from display.facts(
        ("Daemon", _daemons(session, report.nodes)),
        ("Tasks", f"{report.tasks:,}, of which {report.enabled_tasks:,} enabled"),
        ("Triggers", f"{report.stale_triggers:,} stale, {report.damaged_triggers:,} damaged"),
        ("Runs", f"{report.running:,} running, {report.waiting:,} waiting"),
        ("Next due", session.time(report.next_at_ms)),
    )
    for remark in (*report.blackouts, *report.routing_gaps):
        yield from display.finding(remark, prefix="\n")

    says_more = report.troubled_projects or report.unchecked_projects
    if not report.healthy:
        yield _alarm("Needs attention:")
        yield from _problems(report)
    elif says_more:
        yield f"\nNothing needs attention in the Project {project_id}."
    else:
        yield "\nNothing needs attention."

    if report.troubled_projects:
        yield _alarm(f"Other Projects need attention: {', '.join(report.troubled_projects)}.")
    if report.unchecked_projects:
        yield f"\nOther Projects that were not looked at: {report.unchecked_projects:,}."
    if says_more:
        yield display.advice(hints.command("ql3 status --all-projects"))


def _all_projects(session: Session, report: StatusOfAll) -> Iterator[str]:
    yield from display.facts(("Daemon", _daemons(session, report.nodes)))
    yield ""
    headings = ("PROJECT", "TASKS", "ENABLED", "RUNNING", "WAITING", "NEXT DUE", "NEEDS ATTENTION")
    rows = (
        (
            f"{project.project_id} (archived)" if project.archived else project.project_id,
            f"{project.tasks:,}",
            f"{project.enabled_tasks:,}",
            f"{project.running:,}",
            f"{project.waiting:,}",
            session.time(project.next_at_ms),
            "yes" if project.problems else "",
        )
        for project in report.projects
    )
    yield from display.table(headings, rows)
    for project in report.projects:
        for remark in (*project.blackouts, *project.routing_gaps):
            yield from display.finding(remark, prefix=f"\n{project.project_id}: ")

    if report.healthy:
        yield "\nNothing needs attention."
    if report.problems:
        yield _alarm("The daemon or the machine needs attention:")
    for problem in report.problems:
        yield from display.finding(problem)
    for project in report.projects:
        if not project.problems:
            continue
        yield _alarm(f"The Project {project.project_id} needs attention:")
        for problem in project.problems:
            yield from display.finding(problem)
        if project.archived:
            yield "It is archived, so nothing can be dismissed until it is restored."
            yield display.advice(
                hints.command("ql3 project restore {project}", project=project.project_id)
            )
        elif _has_dismissable(project):
            command = hints.command("ql3 task dismiss ID", project=project.project_id)
            yield f"To take a failure or a missed time off this list: {command}"
    if report.limited_to_project:
        yield f"\nThis token reads only the Project {report.limited_to_project}."


def _problems(report: ProjectFigures) -> Iterator[str]:
    for problem in report.problems:
        yield from display.finding(problem)
    if _has_dismissable(report):
        command = hints.command("ql3 task dismiss ID")
        yield f"\nTo take a failure or a missed time off this list: {command}"


def _has_dismissable(report: ProjectFigures) -> bool:
    codes = {problem.code for problem in report.problems}
    return bool(report.failed_run_ids or codes & {"now_missed", *BREACH_CODES})


def _daemons(session: Session, nodes: list[Node]) -> str:
    daemons = ", ".join(f"{node.name} since {session.time(node.started_at_ms)}" for node in nodes)
    return f"serving: {daemons}" if daemons else "not running"


def _alarm(heading: str) -> str:
    return click.style(f"\n{heading}", fg="red", bold=True)
