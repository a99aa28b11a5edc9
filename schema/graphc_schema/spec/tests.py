"""The model of an entry of `tests`."""

import re
from typing import Annotated, Any, TypeAlias

from pydantic import Field, StrictInt, StrictStr

from graphc_schema.spec.forms import Doc, Expected, Model, ParamValue, Section, choose, tag
from graphc_schema.spec.tensors import FileSource, TensorSource

_FILE_NAME = re.compile(r".*\.(npy|npz|safetensors|json|csv|tsv|parquet)", re.IGNORECASE)


def _data_form(value: Any) -> str | None:
    """A tensor may be named `file`, so the suffix decides."""
    if isinstance(value, str):
        return None
    file = value.get("file") if isinstance(value, dict) else None
    is_file = isinstance(file, str) and _FILE_NAME.fullmatch(file)
    return "file" if is_file or isinstance(value, FileSource) else "section"


_File: TypeAlias = Annotated[FileSource, tag("file")]
_DATA_FORM = choose("tensors by name, or `{file: PATH}`", _data_form)
_Given: TypeAlias = Annotated[Annotated[Section[TensorSource], tag("section")] | _File, _DATA_FORM]
_Wanted: TypeAlias = Annotated[
    Annotated[Section[TensorSource | None], tag("section")] | _File, _DATA_FORM
]
_Choices: TypeAlias = Annotated[
    list[ParamValue], Field(min_length=1), Expected("a list of one or more values for the param")
]
_Words: TypeAlias = Annotated[StrictStr, Field(pattern=r"\S")]
_Failure: TypeAlias = Annotated[
    _Words | Annotated[list[_Words], Field(min_length=1)],
    Expected("an error's code, a part of its message, or a list of those"),
]


class Test(Model):
    """A run of the program or of one graph, and what it must give."""

    __test__ = False
    noun = "a test"

    name: StrictStr | None = Field(default=None, description="What reports call the test.")
    graph: StrictStr | None = Field(
        default=None, description="The graph to call, in place of the whole program."
    )
    graphs: Section[StrictStr] = Field(
        default={}, description="The graphs or built-ins to pass to `graph`, by name."
    )
    params: Section[ParamValue] = Field(
        default={}, description="Values for params, or to pin sizes."
    )
    matrix: Section[_Choices] = Field(
        default={}, description="Lists of values for params. The test runs for each combination."
    )
    inputs: _Given = Field(
        default={}, description="The inputs, converted to their types, or a file of them."
    )
    runs: StrictInt = Field(
        default=1, ge=1, description="Runs of one session; the last is checked."
    )
    expect: _Wanted = Field(
        default={},
        description="The expected outputs, or a file of them. `--update` fills in a null.",
    )
    variables: _Wanted = Field(
        default={}, description="The expected variables after the last run, or a file of them."
    )
    fails: _Failure | None = Field(
        default=None,
        description="The error that the build or the run must give: a code such as `G0803`, a "
        "part of the message, or a list of those.",
    )
    rtol: float = Field(default=1e-5, ge=0, strict=True, description="The relative tolerance.")
    atol: float = Field(default=1e-6, ge=0, strict=True, description="The absolute tolerance.")
    doc: Doc = None
