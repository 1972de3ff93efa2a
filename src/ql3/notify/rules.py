"""What ql3 knows of single services beyond what Apprise states: limits, pace and mentions."""

import html
import json
import re
from collections.abc import Callable
from typing import NamedTuple

from ql3.notify.plain_text import ZERO_WIDTH_SPACE

Count = Callable[[str], int]


def utf8_bytes(text: str) -> int:
    """Return the size of a text in UTF-8."""
    return len(text.encode())


def utf16_units(text: str) -> int:
    """Return the size of a text in UTF-16."""
    return len(text.encode("utf-16-le")) // 2


def _utf16_units_without_entities(text: str) -> int:
    return utf16_units(html.unescape(text))


def _ascii_json_bytes(text: str) -> int:
    return len(json.dumps(text))


def utf8_json_bytes(text: str) -> int:
    """Return the size of a text as a JSON string in UTF-8."""
    return utf8_bytes(json.dumps(text, ensure_ascii=False))


class Limit(NamedTuple):
    """A bound on a title and a body together, after Apprise has escaped them."""

    measure: Count
    size: int


class Rules(NamedTuple):
    """How to send to one service. The defaults leave everything to Apprise."""

    measure: Count | None = None
    """How the service counts towards the limit that Apprise states."""
    further_limit: Limit | None = None
    burst: int = 10
    """The messages that may be sent before a pause of 10 seconds."""
    mention: re.Pattern[str] | None = None
    """Matches the first character of what the service would take for a mention."""


_TWENTY_A_MINUTE = 3
_AT_EVERYBODY = re.compile(r"@(?=(all|channel|here|room)\b|\*\*)", re.IGNORECASE)
_MENTION_TAG = re.compile(r"<(?=[!@]|at\s|users/)")
_EITHER_MENTION = re.compile(f"{_AT_EVERYBODY.pattern}|{_MENTION_TAG.pattern}", re.IGNORECASE)

_RULES_BY_SERVICE = {
    # "1-4096 characters after entities parsing". UTF-16 is the unit of its offsets and lengths.
    "Telegram": Rules(measure=_utf16_units_without_entities, burst=_TWENTY_A_MINUTE),
    # "Up to 2000 characters", in a unit that it does not name. UTF-16 is the larger reading.
    "Discord": Rules(measure=utf16_units, burst=5),
    # Apprise sends an attachment, whose text Slack cuts without an error. And it leaves the
    # title of a workflow's message unescaped.
    "Slack": Rules(further_limit=Limit(utf8_bytes, 8000), burst=5, mention=_MENTION_TAG),
    "WeCom App": Rules(burst=_TWENTY_A_MINUTE),
    "WeCom Bot": Rules(burst=_TWENTY_A_MINUTE, mention=_MENTION_TAG),
    # A request may have 20,000 bytes, and Apprise spends six on a Chinese character. The rest is
    # for the envelope, which may repeat the title.
    "DingTalk": Rules(further_limit=Limit(_ascii_json_bytes, 18_000), burst=_TWENTY_A_MINUTE),
    # A request may have 8,192 bytes, and a control character takes six.
    "ntfy": Rules(further_limit=Limit(utf8_json_bytes, 7800)),
    "Feishu": Rules(mention=_MENTION_TAG),
    "Google Chat": Rules(mention=_MENTION_TAG),
    "Lark (Feishu)": Rules(mention=_MENTION_TAG),
    "Matrix": Rules(mention=_AT_EVERYBODY),
    # Its webhooks take Slack's tags too.
    "Mattermost": Rules(mention=_EITHER_MENTION),
    "Rocket.Chat": Rules(mention=_AT_EVERYBODY),
    "Zulip": Rules(mention=_AT_EVERYBODY),
}

_DISCORD_MARKUP = re.compile(
    r"(?P<link>https?://[^\s<]+)|[\\*_~|`\[<]|^(?P<indent> *)(?P<opening>[#>-])", re.MULTILINE
)


def of_service(name: str) -> Rules:
    """Return the rules for the service that Apprise calls so."""
    return _RULES_BY_SERVICE.get(name, Rules())


def without_mentions(text: str, rules: Rules) -> str:
    """Return a text that looks the same, and calls nobody."""
    return rules.mention.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text) if rules.mention else text


def escape_for_discord(text: str) -> str:
    """Escape Discord's Markdown. A backslash inside a link would become part of the link."""

    def escaped(match: re.Match[str]) -> str:
        if match["opening"]:
            return f"{match['indent']}\\{match['opening']}"
        return match["link"] or f"\\{match[0]}"

    return _DISCORD_MARKUP.sub(escaped, text)
