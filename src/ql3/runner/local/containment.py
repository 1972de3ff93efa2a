"""Decides what contains a job that asks for the sandbox on this machine."""

from functools import cache

from ql3.deployment.settings import Settings
from ql3.model.runs.run import Containment
from ql3.runner.job_spec import JobSpec
from ql3.runner.local import accounts
from ql3.runner.reports import CannotLaunch


def of_job(settings: Settings, spec: JobSpec) -> Containment | None:
    """Return what contains a job, or None if it does not ask for the sandbox or cannot start."""
    if spec.sandbox is None:
        return None
    return here(settings, spec.account, unless_job_user=spec.sandbox.unless_job_user)


def here(settings: Settings, user: str | None, *, unless_job_user: bool) -> Containment | None:
    """Return what contains a job of an account, or None if nothing can."""
    is_apart = _is_apart_from_keys(settings, user)
    if settings.sandbox == "off":
        return "account" if is_apart else "none"
    if is_apart and unless_job_user:
        return "account"
    if landlock_abi(settings):
        return "sandbox"
    return "account" if is_apart else None


def _is_apart_from_keys(settings: Settings, user: str | None) -> bool:
    """Tell whether `job_user` is in force, and the job's account is neither ours nor root."""
    if not settings.job_user:
        return False
    try:
        identity = accounts.find(user or settings.job_user).identity
    except CannotLaunch:
        return False
    return identity is not None and identity.uid != 0


def landlock_abi(settings: Settings) -> int:
    """Return the version of Landlock to use, or 0 if the sandbox cannot be enforced."""
    if settings.landlock_abi is None:
        return _kernel_abi()
    return min(settings.landlock_abi, _kernel_abi())


@cache
def _kernel_abi() -> int:
    # A daemon without sandboxed jobs is spared these modules.
    from ql3.runner.sandbox import landlock, seccomp

    return landlock.abi() if seccomp.supported() else 0
