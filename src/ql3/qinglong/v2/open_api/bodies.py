"""The parts of requests that several routes share."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ql3.model.fields import MAX_INTEGER
from ql3.qinglong.v2.crons import MAX_LABEL_LENGTH, MAX_LABELS

Id = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Ids = Annotated[list[Id], Meta(max_length=10_000)]
NonEmpty = Annotated[str, Meta(min_length=1)]
_Label = Annotated[str, Meta(min_length=1, max_length=MAX_LABEL_LENGTH)]


class Body(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A request in which an unknown field is refused, as 2.x refuses it."""


class Query(msgspec.Struct, kw_only=True):
    """A request in which unknown fields are ignored, because clients add some, such as `t`."""


class Search(Query, kw_only=True):
    """A request for the rows that hold a text."""

    text: str = msgspec.field(default="", name="searchValue")


class ById(Query, kw_only=True):
    """A request about one row."""

    id: Id


class Labels(Body, kw_only=True):
    """Labels to add to some rows, or to remove from them."""

    ids: Ids
    labels: Annotated[list[_Label], Meta(max_length=MAX_LABELS)]
