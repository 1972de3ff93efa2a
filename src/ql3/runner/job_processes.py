"""Tells which processes are a job's, with no need of root or a cgroup.

They are those that bear its mark or are in its session, those that were found before, and the
descendants of all these. The mark outlasts `setsid` and double forks. The rest covers a process
that has lost its mark, as `sudo` may cause.
"""

from ql3.runner import marks, processes
from ql3.runner.census import Listing
from ql3.runner.processes import Process
from ql3.runner.receipts import Leader


class JobProcesses:
    """All the processes of one job."""

    def __init__(self, mark: int | None, leader: Leader | None, *, watched: bool = True) -> None:
        """`watched` says that the leader has only just started, so its session is still the job's.

        A receipt may lack the leader, and one of release 0.1.0 lacks the mark.
        """
        self.marks = marks.of_job(mark)
        self.group = leader.pid if leader else None
        """The group that the job started in, until a Listing shows that its session has ended."""
        self._leader = leader
        self._session_is_proven = watched
        self._found: list[Process] = []

    def includes(self, pid: int) -> bool:
        """Tell whether a process or thread is the job's, by looking only at its ancestors."""
        ancestor = processes.find(pid)
        while ancestor:
            if marks.read(ancestor.pid) in self.marks:
                return True
            if self._leader and ancestor.session == self.group:
                return processes.start_ticks(self._leader.pid) in (None, self._leader.start_ticks)
            ancestor = processes.find(ancestor.parent)
        return False

    def find(self, listing: Listing) -> list[Process]:
        """Return the job's processes, zombies too, with the oldest first."""
        roots = listing.marked(self.marks) + listing.still_there(self._found)
        self._found = listing.with_descendants(roots + self._session(listing, roots))
        return self._found

    def _session(self, listing: Listing, known: list[Process]) -> list[Process]:
        """Return the processes of the leader's session, unless its number may be another's."""
        if self._leader is None or self.group is None:
            return []
        session = listing.in_session(self._leader.pid)
        if holder := listing.by_pid.get(self._leader.pid):
            is_ours = holder.start_ticks == self._leader.start_ticks
        else:
            # The kernel gives the number to nobody else for as long as the session has a process.
            is_ours = self._session_is_proven or not set(known).isdisjoint(session)
        if session and is_ours:
            self._session_is_proven = True
            return session
        self.group = None
        return []
