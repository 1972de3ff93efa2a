"""The push settings that say where a message goes, and whether it is encrypted on its way.

A job may get a service's key and not these. It would then send to the public server or the default
recipient. So it is told the names that are kept from it, and sends nothing to those services.
"""

WITHHELD = "QL3_PUSH_WITHHELD"
"""The environment variable that lists those names, with blanks between them."""

BY_KEY = {
    "DEER_KEY": ("DEER_URL",),
    "NTFY_TOPIC": ("NTFY_URL",),
    "OPENILINK_APP_TOKEN": ("OPENILINK_HUB_URL",),
    "PUSH_PLUS_TOKEN": ("PUSH_PLUS_USER", "PUSH_PLUS_TO", "PUSH_PLUS_CHANNEL", "PUSH_PLUS_WEBHOOK"),
    "PUSHME_KEY": ("PUSHME_URL",),
    "QYWX_AM": ("QYWX_ORIGIN",),
    "QYWX_KEY": ("QYWX_ORIGIN",),
    "SMTP_PASSWORD": ("SMTP_EMAIL_TO", "SMTP_TO", "SMTP_SSL"),
    "TG_BOT_TOKEN": ("TG_API_HOST", "TG_PROXY_HOST"),
    "WE_PLUS_BOT_TOKEN": ("WE_PLUS_BOT_RECEIVER",),
}

NAMES = frozenset(name for names in BY_KEY.values() for name in names)
