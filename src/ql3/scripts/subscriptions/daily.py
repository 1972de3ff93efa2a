"""The schedule of a subscription or a script that names none."""

_MINUTES_IN_DAY = 24 * 60


def daily_cron(minutes: int) -> str:
    """Return a cron expression that fires daily, so many minutes after midnight, modulo a day."""
    hour, minute = divmod(minutes % _MINUTES_IN_DAY, 60)
    return f"{minute} {hour} * * *"
