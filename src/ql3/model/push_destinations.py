"""The push settings that say where a message goes, and whether it is encrypted on its way.

A job may get a service's key and not these. It would then send to the public server or the default
recipient. So `task` is told which of them are kept from the job, and takes those keys away. Only it
sees what `config.sh` and the hooks leave, and it comes before any push module.
"""

from collections.abc import Mapping, Set

WITHHELD = "QL3_PUSH_WITHHELD"
"""The environment variable that tells `task`. It has words of the form `KEY:DESTINATION`."""

BY_KEY = {
    "DEER_KEY": ("DEER_URL",),
    "NTFY_TOPIC": ("NTFY_URL",),
    "OPENILINK_APP_TOKEN": ("OPENILINK_HUB_URL",),
    "PUSH_PLUS_TOKEN": ("PUSH_PLUS_USER", "PUSH_PLUS_TO", "PUSH_PLUS_CHANNEL", "PUSH_PLUS_WEBHOOK"),
    "PUSHME_KEY": ("PUSHME_URL",),
    "QYWX_AM": ("QYWX_ORIGIN",),
    "QYWX_KEY": ("QYWX_ORIGIN",),
    "SMTP_PASSWORD": ("SMTP_EMAIL_TO", "SMTP_TO", "SMTP_SERVER", "SMTP_SSL"),
    "TG_BOT_TOKEN": ("TG_API_HOST", "TG_PROXY_HOST", "TG_PROXY_PORT"),
    "WE_PLUS_BOT_TOKEN": ("WE_PLUS_BOT_RECEIVER",),
}

NAMES = frozenset(name for names in BY_KEY.values() for name in names)


def withholding(names: Set[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return what to add to a job's environment, if the settings in `names` are kept from it."""
    words = {f"{key}:{name}" for key in BY_KEY for name in BY_KEY[key] if name in names}
    words.update(environment.get(WITHHELD, "").split())
    return {WITHHELD: " ".join(sorted(words))} if words else {}
