"""The shapes that recur in the models: expressions, sections, and the base of every mapping.

A union is told apart by a look at the value, so that a mistake gives one error, in the alternative
that was meant. The labels of alternatives start with `TAG`, which sets them off in an error's path.
"""

import math
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Protocol,
    TypeAlias,
    TypeVar,
    runtime_checkable,
)

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    Tag,
    ValidationInfo,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import CoreSchema, PydanticCustomError, core_schema
from typing_extensions import TypeAliasType

from graphc_schema.spec.assembly import is_ignored

TAG = "\0"
FROM_FILE = {"from_file": True}

_Value = TypeVar("_Value")
EXPRESSION_KEYS = frozenset({"times", "while", "until", "else"})


def tag(label: str) -> Tag:
    return Tag(TAG + label)


def choose(expected: str, pick: Callable[[Any], str | None]) -> Discriminator:
    """`pick` gives the label of the alternative that a value is meant as."""

    def choice(value: Any) -> str | None:
        label = pick(value)
        return label and TAG + label

    return Discriminator(choice, custom_error_type="expected", custom_error_message=expected)


def by_type(**types: type | UnionType) -> Callable[[Any], str | None]:
    """For `choose`: the first label whose type the value has."""
    return lambda value: next((label for label in types if isinstance(value, types[label])), None)


class Expected:
    """Gives one error, which names what was expected, for whatever is wrong inside a value."""

    def __init__(self, description: str) -> None:
        self._description = description

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.custom_error_schema(
            handler(source), "expected", custom_error_message=self._description
        )


@runtime_checkable
class ArrayValue(Protocol):
    """A numpy array, in a spec that is made in Python."""

    def __array__(self) -> Any: ...


def as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, but the expressions `nan` and `inf` mean them."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _item(value: Any) -> Any:
    if getattr(value, "shape", None) != () or not isinstance(item := value.item(), int | float):
        raise ValueError("it is no number of numpy's")
    return item


Doc: TypeAlias = Annotated[StrictStr | None, Field(description="Free text.")]
# pydantic would make a float of numpy's integers and bools.
_NumpyScalar: TypeAlias = SkipJsonSchema[Annotated[bool | int | float, PlainValidator(_item)]]
Scalar: TypeAlias = StrictStr | StrictBool | StrictInt | StrictFloat | _NumpyScalar

if TYPE_CHECKING:
    Expression: TypeAlias = str | bool | int | float | list["Expression | None"]
    ParamValue: TypeAlias = str | bool | int | float | list["ParamValue"]
else:
    Expression = TypeAliasType(
        "Expression",
        Annotated[
            Scalar | list["Expression | None"],
            Expected("an expression"),
            PlainSerializer(as_json, when_used="json"),
        ],
    )
    ParamValue = TypeAliasType(
        "ParamValue",
        Annotated[
            Scalar | list["ParamValue"], Expected("a number, a bool, a string or a list of them")
        ],
    )

_OneEntry: TypeAlias = Annotated[dict[str, _Value], Field(min_length=1, max_length=1)]
_IGNORING = BeforeValidator(
    lambda section: {key: section[key] for key in section if not is_ignored(key)}
)
_MAPPING_OR_LIST = by_type(mapping=dict, list=list | tuple)
_SECTION_FORM = choose("a mapping, or a list of one-entry mappings", _MAPPING_OR_LIST)
_NameOrEntry: TypeAlias = Annotated[
    Annotated[str, tag("name")] | Annotated[_OneEntry[_Value], tag("entry")],
    choose("a name, or a one-entry mapping", by_type(name=str, entry=dict)),
]
_Mapping: TypeAlias = Annotated[dict[str, _Value], _IGNORING, tag("mapping")]

Section: TypeAlias = Annotated[
    _Mapping[_Value] | Annotated[list[_OneEntry[_Value]], tag("list")], _SECTION_FORM
]
"""Names and their values. The list form gives them an order."""

SectionWithNames: TypeAlias = Annotated[
    _Mapping[_Value] | Annotated[list[_NameOrEntry[_Value]], tag("list")], _SECTION_FORM
]
"""A section whose list form also takes bare names."""


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        arbitrary_types_allowed=True,
        ser_json_inf_nan="constants",
    )

    noun: ClassVar[str]
    """What messages call a mapping of this kind."""

    @classmethod
    @cache
    def file_keys(cls) -> dict[str, str]:
        """The field behind each key of a file."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}

    @classmethod
    @cache
    def required_keys(cls) -> frozenset[str]:
        return frozenset(
            key for key, name in cls.file_keys().items() if cls.model_fields[name].is_required()
        )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """Drops ignored keys and empty sections. Wrong keys make one error, which names the
        model."""
        if not isinstance(data, dict):
            return data
        required, from_file = cls.required_keys(), info.context is FROM_FILE
        spelled = {} if from_file else {name: key for key, name in cls.file_keys().items()}
        given = {spelled.get(key, key): value for key, value in data.items() if not is_ignored(key)}
        unknown = [str(key) for key in given if key not in cls.file_keys()]
        missing = sorted(required - given.keys())
        if unknown or missing:
            context = {"model": cls, "noun": cls.noun, "unknown": unknown, "missing": missing}
            raise PydanticCustomError(
                "keys", "{noun} has the unknown keys {unknown}, and lacks {missing}", context
            )
        if from_file and (
            empty := [key for key in given if key in EXPRESSION_KEYS and given[key] is None]
        ):
            raise PydanticCustomError("empty", "`{key}` has no expression", {"key": empty[0]})
        return {key: value for key, value in given.items() if value is not None or key in required}
