"""Lays a Task's calendar out as links, two clicks on which choose a stretch of time."""

from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from ql3.model import zones
from ql3.model.errors import Invalid
from ql3.model.spans import Span, iso_time, parse_span
from ql3.model.units import moment
from ql3.operations.runs.calendars import YEARS, Calendar
from ql3.operations.runs.tallies import Cell
from ql3.web.visit import Visit

_EXACT_BELOW = 10_000
_THOUSAND = 1000


class Stretch(NamedTuple):
    """The ends of the chosen stretch, as text. After one click there is only the first."""

    first: str
    last: str


class Tile(NamedTuple):
    """A cell as the page shows it."""

    cell: Cell
    caption: str
    label: str
    anchor: str
    url: str | None
    chosen: bool
    present: bool = False


def short_count(count: int) -> str:
    """Return a count short enough for a cell, such as `86k`."""
    return str(count) if count < _EXACT_BELOW else f"{count // _THOUSAND}k"


class CalendarView:
    """One month and one of its days, with the address that each click leads to."""

    def __init__(
        self, visit: Visit, month: Calendar, day: Calendar | None, stretch: Stretch | None
    ) -> None:
        """Lay out the cells. `stretch` is None for a visitor who may not choose one."""
        self._visit = visit
        self._task_id = month.task_id
        self._zone = zones.rules(month.timezone)
        self._stretch = stretch
        self._first = self._span(stretch.first) if stretch else None
        self._last = self._span(stretch.last) if stretch else None
        self.month = date.fromisoformat(month.first_day)
        self.earlier = self._month_url(self.month - timedelta(days=1))
        self.later = self._month_url(self.month + timedelta(days=31))
        self.present = self._url(stretch, day=moment(visit.now_ms, self._zone).date().isoformat())
        self.gaps = visit.url(
            "/gaps",
            id=month.task_id,
            since=iso_time(month.cells[0].first_ms, self._zone),
            until=iso_time(min(month.cells[-1].last_ms, visit.now_ms), self._zone),
        )
        self.days = [self._day_tile(cell) for cell in month.cells]
        self.times = self._time_tiles(day) if day else []

    def _span(self, text: str) -> Span | None:
        """Return what an end of the stretch covers. The preview reports one that is no time."""
        with suppress(Invalid):
            return parse_span(text, self._visit.now_ms, self._zone)
        return None

    def _url(self, stretch: Stretch | None, **shown: str) -> str:
        ends = {"from": stretch.first, "to": stretch.last} if stretch else {}
        return self._visit.url("/task/calendar", id=self._task_id, **shown, **ends)

    def _month_url(self, day: date) -> str | None:
        return self._url(self._stretch, month=f"{day:%Y-%m}") if day.year in YEARS else None

    def _is_chosen(self, cell: Cell) -> bool:
        if not self._first:
            return False
        last = self._last or self._first
        return self._first.first_ms <= cell.last_ms and cell.first_ms <= last.last_ms

    def _may_choose(self, cell: Cell) -> bool:
        return self._stretch is not None and cell.first_ms <= self._visit.now_ms

    def _after_click(self, cell: Cell, *, first: str, last: str) -> Stretch:
        """Return the stretch after a click on a cell whose ends are written `first` and `last`.

        The first click begins a stretch, and the second ends it, in either direction. A click
        inside the day that was just chosen narrows the beginning.
        """
        begun = self._first
        if not self._stretch or not begun or self._last:
            return Stretch(first=first, last="")
        if begun.is_day and begun.first_ms <= cell.first_ms <= begun.last_ms:
            return Stretch(first=first, last="")
        if cell.first_ms < begun.first_ms:
            return Stretch(first=first, last=self._stretch.first)
        return Stretch(first=self._stretch.first, last=last)

    def _day_tile(self, cell: Cell) -> Tile:
        day = moment(cell.first_ms, self._zone).date()
        text = day.isoformat()
        stretch = self._stretch
        if self._may_choose(cell):
            stretch = self._after_click(cell, first=text, last=text)
        anchor = f"day-{day.day}"
        return Tile(
            cell=cell,
            caption=str(day.day),
            label=text,
            anchor=anchor,
            url=f"{self._url(stretch, day=text)}#{anchor}",
            chosen=self._is_chosen(cell),
            present=cell.first_ms <= self._visit.now_ms <= cell.last_ms,
        )

    def _time_tiles(self, day: Calendar) -> list[Tile]:
        """Return a day's times or hours. Each names its zone if the clocks change that day."""
        moments = [moment(cell.first_ms, self._zone) for cell in day.cells]
        layout = "%H:%M:%S" if any(when.second for when in moments) else "%H:%M"
        if len({when.utcoffset() for when in moments}) > 1:
            layout += " %Z"
        return [
            self._time_tile(cell, caption=when.strftime(layout), day=day.first_day)
            for cell, when in zip(day.cells, moments, strict=True)
        ]

    def _time_tile(self, cell: Cell, *, caption: str, day: str) -> Tile:
        anchor = f"at-{cell.first_ms}"
        url = None
        if self._may_choose(cell):
            first = iso_time(cell.first_ms, self._zone)
            last = iso_time(min(cell.last_ms, self._visit.now_ms), self._zone)
            url = f"{self._url(self._after_click(cell, first=first, last=last), day=day)}#{anchor}"
        return Tile(
            cell=cell,
            caption=caption,
            label=caption,
            anchor=anchor,
            url=url,
            chosen=self._is_chosen(cell),
        )
