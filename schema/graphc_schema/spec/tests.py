"""The model of an entry of `tests`."""

from pydantic import Field, StrictInt, StrictStr

from graphc_schema.spec.forms import Doc, Model, ParamValue, Section
from graphc_schema.spec.tensors import TensorSource


class Test(Model):
    """A run of the program, and what it must give."""

    __test__ = False
    noun = "a test"

    name: StrictStr | None = Field(default=None, description="What reports call the test.")
    params: Section[ParamValue] = Field(
        default={}, description="Values for params, or to pin sizes."
    )
    inputs: Section[TensorSource] = Field(
        default={}, description="The inputs, converted to their types."
    )
    runs: StrictInt = Field(
        default=1, ge=1, description="Runs of one session; the last is checked."
    )
    expect: Section[TensorSource] = Field(default={}, description="The expected outputs.")
    variables: Section[TensorSource] = Field(
        default={}, description="The expected variables, after the last run."
    )
    rtol: float = Field(default=1e-5, ge=0, strict=True, description="The relative tolerance.")
    atol: float = Field(default=1e-6, ge=0, strict=True, description="The absolute tolerance.")
    doc: Doc = None
