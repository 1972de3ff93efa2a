"""Every command that the source offers is filled in by `ql3.model.hints`, and the CLI takes it."""

import ast
import html
import re
import shlex
from functools import cache
from pathlib import Path
from typing import NamedTuple

import click
from babel.messages.pofile import read_po

import ql3
from ql3.cli.program import ql3 as program
from ql3.cli.session import Session
from ql3.model import hints

SOURCE = Path(ql3.__file__).parent
NAMES = "|".join(program.list_commands(None))
COMMAND = re.compile(rf"(?<![\w./-])ql3 (?:{NAMES}|--[a-z-]+)(?![\w-])[^`<\n]*")
IN_BACKTICKS = re.compile(r"`(ql3 [^`]+)`")

NO_HINTS = {
    "ql3 app token ",
    "{path} is not a whole ql3 backup: {cause}",
    "ql3 backup",
    "Give the command after --, as in: ql3 task add tick --cron '* * * * *' -- date",
    "databasePath does not exist; `ql3 init --json` makes one. A cluster takes no command files",
}
"""Prose, a signed text, and examples in help."""
TABLES = ("model/sentences/", "notify/causes.py")
"""Their commands are templates that `Finding.worded` and `Wording.command` fill in."""


class Text(NamedTuple):
    """A string literal of the source that speaks of a command."""

    place: str
    value: str
    is_formatted: bool
    taken_by: str
    """The function whose first argument it is, if any."""
    is_made_at_import: bool


@cache
def texts():
    return [text for path in sorted(SOURCE.rglob("*.py")) for text in texts_of(path)]


def texts_of(path):
    source = path.read_text()
    if not (COMMAND.search(source) or "`ql3 " in source):
        return
    tree = ast.parse(source)
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for node, parent in parents.items():
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            continue
        is_docstring = isinstance(parent, ast.Expr)
        is_help = isinstance(parent, ast.keyword) and parent.arg == "help"
        if is_docstring or is_help or node.value in NO_HINTS:
            continue
        if COMMAND.search(node.value) or IN_BACKTICKS.search(node.value):
            is_first = isinstance(parent, ast.Call) and parent.args[:1] == [node]
            yield Text(
                place=f"{path.relative_to(SOURCE)}:{node.lineno}",
                value=node.value,
                is_formatted=isinstance(parent, ast.JoinedStr),
                taken_by=ast.unparse(parent.func) if is_first else "",
                is_made_at_import=not is_in_function(node, parents),
            )


def is_in_function(node, parents):
    while node := parents.get(node):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            return True
    return False


def is_aimed(text):
    if text.is_formatted:
        return False
    if text.value.startswith("ql3 "):
        return text.taken_by.endswith(".command") or text.place.startswith(TABLES)
    if COMMAND.search(IN_BACKTICKS.sub("", text.value).replace("a ql3 token", "")):
        return False
    # A capital begins the names of Message and of the errors. One made at import has no Target.
    fills = text.taken_by == "hints.sentence" or text.taken_by[:1].isupper()
    return fills and not text.is_made_at_import


def test_no_hint_bypasses_the_target():
    assert len(texts()) > 200
    assert [f"{text.place}: {text.value}" for text in texts() if not is_aimed(text)] == []


def complaint_about(line):
    """Return what the CLI has against a line. Values are not judged, and some may be left out."""
    command = program
    words = shlex.split(line.partition(" && ")[0])[1:]
    context = click.Context(command, obj=Session())
    try:
        while isinstance(command, click.Group):
            _, words, _ = command.make_parser(context).parse_args(words)
            if not words:
                return None if command.invoke_without_command else "no subcommand"
            _, command, words = command.resolve_command(context, words)
            context = click.Context(command, parent=context)
        _, extra, _ = command.make_parser(context).parse_args(words)
    except click.UsageError as error:
        return error.format_message()
    return f"too many arguments: {extra}" if extra else None


def templates():
    for text in texts():
        found = [text.value] if text.value.startswith("ql3 ") else IN_BACKTICKS.findall(text.value)
        yield from ((text.place, template) for template in found)
    for path in sorted(SOURCE.rglob("*.html")):
        found = re.findall(r"""(?:<code>|"command">|hint\(")(ql3 [^<"]+)""", path.read_text())
        yield from ((path.name, html.unescape(template)) for template in found)


def test_the_cli_takes_every_hint():
    target = hints.Target("staging", settings={"root": "/srv/my ql3"})
    complaints = []
    for place, template in templates():
        values = dict.fromkeys(re.findall(r"\{(\w+)\}", template), "two words")
        with hints.aimed_at(target):
            line = hints.command(template, **values | {"options": []})
        if complaint := complaint_about(line):
            complaints.append(f"{place}: {line}: {complaint}")
    assert complaints == []


def test_a_translation_offers_no_command_of_its_own():
    with next(SOURCE.glob("locale/*/*/ql3.po")).open("rb") as file:
        catalogue = read_po(file)
    for entry in list(catalogue)[1:]:
        assert set(IN_BACKTICKS.findall(entry.string)) <= set(IN_BACKTICKS.findall(entry.id))


def test_the_check_sees_a_wrong_command():
    for line in ("ql3 task enabel x", "ql3 why x --when 3", "ql3 why x y", "ql3 task"):
        assert complaint_about(line), line
