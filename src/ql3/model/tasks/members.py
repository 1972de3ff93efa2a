"""A member: a Task that the pulls into one folder look after."""

from typing import Literal

from ql3.model.fields import Record

SOURCE_PREFIX = "subscription:"
"""With a folder after it, what results show as the source of that folder's members."""


class Member(Record, kw_only=True):
    """Ties a Task to the script that it was made for, whatever its command has become since."""

    project_id: str
    task_id: str
    folder: str
    script: str | None
    """Its path among the scripts, or None if that is unknown."""
    withdrawn_from: Literal["enabled", "disabled"] | None = None
    """The state to bring it back in, if a pull took it away. One that a user archived has none."""

    def source(self) -> str:
        """Return what results show as the Task's source."""
        match self.withdrawn_from:
            case "enabled":
                return f"{SOURCE_PREFIX}{self.folder} (withdrawn)"
            case "disabled":
                return f"{SOURCE_PREFIX}{self.folder} (off) (withdrawn)"
            case None:
                return f"{SOURCE_PREFIX}{self.folder}"
