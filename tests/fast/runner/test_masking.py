"""No secret reaches a log, wherever the reads cut the output."""

import random
import time
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ql3.model.masks import masks
from ql3.model.variables import VariableEntry
from ql3.runner.masking import MARK, Masker

ABSENT = [b"absent%d" % number for number in range(300)]
"""Enough secrets that a Masker uses its index."""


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
    st.sampled_from([[], ABSENT]),
)
def test_every_chunking_masks_exactly_the_bytes_of_the_secrets(secrets, text, cuts, others):
    masker = Masker(secrets + others)
    output = b"".join(
        masker.feed(text[start:end]) for start, end in pairwise([0, *sorted(cuts), None])
    )
    assert output + masker.feed(b"", last=True) == masked_whole(text, secrets)


@pytest.mark.parametrize("others", [[], ABSENT], ids=["few", "many"])
def test_only_what_may_start_a_secret_is_held_back(others):
    masker = Masker([b"secret", *others])
    assert [masker.feed(data) for data in (b"one\n", b"a sec", b"ond ", b"secret")] == [
        b"one\n",
        b"a ",
        b"second ",
        MARK,
    ]


def masked(value, text):
    masker = Masker(mask.encode() for mask in masks([VariableEntry(1, value)]))
    return masker.mask(text.encode()).decode()


def test_secrets_that_are_added_join_those_of_the_stream():
    masker = Masker([b"secret"])
    assert masker.feed(b"later sec") == b"later "
    masker.add([b"later", *ABSENT])
    assert masker.mask(b"later, a sec") == b"***, a sec"
    assert masker.feed(b"ret later.") == b"*** ***."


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
    texts = masks([VariableEntry(1, value)])
    assert texts >= hidden
    assert all(len(text) >= 6 for text in texts)


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("first1&second2&third3", "first1 second2 third3", "*** *** ***"),
        ("13800138000#p@ssw0rd", "13800138000 p@ssw0rd", "*** ***"),
        ("first1|second2;third3@fourth4", "first1 second2 third3 fourth4", "*** *** *** ***"),
        ("alice1@example.com#qwerty", "alice1 at example.com: qwerty", "*** at example.com: ***"),
        ("t0ken-1#android#debug=true", "android debug=true t0ken-1", "android debug=true ***"),
        ("postgres://app:p%40ss%2Fword@db/app", "app p%40ss%2Fword p@ss/word", "app *** ***"),
        ("https://t0ken-1@example.com/", "t0ken-1 example.com", "*** example.com"),
        ("ab+c/d e=", "ab%2Bc%2Fd%20e%3D ab%2Bc/d%20e%3D ab%2Bc%2Fd+e%3D", "*** *** ***"),
    ],
)
def test_the_parts_that_scripts_print_are_masked_and_ordinary_words_are_not(value, text, expected):
    assert masked(value, text) == expected


def test_a_long_value_gets_one_mark_in_any_spelling():
    token = random.Random(0).randbytes(400).hex()
    value = f"{token};it's={token[::-1]};"
    text = f"{value} {value.replace(';', '%3B').replace('=', '%3D')} {token}"
    assert masked(value, text) == "*** *** ***"


def test_a_thousand_entries_cost_about_as_much_as_a_hundred():
    generator = random.Random(0)
    entries = [
        VariableEntry(number, f"pt_key=AAJ{generator.randbytes(500).hex()};pt_pin=user{number};")
        for number in range(1000)
    ]
    log = b"12:00:00 pt_key=AAJ is not valid, says request 12345\n" * 5000

    def seconds_to_mask(count):
        masker = Masker(mask.encode() for mask in masks(entries[:count]))
        start = time.process_time()
        assert masker.feed(log) == log
        return time.process_time() - start

    assert seconds_to_mask(1000) < 4 * seconds_to_mask(100)
