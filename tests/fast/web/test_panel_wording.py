"""No message in the panel is written for a shell, or names a field by its key."""

import ast
import re
from functools import cache

import pytest
import translations
from support.in_process import Visitor

from ql3.deployment.settings import Settings
from ql3.model.units import HOUR
from ql3.words import catalogues, field_labels, panel, panel_wordings
from ql3.words.panel import PanelLanguage

NEVER_IN_THE_PANEL = (
    "cli/",
    "client/",
    "daemon/membership",
    "deployment/folder",
    "deployment/listening",
    "deployment/settings",
    "importers/manifest",
    "model/tasks/drift",
    "operations/deployment/",
    "operations/tasks/appliers",
    "operations/tasks/manifests",
    "qinglong/v2/open_api/",
    "qinglong/v3/",
    "sdk/",
    "store/dialects/postgres_pooler",
    "store/index_checks",
    "store/integrity",
    "web/api",
    "web/qinglong_api",
)
"""These speak only to a shell or to a program."""
ONLY_FOR_PROGRAMS = (
    "a Task takes either subscription",
    "an edit takes neither",
    "give the end of the range once",
    "give the start of the range once",
    "in a manifest,",
    "kind must be command",
    "state `timezone`",
    "the file holds several YAML",
    "occurredAtMs",
    "secretRef",
    "spec.config is",
    "spec.schema",
    "taskContentDigest",
    "the name in secretRef",
    "this mutationId",
)
"""The openings of refusals that no form can cause."""
NO_FIELDS = {
    "getCrons",
    "group_id",
    "iCalendar",
    "interval_schedule",
    "longest",
    "no_pull_wait",
    "sendNotify",
    "user_id",
}
"""Words that look like keys. Most are other programs' names, which the user types or finds."""
KEY = re.compile(r"(?<![\w$/])([a-z]+_[a-z_]+|[a-z]+[A-Z]\w+|spec\b|cwd\b|argv\b|^[a-z]+(?=: ))")


@cache
def templates_of_the_panel():
    elsewhere = set()
    here = set()
    for path, argument in translations.python_arguments():
        if isinstance(argument, ast.Constant):
            name = str(path.relative_to(translations.PACKAGE))
            (elsewhere if name.startswith(NEVER_IN_THE_PANEL) else here).add(argument.value)
    templates = set(catalogues.templates()) - (elsewhere - here)
    return sorted(text for text in templates if not text.startswith(ONLY_FOR_PROGRAMS))


def shown(code):
    say = PanelLanguage(code, "UTC", 0)
    return [say._look_up(template) for template in templates_of_the_panel()]


@pytest.mark.parametrize("code", catalogues.LANGUAGES)
def test_no_message_is_written_for_a_shell(code):
    assert list(filter(panel.is_for_shell, shown(code))) == []


def test_a_translation_loses_no_more_than_the_advice_for_a_shell():
    def clauses(text):
        return len(re.split(r"; |；|\. |。(?!$)", text))

    cut_short = [
        chinese
        for template, english, chinese in zip(
            templates_of_the_panel(), shown("en"), shown("zh"), strict=True
        )
        if panel.is_for_shell(panel_wordings.of(template)) and clauses(chinese) < clauses(english)
    ]
    assert cut_short == []


def test_no_message_names_a_field_by_its_key():
    known = {*Settings.__struct_fields__, *NO_FIELDS}
    prose = [re.sub(r"\{[^}]*\}|`[^`]*`", "", text) for text in shown("en")]
    assert [text for text in prose if set(KEY.findall(text)) - known] == []


def test_no_key_that_is_an_english_word_stays_in_chinese():
    """`until` or `read` passes for prose in English, but stands out in the translation."""
    word = re.compile(r"(?<![{=$./'\"A-Za-z_-])(?<!: )[a-z]+(?![=:./A-Za-z_-])")
    prose = [re.sub("`ql3 [^`]*`", "", text) for text in shown("zh")]
    terms = {"cron", "sandbox"}  # The first is Chinese usage, and the second is a setting.
    keyed = [text for text in prose if any(map(field_labels.of, set(word.findall(text)) - terms))]
    assert keyed == []


@pytest.mark.parametrize(
    ("typed", "refusal"),
    [
        ({"retryDelay": "soon"}, "First pause between tries: "),
        ({"cron": "0 24 * * *"}, "Cron expression: hour"),
        ({"env": "TOKEN"}, "Environment: write TOKEN as NAME=value"),
        ({"cwd": "here"}, "Working directory must be an absolute path"),
        ({"taskId": "db"}, "The Task db exists; edit that one, or choose another Id"),
    ],
)
def test_a_refusal_speaks_of_the_form(world, typed, refusal):
    world.add("db")
    visitor = Visitor(world, world.sign_in("olga", "owner"))
    forms = visitor.get("/tasks/new").all("form")
    (form,) = [form for form in forms if "command" in form.fields()]
    status = 409 if "taskId" in typed else 400
    page = visitor.send(form, status, **{"taskId": "new", "command": "true"} | typed)
    assert page.one(id="flash").text.startswith(refusal)


def test_each_wording_replaces_a_template_and_needs_no_other_parameters():
    wordings = set(panel_wordings.BY_OPENING.values())
    originals = [text for text in catalogues.templates() if text not in wordings]
    for opening, wording in panel_wordings.BY_OPENING.items():
        replaced = [text for text in originals if text.startswith(opening)]
        assert replaced, opening
        assert all(places(wording) <= places(text) for text in replaced), opening


def test_each_label_that_a_wording_quotes_is_on_a_page():
    quoted = re.findall('"([^"]+)"', " ".join(panel_wordings.BY_OPENING.values()))
    openings = {text.partition(", ")[0] for text in catalogues.templates()}
    assert quoted
    assert set(quoted) - openings == set()


def places(template):
    return set(re.findall(r"\{(\w+)", template))


@pytest.mark.parametrize(("code", "cause"), [("en", "It was skipped"), ("zh", "该任务被跳过")])
def test_a_missed_row_names_its_task_once(world, code, cause):
    world.add("job", "0 13 * * *", name="Nightly")
    world.tick(3 * HOUR)
    visitor = Visitor(world, world.sign_in("olga", "owner"))
    visitor.speak(code)
    rows = visitor.get("/").one("section", "trouble").all("li")
    (row,) = [row.text for row in rows if "Nightly" in row.text]
    assert row.count("Nightly") == 1
    assert cause in row
