"""Buttons. Each posts the fields of one operation, so most need no code of their own."""

from starlette.responses import Response

from ql3.model.errors import NotFound
from ql3.operations.access.endings import AccessResult
from ql3.operations.runs.runs import RunResult
from ql3.operations.tasks.changes import ChangeResult
from ql3.registry import OPERATIONS
from ql3.scripts.packages.operations import Installing
from ql3.web.pages import superseded_runs
from ql3.web.visit import LANGUAGE_COOKIE, PROJECT_COOKIE, THEME_COOKIE, Link, Offer, Visit, route
from ql3.words.catalogues import LANGUAGES

_PANEL_FIELDS = ("csrf", "back", "project", "mutationId", "operation")
"""The fields of a form that are for the panel, and not for the operation."""
_ROOM_FOR_WARNINGS = 300
_MAX_PROJECT_ID = 128
_THEMES = ("auto", "light", "dark")


@route("/do", "POST")
def do(visit: Visit) -> Response:
    """Call the write operation that the form names, and go to its Run if it started one."""
    operation = OPERATIONS.get(visit.field("operation"))
    if not operation or not operation.is_write:
        raise NotFound("there is no such action")
    fields = {name: visit.field(name) for name in visit.form if name not in _PANEL_FIELDS}
    result = visit.submit(operation, fields)
    if isinstance(result, RunResult):
        return to_run(visit, result)
    if isinstance(result, Installing):
        return visit.redirect(visit.url(f"/runs/{result.run_id}", back=visit.back()))
    return done(visit, visit.back(), result)


def to_run(visit: Visit, result: RunResult) -> Response:
    """Redirect to the Run that a write started or changed, with any warnings."""
    warnings = " · ".join(visit.say.error(warning) for warning in result.warnings)
    return visit.redirect(visit.url(f"/runs/{result.run.run_id}"), warnings, tone="warn")


def done(visit: Visit, url: str, result: object, *, said: str = "") -> Response:
    """Redirect to `url`, and say what the form's last write did, or `said`, with any warnings."""
    if getattr(result, "shareable", None):
        url = visit.url("/variables/share", back=url)
    warnings = _first_warnings(visit, getattr(result, "warnings", []))
    if isinstance(result, ChangeResult) and result.stale:
        warnings.insert(0, visit.say("Its Triggers are stale, and do not fire until repinned."))
    sentences = [said or visit.confirmation(), *warnings]
    sentences += superseded_runs.sentences(visit, [result])
    if isinstance(result, AccessResult) and result.status != "unchanged":
        sentences += map(visit.say.message, result.sentences())
    return visit.redirect(url, " ".join(sentences), tone="warn" if warnings else "good")


def _first_warnings(visit: Visit, warnings: list[str]) -> list[str]:
    """Return as many warnings as a page's message has room for, and count the others."""
    if not warnings:
        return []
    shown = [visit.say.error(warnings[0])]
    for warning in warnings[1:]:
        text = visit.say.error(warning)
        if sum(map(len, shown)) + len(text) > _ROOM_FOR_WARNINGS:
            shown.append(visit.say("Further warnings: {count}.", count=len(warnings) - len(shown)))
            break
        shown.append(text)
    return [" · ".join(shown)]


def offer_to_replace(visit: Visit, message: str, *, seen: dict[str, str], theirs: str) -> Response:
    """Refuse an edit of something that has changed meanwhile, and offer to save it all the same.

    `seen` holds the fields that say the newer version is known, and `theirs` is its address.
    """
    return visit.refuse(
        message,
        offer=Offer(visit.say("Replace theirs with mine"), seen),
        link=Link(visit.say("See theirs"), theirs),
    )


@route("/prefer", "POST", public=True)
def prefer(visit: Visit) -> Response:
    """Remember the chosen language, theme or Project in a cookie."""
    response = visit.redirect(visit.back())
    if visit.field("language") in LANGUAGES:
        visit.set_cookie(response, LANGUAGE_COOKIE, visit.field("language"))
    if visit.field("theme") in _THEMES:
        visit.set_cookie(response, THEME_COOKIE, visit.field("theme"))
    if visit.field("choose"):
        project_id = visit.field("choose").encode("ascii", errors="ignore").decode()
        visit.set_cookie(response, PROJECT_COOKIE, project_id[:_MAX_PROJECT_ID])
    return response
