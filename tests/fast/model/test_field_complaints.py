"""The words in which a value outside its bounds is refused."""

from typing import Annotated

import pytest
from msgspec import Meta

from ql3.model.errors import Invalid
from ql3.model.fields import MAX_REVISION, RevisionNumber, convert


@pytest.mark.parametrize(
    ("number", "message"),
    [(0, "must be at least 1"), (MAX_REVISION + 1, f"must be at most {MAX_REVISION}")],
)
def test_a_number_out_of_bounds_is_told_its_bound(number, message):
    with pytest.raises(Invalid, match=message):
        convert(number, RevisionNumber)


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        ([], Annotated[list[str], Meta(min_length=1)], "must not be empty"),
        ([1, 2, 3], Annotated[list[int], Meta(max_length=2)], "takes at most 2 entries"),
        ("a", Annotated[str, Meta(min_length=8)], "needs at least 8 characters"),
        ("a", Annotated[str, Meta(pattern="^[0-9]$")], "is not written as this field requires"),
        ([], int | str | None, "expected a whole number or expected text"),
    ],
)
def test_no_complaint_is_left_in_the_librarys_words(value, kind, message):
    with pytest.raises(Invalid, match=f"^{message}$"):
        convert(value, kind)
