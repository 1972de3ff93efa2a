"""The one cron evaluator: it validates, previews and fires.

cronsim finds matching wall times; this module turns them into instants by Debian cron's rule.
A *fixed-time* job (neither minute nor hour starts with `*`) fires once just after a gap and only
in the first pass of a fold. Any other job skips a gap and fires in both passes.

Instants are compared as timestamps: within one zone, aware datetimes ignore `fold`.
"""

from bisect import bisect_left
from datetime import MAXYEAR, datetime, timedelta, tzinfo

from cronsim import CronSim, CronSimError

from ql3.model.schedules import cron_syntax
from ql3.model.units import SECOND

HORIZON_YEARS = 50


class Cron:
    def __init__(self, expression: str, zone: tzinfo) -> None:
        self.expression = cron_syntax.parse(expression)
        self._zone = zone
        self._fields = " ".join(self.expression.fields)
        self._fixed_time = not any(field.startswith("*") for field in self.expression.fields[1:3])
        # No firing lies strictly between these two, which answers a burst of equal Triggers at once.
        self._quiet = (0, 0)

    def after(self, ms: int) -> int | None:
        """The first firing strictly later than `ms`."""
        since, until = self._quiet
        if since <= ms < until:
            return until
        found = self._search(ms // SECOND, 1)
        self._quiet = (ms, found or 0)
        return found

    def before(self, ms: int) -> int | None:
        """The last firing strictly earlier than `ms`."""
        return self._search(-(-ms // SECOND), -1)

    def describe(self) -> str:
        from cronsim.explain import explain

        return explain(self._fields)

    def _search(self, start: int, direction: int) -> int | None:
        wall = datetime.fromtimestamp(start, self._zone).replace(tzinfo=None, fold=0)
        if wall.year + direction * HORIZON_YEARS >= MAXYEAR - 1:
            return None
        first, second = self._passes(wall)
        # The other pass of a fold shows wall times that lie behind us and instants that lie ahead.
        if first < second and start == (first if direction > 0 else second):
            wall -= direction * timedelta(seconds=second - first)
        try:
            matches = CronSim(self._fields, wall, reverse=direction < 0)
        except CronSimError:  # The grammar has passed, so this is a day that no listed month has.
            return None
        nearest: int | None = None
        for match in matches:
            if abs(match.year - wall.year) > HORIZON_YEARS:
                break
            distances = [(instant - start) * direction for instant in self._instants(match)]
            for distance in distances:
                if distance > 0 and (nearest is None or distance < nearest):
                    nearest = distance
            if distances and min(distances) > 0:
                break
        return None if nearest is None else (start + nearest * direction) * SECOND

    def _passes(self, wall: datetime) -> tuple[int, int]:
        aware = wall.replace(tzinfo=self._zone)
        return int(aware.timestamp()), int(aware.replace(fold=1).timestamp())

    def _instants(self, wall: datetime) -> tuple[int, ...]:
        first, second = self._passes(wall)
        if first == second:
            return (first,)
        if first < second:
            return (first,) if self._fixed_time else (first, second)
        if not self._fixed_time:
            return ()
        gap = range(second, first + 1)
        return (
            gap[bisect_left(gap, True, key=lambda at: self._offset(at) != self._offset(second))],
        )

    def _offset(self, instant: int) -> timedelta | None:
        return datetime.fromtimestamp(instant, self._zone).utcoffset()
