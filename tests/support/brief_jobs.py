"""A Runner that starts no process, for tests of what the dispatcher does between jobs."""

from ql3.runner.interface import JobEnded, JobWithdrawn
from ql3.runner.reports import Ending


class BriefJobs:
    """A Runner whose jobs have all ended whenever it is asked, unless they are made to hang."""

    watched = 0
    readers = writers = ()

    def __init__(self):
        self.reserved = set()
        self.started = []
        self.stopped = []
        self.alive = {}
        self.hanging = False
        self.took_ms = 1
        self.moments = []
        """The commands of the jobs that were alive, after each start."""
        self.when_asked = lambda: None

    def containment(self, spec):
        return None

    def reserve(self, attempt):
        self.reserved.add(attempt)

    def start(self, specs, not_before_ms=None):
        for spec in specs:
            assert spec.attempt in self.reserved and spec.attempt not in self.started
            self.started.append(spec.attempt)
            self.alive[spec.attempt] = spec.argv[-1]
        self.moments.append(list(self.alive.values()))

    def stop(self, attempt):
        self.stopped.append(attempt)

    def collect(self, attempts):
        self.when_asked()
        if not self.hanging:
            self.alive.clear()
        ending = Ending(state="succeeded", exit_code=0, end_offset_ms=self.took_ms)
        return [
            JobEnded(attempt=key, ending=ending)
            if key in self.started
            else JobWithdrawn(attempt=key)
            for key in attempts
            if key not in self.alive
        ]

    def obstacles(self, attempts):
        return {}

    def forget(self, attempt):
        self.reserved.remove(attempt)

    def attempts(self):
        return set(self.reserved)

    def warm_up(self, jobs=1):
        pass

    def rest(self):
        pass
