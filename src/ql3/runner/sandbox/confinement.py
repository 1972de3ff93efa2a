"""What a sandboxed job may reach on this machine."""

from typing import NamedTuple


class Confinement(NamedTuple):
    """The paths of one job, all of them full ones. One that does not exist grants nothing."""

    abi: int
    """The version of Landlock whose rights are used."""
    programs: list[str]
    """Folders to read besides the system's, the same for every job: ql3's Python, and PATH."""
    private: list[str]
    """What stays out of reach even if it lies among those: the deployment, and the homes."""
    read: list[str]
    write: list[str]
    """Writing includes reading."""
    temporary: str
    """The job's own temporary folder, which the supervisor makes and removes."""


class CannotConfine(OSError):
    """The sandbox could not be set up, so the job must not start. Its text is the cause."""
