"""Subscriptions, and the form that a pasted `ql repo` line fills."""

from msgspec.structs import asdict
from starlette.responses import Response

from ql3.model.errors import Forbidden, Ql3Error
from ql3.model.schedules.cron_syntax import expand_macro
from ql3.model.schedules.timing import Timing
from ql3.scripts.subscriptions import operations
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand, Secrets
from ql3.scripts.subscriptions.operations import SubscriptionView
from ql3.web import task_form
from ql3.web.backend import http_status
from ql3.web.pages.actions import done, offer_to_replace
from ql3.web.visit import Visit, route

FormValues = dict[str, object]

_SECRET_FIELDS = ("username", "password", "ssh_key")
_TIMING_FIELDS = ("cron", "every", "timezone")


@route("/scripts/subscriptions")
def subscription_list(visit: Visit) -> Response:
    """List the subscriptions."""
    return visit.page("subscriptions.html", subscriptions=visit.call(operations.list_subscriptions))


@route("/scripts/subscription")
def form(visit: Visit) -> Response:
    """Show the form for a new subscription, or for the one that the query names."""
    view = _existing(visit)
    return _form_page(visit, view, _stored_values(view))


def _refill(visit: Visit, error: Ql3Error) -> Response:
    """Show the form as it was sent, under its refusal."""
    view = _existing(visit)
    posted: FormValues = {name: visit.field(name) for name in _stored_values(view)}
    return _form_page(visit, view, posted, http_status(error), flash=visit.error_flash(error))


@route("/scripts/subscription", "POST", refill=_refill)
def submit(visit: Visit) -> Response:
    """Fill the form from a pasted line, or save it."""
    view = _existing(visit)
    stored = _stored_values(view)
    posted: FormValues = {name: visit.field(name) for name in stored}
    # Whichever button or key sent the form, a line that is new or corrected fills it first.
    has_new_line = _text(visit, "pasted") not in ("", _text(visit, "filled_from"))
    if visit.field("fill") or has_new_line:
        message = visit.say("Filled in. Check it, then subscribe below.")
        return _form_page(visit, view, posted | _filled_values(visit), flash=("good", message))
    if view:
        return _edit(visit, view, _posted_timing(visit, stored))
    return _add(visit, _posted_timing(visit, stored))


def _filled_values(visit: Visit) -> FormValues:
    """Return what the pasted line sets, and what only the line before it did. The rest stays."""
    pasted, earlier_line = _text(visit, "pasted"), _text(visit, "filled_from")
    blank = asdict(PullCommand(url=""))
    new = asdict(PullCommand.parse(pasted))
    earlier = asdict(PullCommand.parse(earlier_line)) if earlier_line else blank
    stated = [name for name in blank if new[name] != blank[name] or earlier[name] != blank[name]]
    return {name: new[name] for name in stated} | {"filled_from": pasted}


def _existing(visit: Visit) -> SubscriptionView | None:
    folder = visit.query.get("id")
    return visit.call(operations.show, folder=folder) if folder else None


def _stored_values(view: SubscriptionView | None) -> FormValues:
    """Return what the form starts with. Stored secrets are never shown."""
    stored = view.subscription if view else None
    subscription = stored or Subscription(line=PullCommand(url=""))
    task_values = task_form.values(view.task, view.timezone) if view else task_form.BLANK
    return {
        **asdict(subscription),
        **asdict(subscription.line),
        **{name: task_values[name] for name in _TIMING_FIELDS},
        **dict.fromkeys(_SECRET_FIELDS, ""),
        "pasted": "",
        "filled_from": "",
        "variables": " ".join(subscription.variables),
        "revision": view.task.revision if view else None,
    }


def _form_page(
    visit: Visit,
    view: SubscriptionView | None,
    values: FormValues,
    status: int = 200,
    **context: object,
) -> Response:
    if not visit.can("subscription.add"):
        raise Forbidden(
            "changing a Task needs the role operator, and a sign-in by link or with a second factor"
        )
    return visit.page("subscription.html", status, view=view, values=values, **context)


def _add(visit: Visit, timing: Timing) -> Response:
    """Subscribe, and go to the Run of the first pull."""
    result = visit.call(
        operations.add,
        subscription=_posted_subscription(visit),
        secrets=_posted_secrets(visit),
        timing=timing,
        pull=True,
    )
    return visit.redirect(visit.url(f"/runs/{result.run_id}"))


def _edit(visit: Visit, view: SubscriptionView, timing: Timing) -> Response:
    list_url = visit.url("/scripts/subscriptions")
    if earlier := visit.done_before(operations.edit):
        said = visit.say("Saved the subscription {folder}.", folder=view.folder)
        return done(visit, list_url, earlier, said=said)
    revision = _text(visit, "revision")
    if revision not in ("", str(view.task.revision)):
        return offer_to_replace(
            visit,
            visit.say(
                "Someone changed this subscription while you were editing. Yours is not saved yet."
            ),
            seen={"revision": str(view.task.revision)},
            theirs=visit.url("/scripts/subscription", id=view.folder),
        )
    result = visit.call(
        operations.edit,
        folder=view.folder,
        expected_revision=int(revision) if revision.isdecimal() else None,
        subscription=_posted_subscription(visit),
        secrets=_posted_secrets(visit),
        timing=timing,
    )
    return done(visit, list_url, result)


def _posted_subscription(visit: Visit) -> Subscription:
    line = PullCommand(
        url=_text(visit, "url"),
        single_file=bool(_text(visit, "single_file")),
        whitelist=_text(visit, "whitelist"),
        blacklist=_text(visit, "blacklist"),
        dependencies=_text(visit, "dependencies"),
        branch=_text(visit, "branch"),
        extensions=_text(visit, "extensions"),
        proxy=_text(visit, "proxy"),
        add=bool(_text(visit, "add")),
        remove=bool(_text(visit, "remove")),
    )
    return Subscription(
        line=line,
        name=_text(visit, "name"),
        before=_text(visit, "before"),
        after=_text(visit, "after"),
        variables=visit.words("variables"),
    )


def _posted_secrets(visit: Visit) -> Secrets:
    """Read the secrets. An empty field keeps the stored one, unless "forget" is ticked."""
    if_empty = "" if _text(visit, "forget") else None
    return Secrets(**{name: _text(visit, name) or if_empty for name in _SECRET_FIELDS})


def _posted_timing(visit: Visit, stored: FormValues) -> Timing:
    """Read the schedule. One that was not edited is left out, so that it stays as it is."""
    timing = Timing(timezone=_text(visit, "timezone") or visit.say.zone_name)
    cron = _text(visit, "cron")
    every = _text(visit, "every")
    if cron != stored["cron"] or every != stored["every"]:
        timing.cron = [expand_macro(line) for line in cron.split("\n") if line.strip()]
        timing.every = every.split()
    return timing


def _text(visit: Visit, name: str) -> str:
    return visit.field(name).strip()
