"""No secret reaches a log, wherever the reads cut the output."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ql3.model.masks import masks
from ql3.model.variables import VariableEntry
from ql3.runner.masking import MARK, Masker


def words(alphabet, min_size, max_size):
    return st.text(alphabet, min_size=min_size, max_size=max_size).map(str.encode)


def masked_whole(text, secrets):
    """Mask a text the slow way, with one mark for each stretch of occurrences that overlap."""
    output = b""
    covered = 0
    for position in range(len(text)):
        ends = [position + len(secret) for secret in secrets if text.startswith(secret, position)]
        end = max(ends, default=0)
        if position >= covered:
            output += MARK if end else text[position : position + 1]
        covered = max(covered, end)
    return output


@settings(max_examples=1000)
@given(
    st.lists(words("ab", 1, 6), max_size=4),
    words("abc", 0, 40) | words("ab", 10, 40),
    st.lists(st.integers(0, 40)),
)
def test_every_chunking_masks_exactly_the_bytes_of_the_secrets(secrets, text, cuts):
    masker = Masker(secrets)
    output = b"".join(
        masker.feed(text[start:end]) for start, end in pairwise([0, *sorted(cuts), None])
    )
    assert output + masker.feed(b"", last=True) == masked_whole(text, secrets)


def test_only_what_may_start_a_secret_is_held_back():
    masker = Masker([b"secret"])
    assert [masker.feed(data) for data in (b"one\n", b"a sec", b"ond ", b"secret")] == [
        b"one\n",
        b"a ",
        b"second ",
        MARK,
    ]


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        ("short", set()),
        ("sixsix", {"sixsix"}),
        ("key=0123456789;on=true", {"key=0123456789;on=true", "key=0123456789", "0123456789"}),
        (
            "line one\nline two",
            {"line one\nline two", r"line one\nline two", "line one", "line two"},
        ),
        (" padded \r", {" padded \r", r" padded \r", "padded"}),
        ('pass"wörd', {'pass"wörd', r"pass\"wörd", r"pass\"w\u00f6rd"}),
    ],
)
def test_an_entry_is_masked_with_its_lines_and_long_parts_but_nothing_short(value, hidden):
    assert masks([VariableEntry(1, value)]) == hidden
