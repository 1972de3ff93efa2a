"""One version of a Blackout, and the times and Tasks that it covers."""

from bisect import bisect_right
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.model.schedules.kinds import cron


class Window(NamedTuple):
    """A length of time that includes its start, and not its end."""

    from_ms: int
    until_ms: int


class Terms(Record, kw_only=True):
    """What a Blackout states: when, for which Tasks, and why."""

    windows: list[Window] = []
    """In order and apart, unless it recurs. One that begins at 0 begins when it is made."""
    cron: str | None = None
    lasting_ms: int = 0
    """How long each window of `cron` lasts."""
    timezone: str = "UTC"
    task_ids: list[str] = []
    labels: dict[str, str] = {}
    reason: str = ""

    @property
    def is_stop(self) -> bool:
        """Whether it has one window, which began when it was made."""
        return len(self.windows) == 1 and self.windows[0].from_ms == 0

    def selects(self, task_id: str, labels: Mapping[str, str]) -> bool:
        """Tell whether a Task is named, or has all the labels. With neither, every Task is."""
        if task_id in self.task_ids:
            return True
        if self.labels:
            return self.labels.items() <= labels.items()
        return not self.task_ids

    def window_from(self, ms: int) -> Window | None:
        """Return the window that holds a time, or else the next. Of several, it ends last."""
        if self.cron is None:
            index = bisect_right(self.windows, ms, key=attrgetter("until_ms"))
            return self.windows[index] if index < len(self.windows) else None
        calendar = cron.calendar(self.cron, self.timezone)
        from_ms = calendar.before(ms + 1)
        if from_ms is None or from_ms + self.lasting_ms <= ms:
            from_ms = calendar.after(ms)
        return None if from_ms is None else Window(from_ms, from_ms + self.lasting_ms)


class Blackout(Record, kw_only=True):
    """One version of a Blackout. Only its end is ever written after it was made."""

    project_id: str
    name: str
    version: int
    terms: Terms
    author: str
    source: str | None
    """The name of the manifest that declares it."""
    made_at_ms: int
    over_at_ms: int
    """When its last window closes, or when it was ended or replaced before that."""
    ended_by: str | None = None

    def window_from(self, ms: int) -> Window | None:
        """Return the window that holds a time, or else the next, cut to this version's life."""
        ms = max(ms, self.made_at_ms)
        window = self.terms.window_from(ms) if ms < self.over_at_ms else None
        if window is None or window.from_ms >= self.over_at_ms:
            return None
        return Window(max(window.from_ms, self.made_at_ms), min(window.until_ms, self.over_at_ms))

    def finding(self, code: str, due_at_ms: int | None = None, /, **values: str | int) -> Finding:
        """Say something that names this Blackout, its author and its reason."""
        note = f"{self.author}: {self.terms.reason}" if self.terms.reason else self.author
        return Finding.of(code, due_at_ms, blackout=self.name, note=note, **values)

    def covers(self, ms: int) -> bool:
        """Tell whether a time lies in one of its windows."""
        window = self.window_from(ms)
        return window is not None and window.from_ms <= ms

    def active_until_ms(self, now_ms: int) -> int | None:
        """Return the end of the window that is open now, if there is one.

        It does not ask when the Blackout was made or ended, so a clock that is set back neither
        lifts an emergency stop nor brings one back.
        """
        window = None if self.ended_by else self.terms.window_from(now_ms)
        return window.until_ms if window and window.from_ms <= now_ms else None
