"""Reads a crontab, or a folder of them, into the Tasks that do what cron would."""

from ql3.importers.crontab.files import read, read_text
from ql3.importers.crontab.format import Format

__all__ = ["Format", "read", "read_text"]
