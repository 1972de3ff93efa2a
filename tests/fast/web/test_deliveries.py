"""What a webhook's sender can set."""

import asyncio

import pytest
from starlette.requests import Request

from ql3.model.errors import Ql3Error
from ql3.web import deliveries


def read(body, query=b""):
    async def receive():
        return {"type": "http.request", "body": body}

    request = Request({"type": "http", "headers": [], "query_string": query}, receive)
    return asyncio.run(deliveries.read(request))


@pytest.mark.parametrize(
    ("body", "named", "payload"),
    [
        (b'{"parameters": {"A": "x", "N": 1.10}}', {"A": "x", "N": "1.10"}, {}),
        (b'{"A": true, "B": null, "C": {}, "parameters": {"D": ""}}', {}, {"A": "true", "D": ""}),
        (b"A=x+y&B=", {}, {"A": "x y", "B": ""}),
        (b"", {}, {}),
    ],
)
def test_plain_bodies_set_values(body, named, payload):
    delivery = read(body, query=b"Q=1")
    assert (delivery.named, delivery.payload) == (named | {"Q": "1"}, payload)
    assert delivery.fault is None


def test_no_body_is_an_error_for_a_task_without_parameters():
    odd_json = [b'{"parameters": [1]}', b'{"a": "\\ud800"}', b'{"a":' + b"[" * 100_000]
    for body in [b"", b"\xff", b"<xml/>", b"[1]", b"x" * (3 << 20), *odd_json]:
        assert read(body).values({}) == {}


@pytest.mark.parametrize(
    "body",
    [b'{"A": "x=1', b"<a b='1'/>", b"A=%ff", b"text", b"[1]", b"A=" + b"x" * (2 << 20)],
    ids=["cut", "xml", "latin", "text", "array", "large"],
)
def test_a_body_that_cannot_be_read_is_refused_only_for_a_task_with_parameters(body):
    delivery = read(body, query=b"")
    assert delivery.values({}) == {}
    with pytest.raises(Ql3Error, match="the body"):
        delivery.values({"A": "default"})
