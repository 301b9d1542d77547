"""The pieces from which the schemas of hand-written files are built, and those schemas as editors read them."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from synth.io.documents import brief
from synth.io.units import parse_bandwidth, parse_size, parse_time

MAX_NAME_LENGTH = 200
_SCALAR: dict[str, Any] = {"type": ["string", "number"]}


class Section(BaseModel):
    """A mapping in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


def _name(value: Any) -> str:
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not text.strip() or not text.isprintable() or len(text) > MAX_NAME_LENGTH:
        raise ValueError(f"expected a name of 1 to {MAX_NAME_LENGTH} printable characters, not {brief(value)}")
    return text


def number_or_name(value: Any) -> int | str:
    if type(value) is int and value >= 0:
        return value
    if not isinstance(value, str):
        raise ValueError(f"expected a position (0, 1, 2, ...) or a name, not {brief(value)}")
    return int(value) if _name(value).isdecimal() else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a whole number, not {str(value).lower()}")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, BeforeValidator(_name)]
Index = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Size = Annotated[int, BeforeValidator(parse_size)]
Bandwidth = Annotated[float, BeforeValidator(parse_bandwidth)]
Seconds = Annotated[float, BeforeValidator(parse_time)]
# Marks a list that may be written as its only item.
OneOrMore = BeforeValidator(_listed)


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
