"""Reads from an error what kept the daemon from working."""

import errno
import os

from ql3.deployment.folder import Deployment
from ql3.model.errors import Busy, Ql3Error, Unavailable
from ql3.model.outages import Fault

_MAX_SUMMARY_LENGTH = 120

_FAULT_OF_SQLSTATE: dict[str, Fault] = {
    "53100": "disk_full",
    "25006": "read_only",
    "25P03": "unreachable",
    "53300": "unreachable",
}
_LOST_CONNECTION_SQLSTATES = ("08", "57P")


def fault_of(error: Exception, deployment: Deployment) -> Fault:
    """Return the cause that an error names, or `failed` if it names none that is known."""
    if isinstance(error, Busy):
        return "locked"
    if isinstance(error, OSError):
        return _of_system_call(error)
    if isinstance(error, Unavailable) and error.code == Unavailable.code:
        if sqlite_name := getattr(error.__cause__, "sqlite_errorname", None):
            return _of_sqlite(sqlite_name, deployment.root)
        if deployment.clustered:
            return _of_postgres(error.__cause__)
    return "failed"


def is_of_database(error: Exception, deployment: Deployment) -> bool:
    """Tell whether an error says that the database takes no write at all."""
    return isinstance(error, Unavailable) and fault_of(error, deployment) != "failed"


def raise_if_general(error: Exception, deployment: Deployment) -> None:
    """Raise an error that would strike any Run, such as a full disk."""
    if fault_of(error, deployment) != "failed":
        raise error


def _of_system_call(error: OSError) -> Fault:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "disk_full"
    if error.errno == errno.EROFS:
        return "read_only"
    if isinstance(error, PermissionError) and isinstance(error.filename, str):
        return "failed" if os.access(os.path.dirname(error.filename), os.W_OK) else "read_only"
    return "failed"


def _of_sqlite(name: str, folder: str) -> Fault:
    if name == "SQLITE_FULL":
        return "disk_full"
    if name.startswith("SQLITE_READONLY"):
        return "read_only"
    if name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")):
        return _of_folder(folder)  # SQLite does not pass on what the system said.
    return "failed"


def _of_folder(folder: str) -> Fault:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return "failed"
    if not os.access(folder, os.W_OK):
        return "read_only"
    return "disk_full" if disk.f_blocks and not disk.f_bavail else "failed"


def _of_postgres(cause: BaseException | None) -> Fault:
    sqlstate = getattr(cause, "sqlstate", None)
    if sqlstate is None:  # The server did not answer, unless the driver refused a value.
        return "failed" if type(cause).__name__ == "DataError" else "unreachable"
    if sqlstate.startswith(_LOST_CONNECTION_SQLSTATES):
        return "unreachable"
    return _FAULT_OF_SQLSTATE.get(sqlstate, "failed")


def summary(error: Exception) -> str:
    """Return an error in a few words that any user may see: no path, and none of a job's data."""
    if isinstance(error, Ql3Error):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = error.strerror
    else:
        text = type(error).__name__
    return storable(text[:_MAX_SUMMARY_LENGTH])


def details(error: Exception) -> str:
    """Return an error for the log. One that nothing expected comes with the line that raised it."""
    trace = error.__traceback__
    if isinstance(error, Ql3Error | OSError) or trace is None:
        return str(error)
    while trace.tb_next:
        trace = trace.tb_next
    file = os.path.basename(trace.tb_frame.f_code.co_filename)
    return f"{type(error).__name__} at {file}:{trace.tb_lineno}: {error}"


def storable(text: str) -> str:
    """Return a text with what no database takes replaced: NUL, and halves of surrogate pairs."""
    cleaned = text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="replace").decode()
    return text if cleaned == text else cleaned  # A Message stays one if it can.
