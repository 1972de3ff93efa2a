"""The OpenAPI document, derived from the registry of operations."""

from functools import cache
from typing import Any

import msgspec

from ql3 import __version__
from ql3.model.access.credentials import Assurance
from ql3.operations.operation import Operation
from ql3.operations.runs import runs
from ql3.registry import OPERATIONS
from ql3.web import api

Json = dict[str, Any]

_ASSURANCE_NOTES = {
    Assurance.DELEGATED: " It needs a token made with `--manage`.",
    Assurance.STRONG: " No token may do this.",
}


class Refusal(msgspec.Struct):
    """`code` is stable. `message` says how to mend the cause, and `parameters` are its values."""

    code: str
    message: str
    parameters: dict[str, Any]


class _Schemas:
    """The JSON Schemas of all requests and results, made together so that they share parts."""

    def __init__(self) -> None:
        types: list[object] = [Refusal, runs.RunResult]
        for operation in OPERATIONS.values():
            types += [operation.request_type, operation.result_type]
        schemas, self.components = msgspec.json.schema_components(
            types, ref_template="#/components/schemas/{name}"
        )
        self._by_type = dict(zip(types, schemas, strict=True))

    def content(self, body_type: object, description: str) -> Json:
        """Describe a JSON body."""
        schema = self._by_type[body_type]
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    def responses(self, result_type: object, description: str) -> Json:
        """Describe the two answers of a route: its result, and a refusal."""
        return {
            "200": self.content(result_type, description),
            "default": self.content(Refusal, "A refusal"),
        }

    def query_parameters(self, request_type: object) -> list[Json]:
        """Describe the fields of a flat request as the parameters of a query."""
        _, _, component_name = self._by_type[request_type]["$ref"].rpartition("/")
        component = self.components[component_name]
        required = component["required"]
        return [
            {"name": name, "in": "query", "required": name in required, "schema": schema}
            for name, schema in component["properties"].items()
        ]


@cache
def document(base: str) -> Json:
    """Return the document for an API that is served under the path `base`."""
    schemas = _Schemas()
    paths = {operation.path: _path_item(operation, schemas) for operation in OPERATIONS.values()}
    paths["/api/v1/hook"] = {
        "post": {
            "operationId": "hook",
            "tags": ["run"],
            "description": (
                "Start the one Task that the token is limited to. Its parameters are set by the "
                "query, by the fields of a form or a JSON object, or by that object's `parameters`."
            ),
            "responses": schemas.responses(runs.RunResult, "The Run"),
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "ql3", "version": __version__},
        "servers": [{"url": base or "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _path_item(operation: Operation[Any, Any], schemas: _Schemas) -> Json:
    """Describe an operation's POST, and its GET if it has one."""
    group, _, _ = operation.name.partition(".")
    shared: Json = {
        "tags": [group],
        "description": _description(operation),
        "responses": schemas.responses(operation.result_type, "The result"),
    }
    body = {"required": True, **schemas.content(operation.request_type, "The request")}
    item = {"post": {"operationId": operation.name, **shared, "requestBody": body}}
    if "GET" in api.methods(operation):
        parameters = schemas.query_parameters(operation.request_type)
        item["get"] = {"operationId": f"{operation.name}.get", **shared, "parameters": parameters}
    return item


def _description(operation: Operation[Any, Any]) -> str:
    """Return an operation's summary, with what a caller needs for it."""
    description = operation.summary
    if isinstance(operation.permission, str):
        description += f"\n\nPermission: `{operation.permission}`."
    return description + _ASSURANCE_NOTES.get(operation.assurance, "")
