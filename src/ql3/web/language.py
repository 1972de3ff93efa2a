"""Words, times and schedules in the visitor's language and zone. English text is the key of its translation."""

import json
import os
import re
from contextlib import suppress
from functools import cache, lru_cache

from ql3.model import schedules, zones
from ql3.model.errors import Ql3Error
from ql3.model.findings import DURATION, SENTENCES, Finding
from ql3.model.specs import Spec
from ql3.model.units import MINUTE, SECOND, format_duration, format_time, moment
from ql3.web import chinese

LANGUAGES = {"en": "English", "zh": "简体中文"}
_OPENINGS = ("a ", "an ", "the ", "this ", "that ", "there ", "no ", "only ", "too ", "you ", "changing ")


@cache
def catalog(code: str) -> dict[str, str]:
    if code == "en":
        return {}
    with open(os.path.join(os.path.dirname(__file__), f"{code}.json"), encoding="utf-8") as file:
        found: dict[str, str] = json.load(file)
    return found


class Language:
    def __init__(self, code: str, zone_name: str, now_ms: int) -> None:
        self.code, self.zone_name, self.now_ms = code, zone_name, now_ms
        self.zone, self._catalog = zones.rules(zone_name), catalog(code)

    def __call__(self, text: str, /, **values: object) -> str:
        return self._catalog.get(text, text).format(**values)

    def time(self, ms: int | None, zone_name: str | None = None) -> str:
        return "" if ms is None else format_time(ms, zones.rules(zone_name) if zone_name else self.zone)

    def clock(self, ms: int) -> str:
        return moment(ms, self.zone).strftime("%H:%M")

    def duration(self, ms: int, parts: int = 2) -> str:
        text = f"{ms // 100 / 10:g}s" if SECOND <= ms < MINUTE else format_duration(ms, parts)
        return chinese.duration(text) if self.code == "zh" else re.sub(r"(?<=[a-z])(?=\d)", " ", text)

    def relative(self, ms: int | None) -> str:
        if ms is None:
            return ""
        if (gap := abs(ms - self.now_ms)) < SECOND:
            return self("now")
        length = self.duration(gap - gap % (SECOND if gap < MINUTE else MINUTE))
        return self("in {length}", length=length) if ms > self.now_ms else self("{length} ago", length=length)

    def finding(self, finding: Finding) -> str:
        words = finding.words(self.zone)
        words |= {name: self.duration(int(value)) for name, value in finding.values.items() if name == DURATION}
        return self(SENTENCES[finding.code][0], **words)

    def schedule(self, spec: Spec) -> str:
        config = spec.config
        if spec.schema == schedules.CRON:
            return _cron_sentence(config["expression"], self.code)
        if spec.schema == schedules.INTERVAL:
            return self("Every {length}", length=self.duration(config["everyMs"], 5))
        if spec.schema == schedules.AFTER:
            return self(
                "When {task} succeeds" if config["on"] == "success" else "When {task} fails", task=config["taskId"]
            )
        return self("Once each boot") if spec.schema == schedules.BOOT else spec.schema

    def error(self, error: Ql3Error | str) -> str:
        """The service speaks English. Its commonest refusals have translations, found by their shape."""
        text = str(error).encode(errors="replace").decode()
        for pattern, translation in _shapes(self.code):
            if found := pattern.search(text):
                values = {name: self._catalog.get(value, value) for name, value in found.groupdict().items()}
                return translation.format(**values)
        # A message may begin with an id or a path, whose case matters.
        return text[:1].upper() + text[1:] if text.startswith(_OPENINGS) else text


@cache
def _shapes(code: str) -> list[tuple[re.Pattern[str], str]]:
    """A catalog's keys that start with `!` are messages, in which `{name}` stands for one word."""
    return [
        (re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^ ;]+)", re.escape(key[1:]))), translation)
        for key, translation in catalog(code).items()
        if key.startswith("!")
    ]


@lru_cache(maxsize=1024)
def _cron_sentence(expression: str, code: str) -> str:
    from ql3.model.cron import Cron

    with suppress(Ql3Error):
        cron = Cron(expression, zones.rules("UTC"))
        return chinese.cron(cron.expression.fields) if code == "zh" else cron.describe()
    return expression
