"""Words, times and schedules in the reader's language and time zone."""

import re

from ql3.model import hints, zones
from ql3.model.errors import Ql3Error
from ql3.model.findings import DURATIONS, Finding
from ql3.model.messages import Message
from ql3.model.packages import MANAGERS
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.cron_syntax import Expression
from ql3.model.schedules.kinds.at import Instant
from ql3.model.schedules.kinds.interval import Milliseconds
from ql3.model.sentences.table import SENTENCES
from ql3.model.specs import Spec
from ql3.model.tasks.definitions import FAVORITE_LABEL, TAG_PREFIX
from ql3.model.tasks.heads import Purpose
from ql3.model.units import MINUTE, SECOND, format_duration, format_time, moment
from ql3.words import catalogues, chinese
from ql3.words.recognition import WORDED_PARAMETERS, recognize

_ALL_UNITS = 5
_CAPITALIZED_OPENING = re.compile(
    "(a|an|another|the|this|that|these|there|it|its|no|nothing|only|too|you|your|someone"
    "|changing|choose|could|fill|give) "
)


class Language:
    """One reader's language and time zone. Pages and views know it as `say`."""

    def __init__(self, code: str, zone_name: str, now_ms: int) -> None:
        self.code = code
        self.zone_name = zone_name
        self.zone = zones.rules(zone_name)
        self.now_ms = now_ms
        self.names: dict[str, str] = {}
        """The names of the Tasks that the page speaks of, by id."""
        self._translations = catalogues.translations(code)

    def __call__(self, template: str, /, **parameters: object) -> str:
        """Translate one of the panel's own phrases, and fill in its parameters."""
        return self._look_up(template).format_map(parameters)

    def _look_up(self, text: str) -> str:
        return self._translations.get(text, text)

    def message(self, text: str) -> str:
        """Translate a Message by its template, and likewise a finished text that was made from one.

        The parameter `task` is shown as the Task's name, except in a command between backticks,
        which needs the id.
        """
        if not isinstance(text, Message):
            recognized = recognize(text)
            return self.message(recognized) if recognized else text
        template = self._look_up(text.template)
        with_id = {name: self._parameter(name, value) for name, value in text.parameters.items()}
        with_name = dict(with_id)
        if "task" in with_id:
            with_name["task"] = self.task(str(with_id["task"]))
        with hints.aimed_at(text.target):
            return hints.fill(template, with_id, prose=with_name)

    def _parameter(self, name: str, value: object) -> object:
        """Translate a parameter that is a sentence itself. Users' text stays as it is."""
        if isinstance(value, Ql3Error):
            value = value.message
        if isinstance(value, Instant):
            return self.time(value)
        if isinstance(value, OSError):
            value = str(value)
        if isinstance(value, Message) or (name in WORDED_PARAMETERS and isinstance(value, str)):
            return self.message(value)
        return value

    def error(self, error: Ql3Error | str) -> str:
        """Translate an error or a warning into a sentence that can stand alone."""
        message = error.message if isinstance(error, Ql3Error) else error
        # A message may quote bad input that is not UTF-8.
        text = self.message(message).encode(errors="replace").decode()
        # A message may begin with an id or a path, whose case matters.
        if _CAPITALIZED_OPENING.match(text):
            return text[0].upper() + text[1:]
        return text

    def learn(self, task_id: str, name: str, purpose: Purpose) -> None:
        """Note what to call a Task from here on."""
        if purpose == "trial":
            # Its name is the script that was tried last, which earlier Runs did not run.
            self.names[task_id] = self.message(Message("Script trial"))
        else:
            self.names[task_id] = self.task_name(name)

    def task(self, task_id: str) -> str:
        """Return what to call a Task: what was learnt, or else its id."""
        return self.names.get(task_id, task_id)

    def task_name(self, name: str) -> str:
        """Return a Task's name, translated if it is one that ql3 gives."""
        for manager in MANAGERS:
            default_name = Message("Install {manager} packages", manager=manager)
            if name == default_name:
                return self.message(default_name)
        return name

    def label(self, text: str) -> str:
        """Return what to show for a `key=value` label.

        QingLong's labels and its pin are stored under keys that mean nothing to people.
        """
        if text == FAVORITE_LABEL:
            return self.message(Message("Pinned"))
        key, _, value = text.partition("=")
        return value if key.startswith(TAG_PREFIX) and value else text

    def series(self, items: list[str]) -> str:
        """Join the items of a list within a sentence."""
        return ("，" if self.code == "zh" else ", ").join(items)

    def time(self, ms: int | None, zone_name: str | None = None) -> str:
        """Return a date and time, by default in the visitor's zone."""
        if ms is None:
            return ""
        zone = zones.rules(zone_name) if zone_name else self.zone
        return format_time(ms, zone)

    def clock(self, ms: int) -> str:
        """Return the hour and minute in the visitor's zone."""
        return moment(ms, self.zone).strftime("%H:%M")

    def duration(self, ms: int, parts: int = 2) -> str:
        """Return a length of time in its largest units, with tenths if it is a few seconds."""
        if SECOND <= ms < MINUTE:
            tenths = ms // 100
            text = f"{tenths / 10:g}s"
        else:
            text = format_duration(ms, parts)
        if self.code == "zh":
            return chinese.duration(text)
        return re.sub(r"(?<=[a-z])(?=\d)", " ", text)

    def relative(self, ms: int | None) -> str:
        """Return how far a time lies from now, such as "in 5m"."""
        if ms is None:
            return ""
        gap = abs(ms - self.now_ms)
        if gap < SECOND:
            return self.message(Message("now"))
        precision = SECOND if gap < MINUTE else MINUTE
        length = self.duration(gap - gap % precision)
        if ms > self.now_ms:
            return self.message(Message("in {length}", length=length))
        return self.message(Message("{length} ago", length=length))

    def finding(self, finding: Finding) -> str:
        """Return a finding's sentence, with its Tasks called by name."""
        return self._finding(finding, after=None)

    def _finding(self, finding: Finding, *, after: Finding | None) -> str:
        """Word a finding and its causes. `after` is the one whose sentence comes just before."""
        words = finding.words(self.zone)
        for name in words.keys() & DURATIONS:
            words[name] = self.duration(int(finding.values[name]))
        for name in words.keys() & {"duty", "error"}:
            words[name] = self.message(words[name])
        if "upstream" in words:
            words["upstream"] = self.task(words["upstream"])
        if "other_task" in words:
            words["other_task"] = self.task(words["other_task"])
        if task_id := words.get("task"):
            words["task"] = self.task(task_id)
            if "trigger" in words:
                # The Trigger `backup:2` of the Task `backup` reads as `#2`.
                task_prefix = f"^{re.escape(task_id)}:(?=[0-9]+$)"
                words["trigger"] = re.sub(task_prefix, "#", words["trigger"])
        sentence = self._template_of(finding, after=after).format_map(words)
        previous = finding
        for cause in finding.causes or ():
            sentence += f" {self._finding(cause, after=previous)}"
            previous = cause
        return f"{words['daemon']}: {sentence}" if "daemon" in words else sentence

    def _template_of(self, finding: Finding, *, after: Finding | None) -> str:
        return self._look_up(SENTENCES[finding.code].sentence)

    def schedule(self, spec: Spec) -> str:
        """Describe when a Trigger fires."""
        description = schedule_kinds.describe(spec)
        if description is None:
            return spec.schema
        parameters = dict(description.parameters)
        for name, value in parameters.items():
            if isinstance(value, Milliseconds):
                parameters[name] = self.duration(value, parts=_ALL_UNITS)
            elif isinstance(value, Expression) and self.code == "zh":
                parameters[name] = chinese.cron(value.fields)
        return self.message(Message(description.template, **parameters))
