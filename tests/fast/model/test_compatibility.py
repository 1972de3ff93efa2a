"""JSON between releases: unknown fields are skipped, and defaults are left out."""

from typing import Annotated, Literal

import msgspec
import pytest

from ql3.model.compatibility import decode_leniently, without_defaults
from ql3.model.errors import Unsupported
from ql3.model.fields import Record
from ql3.model.json_text import to_json


class Circle(Record, tag_field="kind", tag="circle"):
    radius: int = 1


class Square(Record, tag_field="kind", tag="square"):
    side_length: int = 1


class Drawing(Record):
    state: Literal["draft", "final"] = "draft"
    shapes: list[Circle | Square] = []
    named: dict[str, Circle] = {}
    frame: Annotated[Square, msgspec.Meta(description="The border.")] | None = None
    preview: bytes = b""
    title: str | None = "Untitled"


DRAWING = Drawing(
    shapes=[Circle(radius=2), Square(side_length=3)],
    named={"sun": Circle()},
    frame=Square(),
    preview=b"\xff",
    title=None,
)


def test_unknown_fields_are_skipped_at_every_depth():
    fields = msgspec.to_builtins(DRAWING)
    for struct in (fields, *fields["shapes"], fields["named"]["sun"], fields["frame"]):
        struct["novelty"] = [1]
    assert decode_leniently(to_json(fields), Drawing) == DRAWING


@pytest.mark.parametrize("fields", [{"state": "framed"}, {"shapes": [{"kind": "star"}]}])
def test_an_unknown_value_asks_for_an_upgrade(fields):
    with pytest.raises(Unsupported, match="upgrade"):
        decode_leniently(to_json(fields), Drawing)


def test_a_missing_tag_is_not_guessed():
    with pytest.raises(Unsupported):
        decode_leniently(to_json({"shapes": [{"sideLength": 3}]}), Drawing)


def test_defaults_are_left_out_at_every_depth_and_nothing_is_lost():
    fields = without_defaults(DRAWING)
    assert fields == {
        "shapes": [{"kind": "circle", "radius": 2}, {"kind": "square", "sideLength": 3}],
        "named": {"sun": {"kind": "circle"}},
        "frame": {"kind": "square"},
        "preview": b"\xff",
        "title": None,
    }
    assert msgspec.json.decode(to_json(fields), type=Drawing) == DRAWING
