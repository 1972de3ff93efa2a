"""What really happened: what the soak did, and what the jobs wrote. None of it comes from ql3.

Times are seconds since 1970.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum

EDGE = 1.5
"""How long ql3 may take to act on an event, or to record it, on a busy machine."""

BLOCKING = ("disk_full", "read_only", "locked", "frozen", "down")
"""The kinds of trouble that can keep every job from starting."""


class Truth(IntEnum):
    """How a statement compares with the facts. `min` is their "and", and `max` their "or"."""

    FALSE = 0
    AMBIGUOUS = 1
    TRUE = 2

    @classmethod
    def of(cls, condition):
        """Return the truth of a condition that leaves no doubt."""
        return cls.TRUE if condition else cls.FALSE

    @classmethod
    def of_any(cls, truths):
        """Return the best of some truths."""
        return max(truths, default=cls.FALSE)


@dataclass(frozen=True)
class Span:
    """A stretch of time."""

    start: float
    end: float

    def meets(self, other, margin=0):
        """Tell whether two spans share a moment, or come within `margin` of each other."""
        return self.start - margin <= other.end and other.start <= self.end + margin

    def holds_at(self, moment):
        """Tell whether what lasted for this span was so at some time in the span `moment`."""
        if self.meets(moment):
            return Truth.TRUE
        return Truth.AMBIGUOUS if self.meets(moment, EDGE) else Truth.FALSE


@dataclass
class Trouble:
    """Something that the soak did to a deployment."""

    kind: str
    start: float
    end: float = math.inf

    @property
    def span(self):
        """Return the time from the first step that caused it to the last that ended it."""
        return Span(self.start, self.end)


@dataclass
class Job:
    """One start of a Task's command, by its own account."""

    task: str
    run_id: int
    due: int
    start: float
    end: float = math.inf
    exit_code: int | None = None
    """None while it runs, and if a reboot ended it."""

    @property
    def span(self):
        """Return the time for which it was alive."""
        return Span(self.start, self.end)


@dataclass
class Facts:
    """The history of one deployment."""

    start: float = 0
    """Every due time after this one counts."""
    keep_runs: int | None = None
    troubles: list[Trouble] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)

    def read_marks(self, path):
        """Learn of the jobs from the lines that they wrote."""
        latest = {}
        for line in path.read_text().splitlines():
            event, task, run_id, due, instant, exit_code = line.split()
            if event == "start":
                latest[run_id] = Job(
                    task=task,
                    run_id=int(run_id),
                    due=int(datetime.fromisoformat(due).timestamp()),
                    start=float(instant),
                )
                self.jobs.append(latest[run_id])
            else:
                latest[run_id].end = float(instant)
                latest[run_id].exit_code = int(exit_code)
        for job in self.jobs:
            if job.exit_code is None:
                ends = [reboot.end for reboot in self.of_kind("reboot") if reboot.end > job.start]
                job.end = min(ends, default=math.inf)

    def of_kind(self, *kinds):
        """Return the troubles of some kinds."""
        return [trouble for trouble in self.troubles if trouble.kind in kinds]

    def during(self, moment, *kinds):
        """Tell whether there was trouble of one of these kinds at some time in a span."""
        return Truth.of_any(trouble.span.holds_at(moment) for trouble in self.of_kind(*kinds))

    def jobs_of(self, task, due=None):
        """Return a Task's jobs in the order of their starts: all, or those for one due time."""
        return [job for job in self.jobs if job.task == task and due in (None, job.due)]

    def jobs_of_run(self, run_id):
        """Return the jobs that were told that they belong to a Run."""
        return [job for job in self.jobs if job.run_id == run_id]

    def next_chance(self, instant):
        """Return the first time from `instant` on at which nothing kept the daemon from working."""
        for trouble in self.of_kind(*BLOCKING):
            if trouble.start - EDGE <= instant < trouble.end:
                instant = trouble.end
        return instant
