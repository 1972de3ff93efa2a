"""What ql3 stores or logs in English is shown in the reader's language."""

import ast
import errno
import os
import re

import pytest
import translations
from support.in_process import Visitor

from ql3.model import hints
from ql3.model.errors import Ql3Error, Unavailable
from ql3.model.messages import Message
from ql3.words import log_lines
from ql3.words.panel import PanelLanguage
from ql3.words.recognition import recognize

RUNTIME = translations.PACKAGE / "qinglong/v2/runtime"


@pytest.fixture
def say():
    return PanelLanguage("zh", "UTC", 0)


def test_a_stored_error_is_translated_with_the_systems_cause(say):
    stored = f"the working directory /srv/my app: {os.strerror(errno.EACCES)}"
    assert say.message(stored) == "工作目录 /srv/my app：权限不足"


def test_a_stored_hint_keeps_its_project():
    with hints.aimed_at(hints.Target("staging")):
        stored = str(Message("there is no Task {task}; see `ql3 task list`", task="db"))
    assert recognize(stored) == stored


PULL = """\
Fetching https://example.test/o/r.git ...
Left out 'a b.js': it is a link or a submodule.
Added o_r/a.js (Failed) with the schedule 1 2 * * * (UTC), from line 3.
Run `npm audit` for details.
ql: [Errno 28] No space left on device
[ql3: 1,024 bytes of output were dropped: the disk was nearly full]
"""


def test_a_pulls_own_lines_are_translated_and_no_others(say):
    assert log_lines.translate(say, PULL, is_own_job=True).splitlines() == [
        "正在拉取 https://example.test/o/r.git ……",
        "已略过 'a b.js'：它是链接或子模块。",
        "已添加 o_r/a.js（Failed），定时规则为 1 2 * * *（UTC），来自第 3 行。",
        "Run `npm audit` for details.",
        "ql: 设备上没有剩余空间（错误号 28）",
        "[ql3: 已丢弃 1,024 字节的输出：磁盘快满了]",
    ]


def test_a_scripts_own_output_stays_as_it_is(say):
    output = "Deleted old.log.\r\nPermission denied\ntask: {all} done]\nnotify: Failed\n\n"
    assert log_lines.translate(say, output, is_own_job=False) == output


def test_a_logged_failure_gives_the_panels_advice():
    with hints.aimed_at(hints.Target("staging")):
        error = Ql3Error(
            "could not install {packages}; check the names, or set a mirror with `ql3 deps mirror`",
            packages="left-pad",
        )
    shown = log_lines.translate(PanelLanguage("en", "UTC", 0), f"ql: {error}", is_own_job=True)
    assert shown.endswith("left-pad; check the names, or set a Mirror under Dependencies")


def test_a_page_tells_of_a_failed_database_in_the_readers_language(world, monkeypatch):
    def fail(*_):
        raise Unavailable("the database failed: {cause}", cause="disk I/O error")

    visitor = Visitor(world, world.sign_in("olga", "owner"))
    visitor.speak("zh")
    monkeypatch.setattr(world.service, "authenticate", fail)
    text = visitor.get("/tasks", 503).text
    assert text.startswith("数据库")
    assert text.endswith("磁盘读写错误")


def calls_in(*patterns):
    for pattern in patterns:
        for path in translations.PACKAGE.glob(pattern):
            yield from (n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Call))


def test_pulls_and_installs_print_only_sentences_of_the_catalogue(say):
    calls = calls_in("scripts/**/*.py", "qinglong/command.py")
    printed = [call.args[0] for call in calls if ast.unparse(call.func) == "print"]
    assert len(printed) > 25
    assert [ast.unparse(n) for n in printed if isinstance(n, ast.Constant | ast.JoinedStr)] == []
    for message in (node for node in printed if isinstance(node, ast.Call)):
        line = Message(message.args[0].value, **{key.arg: 7 for key in message.keywords})
        assert log_lines.translate(say, str(line), is_own_job=True) == say.message(line) != line


def test_each_warning_of_the_task_command_is_in_the_catalogue():
    scripts = [*RUNTIME.glob("bin/*"), *RUNTIME.glob("lib/*.*")]
    source = "".join(path.read_text() for path in scripts if path.is_file())
    source = re.sub(r'" \\\n +"', " ", source)
    warnings = re.findall(r'(?:ql3_warn "|(?<!f)"(?:ql3?|task|notify): )([^"\s]+ [^"]+)"', source)
    assert len(warnings) > 15
    filled = [re.sub(r"\$(\{[^}]*\}|\w+)", "7", text).removesuffix(r"\n") for text in warnings]
    assert [text for text in filled if not recognize(text)] == []


def test_each_remark_of_the_stand_in_for_pnpm_is_translated(say):
    source = re.sub(r'" \\\n +"', " ", (RUNTIME / "fallback/pnpm").read_text())
    remarks = re.findall(r' say "(.+)"$', source, re.MULTILINE)
    assert len(remarks) > 5
    for remark in remarks:
        text = remark.replace("$real_pnpm", "`x` installs the real one").replace("$remedy", "`x`")
        line = "pnpm: " + text.replace("\\`", "`")
        assert not log_lines.translate(say, line, is_own_job=False).isascii(), line


def test_each_duty_of_the_daemon_is_in_the_catalogue():
    source = (translations.PACKAGE / "daemon/loop.py").read_text()
    duties = re.findall(r'(?:_try\(|_guard\(|^ {12})"([\w -]+)"[:,]', source, re.MULTILINE)
    assert len(duties) > 12
    assert [duty for duty in duties if not recognize(duty)] == []
