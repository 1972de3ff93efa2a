"""Reading a crontab for a client of the API, which then surveys or applies the result."""

from typing import Annotated

from msgspec import Meta

from ql3.model.access.credentials import Assurance
from ql3.model.adoption import DialectName, Source
from ql3.operations.operation import Call, Request, operation


class ReadCrontab(Request, kw_only=True):
    """A crontab, and what it does not say about itself."""

    crontab: str
    """Its text."""
    name: Annotated[str, Meta(pattern=r"^[^\x00-\x1f/]+$", max_length=255)] = "crontab"
    """Its file's name, which its Variables are named after."""
    timezone: str
    system: bool = False
    """Whether each line has a user column."""
    dialect: DialectName | None = None
    """The cron that ran it. Without it, a row needs a decision where crons differ."""


@operation("adoption.read_crontab", "task.create", Assurance.DELEGATED)
def read_crontab(call: Call, request: ReadCrontab) -> Source:
    """Turn a crontab into the source that adoption.survey and adoption.apply take."""
    from ql3.importers import crontab

    form = crontab.Format(request.timezone, system=request.system, dialect=request.dialect)
    return crontab.read_text(request.crontab, request.name, form, call.now_ms)
