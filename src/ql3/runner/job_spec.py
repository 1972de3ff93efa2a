"""What the daemon asks a runner to run.

Nothing here names a uid or a path of the host, other than what a Task itself states.
"""

from msgspec import Struct

from ql3.runner.process_settings import ProcessSettings
from ql3.runner.reports import AttemptKey


class AmongScripts(Struct, frozen=True):
    """A folder among the scripts of the job's Project. Only the runner knows where those are."""

    path: str


class SandboxSpec(Struct, kw_only=True):
    """What a sandboxed job is to reach, beyond what every such job does."""

    task_id: str
    folders: list[str]
    """Its own among the scripts: names at their top, or `.` for the files that lie there."""
    subscribed_folders: list[str]
    """The names there that hold subscriptions' files, rather than the user's."""
    read: list[str]
    write: list[str]
    variables: list[str]
    """The names and patterns of its Variables, which also limit what it gets of `config.sh`."""
    pulls: bool
    installs: str | None
    """The manager whose packages it installs."""
    has_own_account: bool
    unless_job_user: bool
    """Whether it stays outside the sandbox where `job_user` keeps it from the keys."""


class JobSpec(Struct, kw_only=True):
    """What to run for one Attempt."""

    attempt: AttemptKey
    project_id: str
    argv: list[str]
    environment: dict[str, str]
    """It goes on top of what the runner gives every job, such as PATH and HOME."""
    secrets: list[str]
    """The values to mask, with their parts and spellings, in all that the job prints or sends."""
    account: str | None
    """The name of the account to run as, or None for the runner's default."""
    folder: str | AmongScripts | None
    """The working directory, or None for the home of the job's account."""
    process: ProcessSettings
    qinglong: bool
    """Whether the job gets the `task` command and the rest of what a QingLong script expects."""
    sandbox: SandboxSpec | None = None
    fenced: bool = False
    """Whether the job is stopped once its node has had no lease for `fence_after`."""
