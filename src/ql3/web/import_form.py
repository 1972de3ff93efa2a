"""Reads the Import form: which crontab or backup is meant, and how it is to be read."""

import os
from hashlib import sha256
from typing import NamedTuple

from starlette.datastructures import UploadFile

from ql3.importers import crontab, text
from ql3.importers.crontab import dialects
from ql3.importers.crontab.files import MAX_SIZE
from ql3.model.errors import Invalid, error_context
from ql3.web.backend import backend
from ql3.web.uploads import Upload
from ql3.web.visit import Visit

PASTED_NAME = "crontab"
_MAX_NAME = 60


class Backup(NamedTuple):
    """A QingLong backup, and the zone that overrules its own."""

    upload: Upload
    zone_name: str | None

    @property
    def identity(self) -> object:
        """All that decides which rows it has."""
        return self.upload.digest, self.zone_name


class Crontab(NamedTuple):
    """A crontab that was uploaded or pasted."""

    content: str
    name: str
    form: crontab.Format

    @property
    def identity(self) -> object:
        """All that decides which rows it has."""
        return tuple(self)


def seal(visit: Visit, given: Backup | Crontab) -> str:
    """Return what a report carries, so that its buttons and ticks act on nothing else."""
    return sha256(ascii((visit.project_id, given.identity)).encode()).hexdigest()


def upload_of(visit: Visit) -> Upload | None:
    """Return the file that the form brings, or else the kept one that it names."""
    sent = visit.form.get("file")
    if isinstance(sent, UploadFile) and sent.filename:
        return Upload(sent)
    return backend(visit.request).uploads.find(visit.me.user_id, visit.field("kept"))


def read(visit: Visit, upload: Upload | None) -> Backup | Crontab:
    """Return what the form gives to import."""
    kind = visit.field("kind")
    if kind == "pasted":
        if not visit.field("crontab").strip():
            raise Invalid("paste what `crontab -l` prints into the box")
        name = _safe_name(visit.field("name"))
        return Crontab(visit.field("crontab"), name, _crontab_format(visit))
    if upload is None:
        raise Invalid("choose a file")
    if kind == "qinglong":
        return Backup(upload, visit.field("timezone").strip() or None)
    name = _safe_name(upload.name)
    with error_context(name):
        content = text.read(upload.path, MAX_SIZE, keep_bad_bytes=True)
    return Crontab(content, name, _crontab_format(visit))


def _crontab_format(visit: Visit) -> crontab.Format:
    zone_name = visit.field("timezone").strip()
    if not zone_name:
        raise Invalid("a crontab does not state its time zone; enter the one that cron ran in")
    dialect = dialects.named(visit.field("dialect")).name if visit.field("dialect") else None
    return crontab.Format(zone_name, system=bool(visit.field("system")), dialect=dialect)


def _safe_name(name: str) -> str:
    printable = "".join(filter(str.isprintable, os.path.basename(name.strip())))
    return printable[-_MAX_NAME:].lstrip(".-") or PASTED_NAME
