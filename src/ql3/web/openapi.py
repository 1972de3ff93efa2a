"""The OpenAPI document, derived from the table of operations."""

from functools import cache
from typing import Any

import msgspec

from ql3 import __version__
from ql3.model.access.credentials import Assurance
from ql3.operations.runs import runs
from ql3.registry import OPERATIONS
from ql3.web import api

_NEEDS = {
    Assurance.DELEGATED: " It needs a token made with `--manage`.",
    Assurance.STRONG: " No token may do this.",
}


class Refusal(msgspec.Struct):
    """`code` is stable. `message` says how to mend the cause."""

    code: str
    message: str


def _content(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


@cache
def document(base: str) -> dict[str, Any]:
    types = [kind for each in OPERATIONS.values() for kind in (each.request_type, each.result_type)]
    (refusal, started, *schemas), components = msgspec.json.schema_components(
        [Refusal, runs.RunResult, *types], ref_template="#/components/schemas/{name}"
    )
    refused = {"default": _content(refusal, "A refusal")}
    paths: dict[str, Any] = {}
    for operation, request, result in zip(
        OPERATIONS.values(), schemas[::2], schemas[1::2], strict=True
    ):
        permission = operation.permission if isinstance(operation.permission, str) else None
        shared = {
            "tags": [operation.name.partition(".")[0]],
            "description": operation.summary
            + (f"\n\nPermission: `{permission}`." if permission else "")
            + _NEEDS.get(operation.assurance, ""),
            "responses": {"200": _content(result, "The result"), **refused},
        }
        body = {"required": True, **_content(request, "The request")}
        paths[operation.path] = {
            "post": {"operationId": operation.name, **shared, "requestBody": body}
        }
        if "GET" in api.methods(operation):
            shape = components[request["$ref"].rpartition("/")[2]]
            parameters = [
                {
                    "name": name,
                    "in": "query",
                    "required": name in shape["required"],
                    "schema": schema,
                }
                for name, schema in shape["properties"].items()
            ]
            paths[operation.path]["get"] = {
                "operationId": f"{operation.name}.get",
                **shared,
                "parameters": parameters,
            }
    hook = {
        "operationId": "hook",
        "tags": ["run"],
        "description": "Start the one Task that the token is limited to.",
    }
    paths["/api/v1/hook"] = {
        "post": {**hook, "responses": {"200": _content(started, "The Run"), **refused}}
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "ql3", "version": __version__},
        "servers": [{"url": base or "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
