"""The one cron evaluator: it validates, previews and fires.

`wall_times` finds the matches; this module turns them into instants by Debian cron's rule.
A *fixed-time* job (neither minute nor hour starts with `*`) fires once just after a gap and only
in the first pass of a fold. Any other job skips a gap and fires in both passes.

Instants are compared as timestamps, in seconds: within one zone, aware datetimes ignore `fold`.
"""

from bisect import bisect_left
from datetime import MAXYEAR, datetime, timedelta, tzinfo

from ql3.model.messages import Message
from ql3.model.schedules import cron_syntax, wall_times
from ql3.model.units import SECOND

HORIZON_YEARS = 50

_FORWARDS = 1
_BACKWARDS = -1
_DAY_SECONDS = 86_400


class Cron:
    """The calendar of an expression in a zone."""

    def __init__(self, expression: str, zone: tzinfo) -> None:
        self.expression = cron_syntax.parse(expression)
        fields = self.expression.fields
        self._zone = zone
        self._fixed_time = not fields.minute.startswith("*") and not fields.hour.startswith("*")
        # No firing lies strictly between these two times, which answers a burst of equal Triggers
        # with one search. They are one tuple, so that threads never see half of an update.
        self._quiet_span = (0, 0)

    def __repr__(self) -> str:
        return f"Cron({self.expression.stored!r}, {self._zone!r})"

    def after(self, ms: int) -> int | None:
        """Return the first firing strictly later than `ms`."""
        since_ms, until_ms = self._quiet_span
        if since_ms <= ms < until_ms:
            return until_ms
        next_ms = self._search(ms // SECOND, _FORWARDS)
        self._quiet_span = (ms, next_ms or 0)
        return next_ms

    def before(self, ms: int) -> int | None:
        """Return the last firing strictly earlier than `ms`."""
        rounded_up = (ms + SECOND - 1) // SECOND
        return self._search(rounded_up, _BACKWARDS)

    def describe(self) -> Message:
        """Return the expression in words. No template fits, so each language builds its own."""
        return Message("{expression}", expression=self.expression)

    def firing_bits(self, start: int, length: int) -> int:
        """Return the firings in up to a day from an instant: bit `n` is `n` seconds after it."""
        fields = self.expression.fields
        # A fold that began before `start` may still be going on.
        earliest = start - _DAY_SECONDS
        end = start + length
        old_offset = self._offset(earliest)
        new_offset = self._offset(end)
        old_bits = wall_times.bits(fields, start + old_offset, length)
        if old_offset == new_offset:
            return old_bits

        change = self._clock_change(earliest=earliest, latest=end)
        gap = new_offset - old_offset
        resumes = change - gap if self._fixed_time and gap < 0 else change
        new_bits = wall_times.bits(fields, start + new_offset, length)
        bits = old_bits & _lowest(change - start) | new_bits & ~_lowest(resumes - start)
        makes_up_for_gap = self._fixed_time and gap > 0 and start <= change < end
        if makes_up_for_gap and wall_times.bits(fields, change + old_offset, gap):
            bits |= 1 << (change - start)
        return bits

    def _search(self, start: int, direction: int) -> int | None:
        """Return the firing nearest to an instant in one direction, in milliseconds."""
        wall = datetime.fromtimestamp(start, self._zone).replace(tzinfo=None, fold=0)
        if wall.year + direction * HORIZON_YEARS >= MAXYEAR - 1:
            return None
        first, second = self._passes(wall)
        # The other pass of a fold shows wall times that lie behind us and instants that lie ahead.
        pass_left_first = first if direction == _FORWARDS else second
        if first < second and start == pass_left_first:
            wall -= direction * timedelta(seconds=second - first)
        matches = wall_times.matches(
            self.expression.fields, wall, backwards=direction == _BACKWARDS, years=HORIZON_YEARS
        )
        ahead: list[int] = []
        for match in matches:
            distances = [(instant - start) * direction for instant in self._instants(match)]
            ahead += [distance for distance in distances if distance > 0]
            # Once all instants of a match lie ahead, no later match can be nearer.
            if distances and min(distances) > 0:
                break
        if not ahead:
            return None
        return (start + min(ahead) * direction) * SECOND

    def _passes(self, wall: datetime) -> tuple[int, int]:
        """Return a wall time as two instants: ascending in a fold, descending in a gap."""
        aware = datetime.combine(wall, wall.time(), self._zone)
        return int(aware.timestamp()), int(aware.replace(fold=1).timestamp())

    def _instants(self, wall: datetime) -> tuple[int, ...]:
        """Return the instants at which a matching wall time fires."""
        first, second = self._passes(wall)
        if first == second:
            return (first,)
        if first < second:
            return (first,) if self._fixed_time else (first, second)
        if self._fixed_time:
            return (self._clock_change(earliest=second, latest=first),)
        return ()

    def _clock_change(self, *, earliest: int, latest: int) -> int:
        """Return the instant between two others at which the zone's offset changes."""
        old_offset = self._offset(earliest)
        instants = range(earliest, latest + 1)
        index = bisect_left(instants, True, key=lambda instant: self._offset(instant) != old_offset)
        return instants[index]

    def _offset(self, instant: int) -> int:
        """Return how many seconds the zone is ahead of UTC."""
        offset = datetime.fromtimestamp(instant, self._zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0


def _lowest(count: int) -> int:
    """Return an integer with this many of its lowest bits set."""
    return (1 << max(0, count)) - 1
