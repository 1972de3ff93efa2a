"""Subscriptions, and the form that a pasted `ql repo` line fills."""

from msgspec.structs import asdict
from starlette.responses import Response

from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.model.schedules.cron_syntax import expand_macro
from ql3.model.schedules.timing import Timing
from ql3.scripts.subscriptions import operations
from ql3.scripts.subscriptions.definition import Subscription
from ql3.scripts.subscriptions.line import PullCommand, Secrets
from ql3.scripts.subscriptions.operations import SubscriptionView
from ql3.web import task_form
from ql3.web.backend import http_status
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route

_TICKS = ("single_file", "add", "remove")
_TEXTS = ("url", "whitelist", "blacklist", "dependencies", "branch", "extensions", "proxy")
_LOGIN = ("username", "password", "ssh_key")
_TIMING = ("cron", "every", "timezone")


@route("/scripts/subscriptions")
def subscription_list(visit: Visit) -> Response:
    return visit.page("subscriptions.html", subscriptions=visit.call(operations.list_subscriptions))


def _view(visit: Visit) -> SubscriptionView | None:
    return visit.call(operations.show, folder=visit.query["id"]) if visit.query.get("id") else None


def _stored(visit: Visit, view: SubscriptionView | None) -> dict[str, object]:
    stated = (view and view.subscription) or Subscription(line=PullCommand(url=""))
    timing = task_form.values(view.task, "") if view else task_form.BLANK
    values = asdict(stated) | asdict(stated.line) | {name: timing[name] for name in _TIMING}
    return (
        values
        | dict.fromkeys(_LOGIN, "")
        | {"variables": " ".join(stated.variables), "revision": view and view.task.revision}
    )


def _form(
    visit: Visit,
    view: SubscriptionView | None,
    values: dict[str, object],
    status: int = 200,
    **context: object,
) -> Response:
    if not visit.can("subscription.add"):
        raise Forbidden(
            "changing a Task needs the role operator, and a sign-in by link or with a second factor"
        )
    return visit.page("subscription.html", status, view=view, values=values, **context)


@route("/scripts/subscription")
def form(visit: Visit) -> Response:
    return _form(visit, view := _view(visit), _stored(visit, view))


@route("/scripts/subscription", "POST")
def submit(visit: Visit) -> Response:
    view = _view(visit)
    stored = _stored(visit, view)
    values: dict[str, object] = {name: visit.field(name) for name in stored}
    try:
        # Pressing Enter in a form that holds only a pasted line must fill it too.
        if visit.field("fill") or (visit.field("pasted") and not visit.field("url")):
            filled = values | asdict(PullCommand.parse(visit.field("pasted")))
            return _form(
                visit,
                view,
                filled,
                flash=("good", visit.say("Filled in. Check it, then subscribe below.")),
            )
        return _save(visit, view, stored)
    except (Invalid, Conflict) as error:
        return _form(visit, view, values, http_status(error), flash=("bad", visit.say.error(error)))


def _save(visit: Visit, view: SubscriptionView | None, stored: dict[str, object]) -> Response:
    def text(name: str) -> str:
        return visit.field(name).strip()

    line = PullCommand(
        **{name: text(name) for name in _TEXTS} | {name: bool(text(name)) for name in _TICKS},  # type: ignore[arg-type]
    )
    variables = text("variables").replace(",", " ").split()
    subscription = Subscription(
        line=line,
        name=text("name"),
        before=text("before"),
        after=text("after"),
        variables=variables,
    )
    secrets = Secrets(**{name: text(name) or ("" if text("forget") else None) for name in _LOGIN})
    timing = Timing(timezone=text("timezone") or visit.say.zone_name)
    if any(text(name) != stored[name] for name in ("cron", "every")):
        timing.cron = [expand_macro(each) for each in text("cron").split("\n") if each.strip()]
        timing.every = text("every").split()
    stated = {"subscription": subscription, "secrets": secrets, "timing": timing}
    if not view:
        return visit.redirect(
            visit.url(f"/runs/{visit.call(operations.add, pull=True, **stated).run_id}")
        )
    seen = int(text("revision")) if text("revision").isdecimal() else None
    result = visit.call(operations.edit, folder=view.folder, expected_revision=seen, **stated)
    return done(visit, visit.url("/scripts/subscriptions"), result)
