"""A cron platform that can say, for every due time, what ran and why."""

__version__ = "0.1.0"
