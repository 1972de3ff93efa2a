"""A Task's calendar, and the form beside it that starts a Backfill."""

from urllib.parse import urlencode

from starlette.responses import Response

from ql3.model.errors import Conflict, Damaged, Invalid, Ql3Error, Unsupported
from ql3.operations.runs import backfills, calendars
from ql3.operations.tasks import catalog
from ql3.web.backend import http_status
from ql3.web.calendar_view import CalendarView, Stretch, short_count
from ql3.web.visit import Visit, route

_REFUSALS = (Conflict, Damaged, Invalid, Unsupported)
_SHOWN_TIMES = 6
_MONTH_LENGTH = len("2027-01")


@route("/task/calendar")
def calendar_page(visit: Visit) -> Response:
    """Show a month and one of its days, and what would run in the chosen stretch."""
    return _CalendarPage(visit).show()


@route("/task/calendar", "POST")
def backfill_form(visit: Visit) -> Response:
    """Start the Backfill that was previewed. A form that was changed since is previewed again."""
    page = _CalendarPage(visit)
    if visit.field("step") != "start":
        return page.show()
    try:
        page.require_preview()
        backfill = page.start().backfill
    except _REFUSALS as error:
        return page.show(error)
    if not backfill:
        return visit.redirect(visit.back(), visit.say("Nothing is left to run in that stretch."))
    return visit.redirect(visit.url(f"/backfills/{backfill.backfill_id}"))


class _CalendarPage:
    """A Task, the month that is shown, and the form's values."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._task = visit.call(catalog.show_task, task_id=visit.query.get("id", ""))
        visit.say.learn(self._task.task_id, self._task.name, self._task.purpose)
        self._day = visit.query.get("day", "")
        self._month = self._calendar(month=visit.query.get("month") or self._day[:_MONTH_LENGTH])
        self._defaults = self._task.parameters
        self._parameters = {f"parameter.{name}": name for name in self._defaults}
        self._values = self._form_values()

    def _calendar(self, **shown: str) -> calendars.Calendar:
        return self._visit.call(
            calendars.calendar,
            task_id=self._task.task_id,
            timezone=self._visit.say.zone_name,
            **shown,
        )

    def _form_values(self) -> dict[str, str]:
        """Return what was typed, or what the address holds, with defaults for the rest."""
        visit = self._visit
        values = {"from": "", "to": "", "all": "", "parallel": "1"}
        values |= {field: self._defaults[name] for field, name in self._parameters.items()}
        if visit.is_post:
            return values | {field: visit.field(field) for field in values if field in visit.form}
        return values | {field: visit.query[field] for field in values if field in visit.query}

    @property
    def _choice(self) -> str:
        """The values that decide which due times run."""
        return urlencode({field: self._values[field] for field in ("from", "to", "all")})

    def _range(self) -> dict[str, object]:
        """Return the fields that the preview and the start share.

        One end alone is a range too. A parameter that is left at its default follows the Task.
        """
        given = {name: self._values[field] for field, name in self._parameters.items()}
        return {
            "taskId": self._task.task_id,
            "from": self._values["from"],
            "to": self._values["to"] or self._values["from"],
            "timezone": self._month.timezone,
            "all": bool(self._values["all"]),
            "parameters": {
                name: value for name, value in given.items() if value != self._defaults[name]
            },
        }

    def require_preview(self) -> None:
        """Refuse to start a stretch other than the one that the page showed."""
        if self._visit.field("previewed") != self._choice:
            raise Conflict("you changed the stretch; look at what would run, then start it")

    def start(self) -> backfills.BackfillResult:
        """Start the Backfill."""
        request = self._range() | {
            "parallel": self._values["parallel"],
            "confirmed": bool(self._visit.field("confirmed")),
        }
        return self._visit.submit(backfills.start, request)

    def show(self, refusal: Ql3Error | None = None) -> Response:
        """Render the page, with the preview if a stretch is chosen."""
        visit = self._visit
        offers_backfill = visit.can("backfill.start") and self._month.has_due_times
        stretch = None
        preview = None
        if offers_backfill:
            stretch = Stretch(first=self._values["from"], last=self._values["to"])
        if offers_backfill and (visit.is_post or self._values["from"]):
            try:
                preview = visit.submit(backfills.preview, self._range())
            except _REFUSALS as error:
                refusal = error
        day = self._calendar(day=self._day) if self._day else None
        return visit.page(
            "calendar.html",
            http_status(refusal) if refusal and visit.is_post else 200,
            task=self._task,
            month=self._month,
            day=day,
            view=CalendarView(visit, self._month, day, stretch),
            short_count=short_count,
            offers_backfill=offers_backfill,
            address=visit.url("/task/calendar", **visit.query),
            values=self._values,
            parameters=self._parameters,
            preview=preview,
            previewed=self._choice,
            refusal=visit.say.error(refusal) if refusal else None,
            SHOWN_TIMES=_SHOWN_TIMES,
        )
