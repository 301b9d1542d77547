"""JSON Schemas for editors, which accept the same short forms as the readers."""

from __future__ import annotations

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

_SCALAR: dict[str, Any] = {"type": ["string", "number"]}


class _AsWritten(GenerateJsonSchema):
    """A validator that runs first widens what may be written: a unit, a lone item for a list, a word for a section."""

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        inner = self.generate_inner(schema["schema"])
        if schema["function"]["function"].__name__ == "_not_boolean":
            return inner
        if schema["function"]["function"].__name__ == "_listed":
            return {"anyOf": [inner, inner.get("items", {})]}
        return (
            {"anyOf": [inner, _SCALAR]} if inner.get("type") not in ("string", "number", "integer") else dict(_SCALAR)
        )

    def function_plain_schema(self, schema: Any) -> dict[str, Any]:
        return dict(_SCALAR)


def json_schema(kind: Any, title: str) -> dict[str, Any]:
    schema = TypeAdapter(kind).json_schema(schema_generator=_AsWritten)
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "title": title}
