"""A program whose variables start from a state: what is exported after training."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from graphc.compilation import Compilation
from graphc.tools.outlines import outlined
from graphc_runtime.dlpack import as_array
from graphc_runtime.feeds import Feeds, conform, shapes_of
from graphc_runtime.files.state import read_state
from graphc_runtime.files.tensors import reading_safetensors
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.exporting import (
    replicas_differ,
    state_is_not_used,
    state_lacks,
)
from graphc_schema.diagnostics.runs.feeding import unreadable_feed
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.reads import announce_read
from graphc_schema.types import Array, FixedShape

State: TypeAlias = str | os.PathLike[str] | Feeds


def trained(program: Compilation, state: State, freeze: bool) -> Compilation:
    """Raises `InputError` rather than leave any weight as it was."""
    with raising(InputError):
        values = state if isinstance(state, Mapping) else _read(state)
        shapes, variables = shapes_of(values), program.ir.variables
        _check_namesakes(program, values, shapes)
        if not variables:
            raise state_is_not_used(None)
        if missing := [x for x in variables if x.id not in values]:
            others = [name for name in values if name not in program.variables]
            raise state_lacks([x.id for x in missing], others).at(missing[0].span)
    rows = _replica_axis(shapes, variables)
    return program.starting_from(
        {x.id: _value_of(x, values[x.id], rows) for x in variables}, freeze
    )


def _read(path: object) -> dict[str, Array]:
    if not isinstance(path, str | os.PathLike):
        raise unreadable_feed("the state", "it is neither a path nor a mapping of arrays")
    announce_read(Path(path))
    with reading_safetensors(Path(path)) as (stored, _):
        infos = {name: data.info for name, data in stored.items() if isinstance(data, Data)}
    return read_state(Path(path), infos)


def _replica_axis(shapes: Mapping[str, FixedShape], variables: list[Tensor]) -> FixedShape:
    """Replicas save every variable with a row for each, however many the program now has."""
    rows, *others = {shape[:1] for shape in shapes.values()} or [()]
    has_rows = all(shapes.get(x.id) == (*rows, *x.info.shape) for x in variables)
    return rows if has_rows and not others and rows > (1,) else ()


def _value_of(variable: Tensor, value: ArrayLike, rows: FixedShape) -> Data:
    stored, what = variable.require_data().info, f"the state's `{variable.id}`"
    with raising(InputError, variable.span):
        if variable.starts_by_replica or not rows:
            return Data.of(conform(value, stored, what))
        array = conform(value, stored.with_shape((*rows, *stored.shape)), what)
        if len({row.tobytes() for row in array}) > 1:
            raise replicas_differ(variable.id, len(array))
    return Data.of(array[0])


def _check_namesakes(program: Compilation, values: Feeds, shapes: Mapping[str, FixedShape]) -> None:
    """Refuses a weight that was a variable in training, and has another value for good here."""
    if not (others := shapes.keys() - program.variables.keys()):
        return
    ir, outline = outlined(program)
    varying = {*ir.variables, *(x for x in ir.main.inputs if not x.has_data)}
    for op in ir.main.ops:
        varying.update(() if varying.isdisjoint(op.operands) else op.outputs)
    for named in outline[ir.main]:
        name, own = named.label.path, named.value
        if name not in others or not isinstance(own, Tensor) or own in varying:
            continue
        fits = own.info.shape in (shapes[name], shapes[name][1:])
        if fits and not (own.has_data and np.all(own.data == as_array(values[name]))):
            raise state_is_not_used(name).at(named.span)
