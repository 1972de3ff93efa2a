"""The gettext catalogues, and the panel's translation of messages and schedules."""

import ast
import gettext
from string import Formatter

import pytest
import translations

from ql3.model.adoption import Source, TaskRow
from ql3.model.errors import Invalid, NotFound
from ql3.model.messages import Message
from ql3.model.schedules.schedule_kinds import SCHEDULES
from ql3.model.schedules.timing import Timing
from ql3.operations.tasks.adoption_reports import Report, ReportLine
from ql3.web.import_rows import restore_messages
from ql3.words.language import Language

every_catalog = pytest.mark.parametrize(
    "path", translations.CATALOGS, ids=lambda path: path.parent.parent.name
)


@pytest.fixture
def say():
    return Language("zh", "UTC", 0)


def translated(path):
    """Return a `.po` file's translations by template."""
    return {
        entry.id: entry.string for entry in translations.read(path) if entry.id and entry.string
    }


def parameters(template):
    """Return a template's parameters, each with its conversion and format spec."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError:  # A template without parameters is plain text, and may hold a lone brace.
        return set()
    return {(name, conversion, spec) for _, name, spec, conversion in parts if name}


def cron_spec(expression):
    (spec,) = Timing(cron=[expression], timezone="UTC").specs()
    return spec


@every_catalog
def test_the_compiled_catalog_matches_its_source(path):
    with path.with_suffix(".mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)._catalog
    del compiled[""]  # The header.
    assert compiled == translated(path), "run `make translations`"


@every_catalog
def test_each_translation_has_the_parameters_of_its_template(path):
    mismatched = [
        template
        for template, translation in translated(path).items()
        if parameters(template) != parameters(translation)
    ]
    assert mismatched == []


@every_catalog
def test_every_template_is_translated_and_none_is_left_over(path):
    templates = translations.templates()
    assert templates - translated(path).keys() == set()
    assert translated(path).keys() - templates == set()


def is_template(argument):
    """Return whether an argument is a literal, or passes on a Message that was made elsewhere."""
    match argument:
        case ast.Constant():
            return True
        case ast.Attribute(attr="message" | "template") | ast.Name(id="message" | "template"):
            return True
        case ast.Call(func=ast.Name(id="Message")):
            return True
    return False


def test_every_error_and_message_is_made_from_a_literal_template():
    offenders = [
        f"{path}:{argument.lineno}"
        for path, argument in translations.python_arguments()
        if not is_template(argument) and path.name != "errors.py"
    ]
    assert offenders == []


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
def test_a_schedule_reads_in_chinese(say, expression, sentence):
    assert say.schedule(cron_spec(expression)) == sentence


def test_an_error_is_translated_by_its_template(say):
    with pytest.raises(Invalid) as refused:
        SCHEDULES.normalize(cron_spec("0 24 * * *"), 0)
    assert say.error(refused.value) == "expression：小时字段：24 超出范围，请使用 0 到 23"


def test_a_nested_message_is_translated_and_users_text_is_not(say):
    message = Message("{subject}: {problem}", subject="Accept", problem=Message("choose a file"))
    assert say.message(message) == "Accept：请选择文件"


def test_plain_text_is_looked_up_as_a_whole(say):
    assert say.message("choose a file") == "请选择文件"
    assert say.message("choose a file {now}") == "choose a file {now}"
    assert say.message("") == ""


def test_a_task_is_called_by_name_except_in_a_command():
    say = Language("en", "UTC", 0)
    say.names["db"] = "Backup"
    error = NotFound("there is no Run of {task}; try `ql3 task run {task}`", task="db")
    assert say.error(error) == "There is no Run of Backup; try `ql3 task run db`"


def test_a_report_gets_back_the_messages_of_its_source(say):
    message = Message("the request is over {size}; split it", size="1 MiB")
    source = Source(name="crontab", tasks=[TaskRow(row="1", reasons=[message])], notes=[message])
    line = ReportLine(row="1", kind="task", id="job", fate="new", reasons=[str(message)])
    report = Report(lines=[line], notes=[str(message), "another note"])
    restore_messages(report, source)
    assert [say.message(reason) for reason in line.reasons] == ["上传的内容超过 1 MiB"]
    assert [say.message(note) for note in report.notes] == ["上传的内容超过 1 MiB", "another note"]
