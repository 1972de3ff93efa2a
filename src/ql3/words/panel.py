"""Messages as the panel words them: with the labels of its forms, and no advice for a shell."""

import re
from functools import cache
from typing import NamedTuple

from ql3.model import hints
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.words import field_labels, panel_wordings
from ql3.words.language import Language

_ON_THE_MACHINE = (
    "backup",
    "cluster init",
    "cluster recover",
    "credential",
    "init",
    "login",
    "pepper",
    "restore",
    "serve",
    "service",
    "verify",
)
"""The panel has nothing in place of these commands, so advice to run one stays."""
_QUOTED = re.compile("`[^`]*`")
_COMMAND = re.compile(rf"`{{command}}`|`ql3 (?!(?:{'|'.join(_ON_THE_MACHINE)})\b)")
_FLAG = re.compile(r"(?<![A-Za-z0-9-])--[a-z]")
_BEFORE_CLAUSE = re.compile(r"(?=; |；|\. |。)")
_TASK_AS_SUBJECT = re.compile(r"^(?:“{task}”|{task} (?=[^ -~])|{task}(?= ))")
"""A template's opening Task, with the quotes or the space that Chinese puts around a name."""
_KEY_BY_TEMPLATE = {"{subject}: {problem}": "subject", "{path}: {problem}": "path"}
"""The templates that put a field's key before a problem, each with the parameter that holds it."""


class PanelLanguage(Language):
    """A visitor's language. Notices use the plain one, since their readers have no page open."""

    def message(self, text: str) -> str:
        """Translate a Message. Of fields that lie within each other, the form's own is named."""
        label, problem = _split(text)
        if not label:
            return super().message(text)
        while (inner := _split(problem)).label:
            problem = inner.problem
        return super().message(Message("{subject}: {problem}", subject=label, problem=problem))

    def offers(self, command: str) -> bool:
        """Tell whether to show a finished command, because the panel cannot do what it does."""
        return not command.startswith("ql3 ") or hints.is_one_of(command, _ON_THE_MACHINE)

    def _look_up(self, text: str) -> str:
        return without_shell_advice(super()._look_up(panel_wordings.of(text)))

    def _template_of(self, finding: Finding, *, after: Finding | None) -> str:
        """Spare a row its Task's name for a second time."""
        template = super()._template_of(finding, after=after)
        if after and _is_only_about(after, finding.values.get("task")):
            return _TASK_AS_SUBJECT.sub(self.message(Message("It")), template)
        return template

    def _parameter(self, name: str, value: object) -> object:
        if name in ("field", "option"):
            value = field_labels.of(str(value)) or value
        return super()._parameter(name, value)


def _is_only_about(finding: Finding, task_id: object) -> bool:
    """Tell whether a finding names this Task and no other, so that "it" is clear after it."""
    names_others = not finding.values.keys().isdisjoint(("upstream", "other_task"))
    return finding.values.get("task") == task_id and not names_others


class _FieldProblem(NamedTuple):
    label: Message | None
    problem: str


def _split(text: str) -> _FieldProblem:
    """Return the label of the field with which a Message opens, if any, and the rest."""
    if isinstance(text, Message) and text.template in _KEY_BY_TEMPLATE:
        key = text.parameters[_KEY_BY_TEMPLATE[text.template]]
        problem = text.parameters["problem"]
        if isinstance(problem, str):
            return _FieldProblem(field_labels.of(str(key)), problem)
    return _FieldProblem(None, text)


def is_for_shell(template: str) -> bool:
    """Tell whether a template names a flag, or a command for something that the panel does."""
    return bool(_COMMAND.search(template) or _FLAG.search(_QUOTED.sub("", template)))


@cache
def without_shell_advice(template: str) -> str:
    """Return a template without its later clauses that are for a shell."""
    if not is_for_shell(template):
        return template
    first, *others = _BEFORE_CLAUSE.split(template)
    kept = first + "".join(clause for clause in others if not is_for_shell(clause))
    return f"{kept}." if template.endswith(".") and not kept.endswith(".") else kept
