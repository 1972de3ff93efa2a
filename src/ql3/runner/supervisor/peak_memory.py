"""Tells a job's peak memory from ours.

Linux starts a child's peak at its parent's. So only a figure above our own peak is the job's.
"""

from resource import struct_rusage

_KIB = 1024
_COUNTING_ERROR_KIB = 1024
"""The kernel counts pages in batches, so two readings of one peak may differ."""

_our_peak_kib = 0


def of_job(usage: struct_rusage) -> int | None:
    """Return the bytes that a job's largest process took, or None if that was too few to tell."""
    global _our_peak_kib
    job_peak_kib = usage.ru_maxrss - _COUNTING_ERROR_KIB
    if job_peak_kib <= _our_peak_kib:
        return None  # Our peak never falls, so it need not be read again.
    _our_peak_kib = _read_our_peak_kib() or _our_peak_kib
    return usage.ru_maxrss * _KIB if 0 < _our_peak_kib < job_peak_kib else None


def _read_our_peak_kib() -> int | None:
    """Ask /proc, since `getrusage` starts our own peak at the daemon's in the same way."""
    try:
        with open("/proc/self/status", "rb") as file:
            _, _, rest = file.read().partition(b"VmHWM:")
        kib, _, _ = rest.partition(b"kB")
        return int(kib)
    except (OSError, ValueError):
        return None
