"""The models of types and of tensor sources."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from pydantic import (
    Field,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_serializer,
)
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType

from graphc_schema.diagnostics.wording import nearest
from graphc_schema.spec.forms import (
    ArrayValue,
    Doc,
    Expected,
    Expression,
    Model,
    as_json,
    by_type,
    choose,
    tag,
)

GAP = re.compile(r"\{([^\W\d][\w.]*)\}")
"""In the name of a file or of a key: a param to fill in."""


class TensorType(Model):
    """A dtype and a shape."""

    noun = "a type"

    dtype: StrictStr = Field(description="A dtype such as `f32`, or a string param that names one.")
    shape: Expression = Field(default=[], description="A list of static sizes.")


type_form = by_type(text=str, mapping=dict | TensorType)


Type: TypeAlias = Annotated[
    Annotated[StrictStr, tag("text")] | Annotated[TensorType, tag("mapping")],
    choose("a type, such as `f32[2, 3]`", type_form),
]


def _array_or_expression(value: Any) -> str | None:
    return "array" if hasattr(value, "__array__") else "expression"


def _array_as_json(value: ArrayValue) -> dict[str, Any]:
    from graphc_schema.types.arrays import info_of

    array = value.__array__()
    return {"type": str(info_of(array)), "value": as_json(array.tolist())}


_Array: TypeAlias = Annotated[
    SkipJsonSchema[ArrayValue], PlainSerializer(_array_as_json, when_used="json"), tag("array")
]
TaggedExpression: TypeAlias = Annotated[Expression, tag("expression")]


class ValueSource(Model):
    """A literal or an expression, as a given type."""

    noun = "a tensor source"

    value: Annotated[TaggedExpression | _Array, choose("an expression", _array_or_expression)] = (
        Field(
            description=(
                "A literal, or an expression that depends on no input. A scalar fills the shape."
            )
        )
    )
    type: Type | None = Field(default=None, description="The dtype and shape to give the value.")
    doc: Doc = None

    @model_serializer(mode="wrap", when_used="json")
    def _with_one_type(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """An array comes out with its own type, which the source's replaces."""
        data = serialize(self)
        if isinstance(array := data.get("value"), dict):
            data |= {"value": array["value"], "type": data.get("type") or array["type"]}
        return data


class FileSource(Model):
    """A tensor, or a record of them, from a weight file or a table."""

    noun = "a tensor source"

    file: StrictStr = Field(
        description="A `.npy`, `.npz`, `.safetensors`, `.csv`, `.tsv` or `.parquet` file, relative "
        "to the spec or as `hf://owner/model[@revision]/file`. `{name}` is filled from a param."
    )
    key: StrictStr | None = Field(
        default=None, description="One tensor's key, or the prefix of a record's keys."
    )
    column: StrictStr | None = Field(
        default=None, description="The heading of a table's column, which gives a vector."
    )
    columns: Annotated[StrictStr | list[StrictStr], Expected("headings, as text")] | None = Field(
        default=None,
        description="Columns of a table, which give a matrix: headings, `first..last` or `-other`.",
    )
    missing: (
        Annotated[
            StrictInt | StrictFloat | Literal["nan"],
            Expected("a number"),
            PlainSerializer(as_json, when_used="json"),
        ]
        | None
    ) = Field(default=None, description="What stands for each value that a table lacks.")
    type: Type | None = Field(
        default=None, description="Must match the shape; converts between float dtypes."
    )
    doc: Doc = None


def _source_form(value: Any) -> str | None:
    if isinstance(value, dict):
        is_file = "value" not in value and (
            value.keys() & {"file", "key", "column", "columns"} or nearest("file", map(str, value))
        )
        return "file" if is_file else "value"
    if isinstance(value, FileSource | ValueSource):
        return "file" if isinstance(value, FileSource) else "value"
    return _array_or_expression(value)


if TYPE_CHECKING:
    TensorSource: TypeAlias = Expression | ValueSource | FileSource | ArrayValue
else:
    TensorSource = TypeAliasType(
        "TensorSource",
        Annotated[
            TaggedExpression
            | Annotated[ValueSource, tag("value")]
            | Annotated[FileSource, tag("file")]
            | _Array,
            choose("a tensor source", _source_form),
        ],
    )
