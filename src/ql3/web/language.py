"""Words, times and schedules in the visitor's language and zone. English text is the key of its translation."""

import json
import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from string import Formatter

from ql3.model import zones
from ql3.model.errors import Ql3Error
from ql3.model.findings import DURATION, SENTENCES, Finding
from ql3.model.schedules import schedule_kinds
from ql3.model.specs import Spec
from ql3.model.units import MINUTE, SECOND, format_duration, format_time, moment
from ql3.qinglong.v2.crons import TAG
from ql3.scripts.packages import package_list
from ql3.web import chinese

LANGUAGES = {"en": "English", "zh": "简体中文"}
PINNED = "pinned=true"
TRIAL = "trial:"
"""Starts the id of the Task through which a user tries scripts."""
_OPENINGS = (
    "a ",
    "an ",
    "the ",
    "this ",
    "that ",
    "there ",
    "no ",
    "only ",
    "too ",
    "you ",
    "changing ",
)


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
        self.names: dict[str, str] = {}
        """Of the Tasks that the page speaks of, by id."""

    def __call__(self, text: str, /, **values: object) -> str:
        return self._catalog.get(text, text).format(**values)

    def task(self, task_id: str, name: str | None = None) -> str:
        if task_id.startswith(
            TRIAL
        ):  # Its name is the script that was tried last, which earlier Runs did not run.
            return self("Script trial")
        name = name or self.names.get(task_id, task_id)
        return self.message(name) if task_id.startswith(package_list.PREFIX) else name

    def label(self, text: str) -> str:
        """QingLong's labels and its pin are stored under keys that mean nothing to people."""
        key, _, value = text.partition("=")
        return (
            self("Pinned") if text == PINNED else value if key.startswith(TAG) and value else text
        )

    def time(self, ms: int | None, zone_name: str | None = None) -> str:
        return (
            ""
            if ms is None
            else format_time(ms, zones.rules(zone_name) if zone_name else self.zone)
        )

    def clock(self, ms: int) -> str:
        return moment(ms, self.zone).strftime("%H:%M")

    def duration(self, ms: int, parts: int = 2) -> str:
        text = f"{ms // 100 / 10:g}s" if SECOND <= ms < MINUTE else format_duration(ms, parts)
        return (
            chinese.duration(text) if self.code == "zh" else re.sub(r"(?<=[a-z])(?=\d)", " ", text)
        )

    def relative(self, ms: int | None) -> str:
        if ms is None:
            return ""
        if (gap := abs(ms - self.now_ms)) < SECOND:
            return self("now")
        length = self.duration(gap - gap % (SECOND if gap < MINUTE else MINUTE))
        return (
            self("in {length}", length=length)
            if ms > self.now_ms
            else self("{length} ago", length=length)
        )

    def finding(self, finding: Finding) -> str:
        words = finding.words(self.zone)
        words |= {
            name: self.duration(int(value))
            for name, value in finding.values.items()
            if name == DURATION
        }
        if "error" in words:
            words["error"] = self.message(words["error"])
        if task_id := words.get("task"):
            words["task"] = self.task(task_id)
            if "trigger" in words:
                words["trigger"] = re.sub(
                    f"^{re.escape(task_id)}:(?=[0-9]+$)", "#", words["trigger"]
                )
        return self(SENTENCES[finding.code][0], **words)

    def schedule(self, spec: Spec) -> str:
        config = spec.config
        if spec.schema == schedule_kinds.CRON:
            return _cron_sentence(config["expression"], self.code)
        if spec.schema == schedule_kinds.INTERVAL:
            return self("Every {length}", length=self.duration(config["everyMs"], 5))
        if spec.schema == schedule_kinds.AFTER:
            task = self.task(config["taskId"])
            return self(
                "When {task} succeeds" if config["on"] == "success" else "When {task} fails",
                task=task,
            )
        return self("Once each boot") if spec.schema == schedule_kinds.BOOT else spec.schema

    def message(self, text: str) -> str:
        """The service speaks English. Its commonest messages have translations, found by their shape."""
        for pattern, translation in _shapes(self.code):
            if found := pattern.search(text):
                return translation.format(
                    **{slot: self._fill(slot, each) for slot, each in found.groupdict().items()}
                )
        return text

    def _fill(self, slot: str, text: str) -> str:
        if slot == "task":
            return self.task(text)
        if slot == "error":
            return self.message(text)
        return self._catalog.get(text, text) if slot in ("field", "needed", "own") else text

    def error(self, error: Ql3Error | str) -> str:
        text = self.message(str(error).encode(errors="replace").decode())
        # A message may begin with an id or a path, whose case matters.
        return text[:1].upper() + text[1:] if text.startswith(_OPENINGS) else text


@cache
def _shapes(code: str) -> list[tuple[re.Pattern[str], str]]:
    """A catalog's keys that start with `!` are parts of messages. The first that fits wins."""
    return [
        (_pattern(key[1:]), translation)
        for key, translation in catalog(code).items()
        if key.startswith("!")
    ]


def _pattern(shape: str) -> re.Pattern[str]:
    """`{name}` stands for one word, and `{name:words}` for any text."""
    parts = (
        re.escape(text) + (f"(?P<{slot}>{'.+' if several else '[^ ;]+'})" if slot else "")
        for text, slot, several, _ in Formatter().parse(shape)
    )
    # Starting only where a word does keeps a long message from being tried at each of its characters.
    return re.compile("(?<![^ ;])" + "".join(parts))


@lru_cache(maxsize=1024)
def _cron_sentence(expression: str, code: str) -> str:
    from ql3.model.schedules.cron_calendar import Cron

    with suppress(Ql3Error):
        cron = Cron(expression, zones.rules("UTC"))
        return chinese.cron(cron.expression.fields) if code == "zh" else cron.describe()
    return expression
