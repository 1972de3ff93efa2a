"""No secret reaches a log, wherever the reads cut the output."""

import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ql3.model.masks import masks_of_values
from ql3.runner.masking import MARK, Masker

ABSENT = [b"absent%d" % number * times for number in range(10, 99) for times in (1, 2)]
"""Enough short and long secrets that a Masker reads samples, rather than search for each."""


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


@st.composite
def secrets_and_text(draw):
    """Draw secrets that hold and overlap each other, and a text made of their stretches."""
    source = draw(words("ab", 40, 40) | words("abcdefgh", 40, 40))

    def stretches(shortest):
        places = st.tuples(st.integers(0, 30), st.integers(shortest, 24))
        return places.map(lambda place: source[place[0] :][: place[1]])

    secrets = draw(st.lists(stretches(6), max_size=6))
    text = draw(st.lists(stretches(1) | st.sampled_from([b"x", source, *secrets]), max_size=6))
    return secrets, b"".join(text)


@settings(max_examples=1000)
@given(secrets_and_text(), st.lists(st.integers(0, 150)), st.sampled_from([[], ABSENT]))
def test_every_chunking_masks_exactly_the_bytes_of_the_secrets(drawn, cuts, others):
    secrets, text = drawn
    masker = Masker(others + secrets[::2])
    assert masker.mask(text) == masked_whole(text, secrets[::2])

    masker.add(secrets[1::2])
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
    masker = Masker(mask.encode() for mask in masks_of_values([value]))
    return masker.mask(text.encode()).decode()


def test_secrets_that_are_added_join_those_of_the_stream():
    masker = Masker([b"secret"])
    assert masker.feed(b"latest sec") == b"latest "
    masker.add([b"latest", *ABSENT])
    assert masker.mask(b"latest, a sec") == b"***, a sec"
    assert masker.feed(b"ret latest.") == b"*** ***."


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
    texts = masks_of_values([value])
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
