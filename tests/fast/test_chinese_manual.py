"""The manual's Chinese pages keep up with their English originals.

`tests/slow/cli/test_manual.py` runs the English commands, and follows the links of both.
"""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TRANSLATION_NOTE = re.compile(r"^> 本页由模型译自\[英文版\]\((.*?)\)", re.MULTILINE)


@pytest.fixture(params=sorted(DOCS.glob("zh/*.md")), ids=lambda path: path.name)
def chinese(request):
    return request.param


@pytest.fixture
def english(chinese):
    """The page that the Chinese one names as its original."""
    note = TRANSLATION_NOTE.search(chinese.read_text())
    assert note, "the page must say that a model translated it, and from which page"
    return (chinese.parent / note.group(1)).resolve()


def examples(page):
    """Yield the lines of a page's code blocks. A command loses its comment, which is translated."""
    for language, block in CODE_BLOCK.findall(page.read_text()):
        for line in block.splitlines():
            yield shlex.split(line, comments=True) if language == "sh" else line


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def code_in_sentences(page):
    return set(re.findall(r"`([^`]+)`", prose(page)))


def outline(page):
    """Return the marks that begin a page's headings, table rows and list items, in order."""
    return re.findall(r"^(#+|\||-|\d+\.) ", prose(page), re.MULTILINE)


def test_the_english_page_links_back(chinese, english):
    [link] = re.findall(r"\[简体中文\]\((.*?)\)", english.read_text())
    assert (english.parent / link).resolve() == chinese.resolve()


def test_the_examples_are_the_same(chinese, english):
    assert list(examples(chinese)) == list(examples(english))


def test_the_same_commands_options_and_names_are_mentioned(chinese, english):
    assert code_in_sentences(chinese) == code_in_sentences(english)


def test_no_section_row_or_step_is_missing(chinese, english):
    assert outline(chinese) == outline(english)


def test_the_chinese_readme_lists_the_page(chinese):
    assert f"](docs/zh/{chinese.name})" in (DOCS.parent / "README.zh.md").read_text()
