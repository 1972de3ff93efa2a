"""The option `cwd`: a full path, or `scripts:/FOLDER` for a folder among the Project's scripts."""

SCRIPTS_PREFIX = "scripts:"
TOP = "."
"""The folder that holds all of a Project's scripts, as a spec names it."""


def scripts_folder_of(cwd: str) -> str | None:
    """Return the folder among the scripts that a `cwd` names, or None if it is a path."""
    if not cwd.startswith(SCRIPTS_PREFIX):
        return None
    return cwd.removeprefix(SCRIPTS_PREFIX).strip("/") or TOP


def cwd_of(scripts_folder: str) -> str:
    """Return the `cwd` that names a folder among the scripts."""
    return f"{SCRIPTS_PREFIX}/{'' if scripts_folder == TOP else scripts_folder}"
