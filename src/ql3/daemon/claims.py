"""What a transaction of the dispatcher has claimed."""

from ql3.daemon.collector import TaskAttempt
from ql3.model.runs.run import Outcome, Run
from ql3.runner.job_spec import JobSpec
from ql3.runner.reports import AttemptKey


class Claims:
    """The Attempts that one transaction began."""

    def __init__(self) -> None:
        self.attempts: list[TaskAttempt] = []
        self.runs: dict[AttemptKey, Run] = {}
        """Each one's Run, as it was before the claim."""
        self.specs: list[JobSpec] = []
        self.rejected: dict[AttemptKey, Outcome] = {}
        """The failures of those for which no spec could be built."""
        self.declined = False
        """Whether a Run was left for a node that understands its Task."""
