import ast
import re
from pathlib import Path
from string import Formatter

import pytest
from jinja2 import Environment, nodes

import ql3.web
from ql3.model.access.roles import ROLES
from ql3.model.errors import Invalid
from ql3.model.findings import SENTENCES
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.schedules.timing import Timing
from ql3.web.language import Language, catalog

WEB = Path(ql3.web.__file__).parent


def phrases():
    """Every text that the panel passes to `say`."""
    found = {*ROLES, *(sentence for sentence, _ in SENTENCES.values())}
    for path in WEB.glob("templates/*.html"):
        tree = Environment().parse(path.read_text())
        calls = [
            call
            for call in tree.find_all(nodes.Call)
            if "say" in (getattr(call.node, "name", ""), getattr(call.node, "attr", ""))
        ]
        found |= {call.args[0].value for call in calls if isinstance(call.args[0], nodes.Const)}
        found |= set(re.findall(r'": \("\w+", "\w+", "([^"]+)"\)', path.read_text()))
    for path in WEB.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("visit.say", "self"):
                first = call.args[0]
                options = [first.body, first.orelse] if isinstance(first, ast.IfExp) else [first]
                found |= {each.value for each in options if isinstance(each, ast.Constant)}
    return found


def slots(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_every_phrase_has_a_chinese_translation_with_the_same_slots():
    assert phrases() - catalog("zh").keys() == set()
    assert [key for key, text in catalog("zh").items() if slots(key) != slots(text)] == []


def test_no_translation_is_left_over():
    words = {"second", "minute", "hour", "day", "month", "weekday"}
    assert {key for key in catalog("zh") if not key.startswith("!")} - phrases() == words


@pytest.mark.parametrize(
    ("expression", "sentence"),
    [
        ("30 3 * * *", "每天 03:30"),
        ("*/5 * * * *", "每 5 分钟"),
        ("*/10 * * * * *", "每 10 秒"),
        ("0 18,9 * * MON-FRI", "周一至周五 09:00、18:00"),
        ("15 */2 * * *", "每 2 小时的第 15 分"),
        ("0 9 13 * 5", "每月 13 日或周五 09:00"),
        ("0 0 L 2 *", "2 月 最后一天 00:00"),
        ("0 9 * * 1#2", "当月第 2 个周一 09:00"),
    ],
)
def test_a_schedule_reads_in_chinese(expression, sentence):
    assert (
        Language("zh", "UTC", 0).schedule(*Timing(cron=[expression], timezone="UTC").specs())
        == sentence
    )


def test_every_shape_is_made_of_words_that_the_source_still_says():
    trees = (ast.parse(path.read_text()) for path in WEB.parent.rglob("*.py"))
    texts = (
        node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)
    )
    said = "\n".join(text for text in texts if isinstance(text, str))
    parts = {
        text
        for key in catalog("zh")
        if key.startswith("!")
        for text, *_ in Formatter().parse(key[1:])
    }
    # Some messages are put together from two strings.
    halves = {text: [(text[:cut], text[cut:]) for cut in range(len(text) + 1)] for text in parts}
    assert [
        text
        for text in parts
        if not any(a.strip() in said and b.strip() in said for a, b in halves[text])
    ] == []


def test_no_shape_hides_a_later_one():
    say = Language("zh", "UTC", 0)
    for key, translation in catalog("zh").items():
        if key.startswith("!"):
            example, wanted = (re.sub(r"\{.*?\}", "X", text) for text in (key[1:], translation))
            assert say.message(example) == wanted


def test_a_common_refusal_is_translated_by_its_shape():
    with pytest.raises(Invalid) as refused:
        SCHEDULES.normalize(*Timing(cron=["0 24 * * *"], timezone="UTC").specs(), 0)
    assert Language("zh", "UTC", 0).error(refused.value) == "小时字段：24 超出范围，请使用 0 到 23"
