"""Tensor sources: the values of constants, variables, defaults and tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from graphc.compiler.lower.coercion import evaluate_type, flatten_list, to_python, to_tensor
from graphc.compiler.lower.context import Context, Frame, pointing_at
from graphc.compiler.lower.state import IN_SOURCE
from graphc.compiler.static.initial_values import charge_initial_value, initial_data
from graphc.compiler.static.values import (
    Record,
    Unavailable,
    Value,
    available,
    children,
    describe,
    holds_records,
    tensors_in,
    with_tensors,
)
from graphc.compiler.tree import FileData, SourceData, ValueData
from graphc_runtime.semantics.evaluator import Step
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.files import cannot_read, unknown_weight
from graphc_schema.diagnostics.specs.limits import MAX_NESTING
from graphc_schema.diagnostics.specs.typing_rules import type_mismatch, wrong_value
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.spec.expressions.syntax import Expr
from graphc_schema.types import Array, TensorInfo, default_dtype

if TYPE_CHECKING:
    from graphc_runtime.files.tensors import Stored


WantedType: TypeAlias = Callable[[str], TensorInfo | None]
"""The type that is wanted of a record's dotted field, or of the whole source for no name."""

_LARGEST_CHECKED_EARLY = 1 << 16


def evaluate_source(
    cx: Context, source: SourceData, like: WantedType = lambda field: None, *, fill: bool = True
) -> Value:
    """Constants of the current graph, one or a record of them, whose data is made on demand.
    They are converted to the types that `like` gives; a scalar may `fill` its type's shape."""
    with pointing_at(source.span):
        declared = source.type and evaluate_type(cx, source.type)
        if isinstance(source, FileData):
            value = _from_file(cx, source)
        else:
            value = _from_value(cx, source, (lambda field: declared) if declared else like)
        if declared:
            value = _as_declared(cx, value, declared, source)
        converted = (
            _converted(cx, x, info, source.span, fill=fill) if (info := like(field)) else x
            for field, x in tensors_in(value)
        )
        return with_tensors(value, converted)


def _as_declared(cx: Context, value: Value, declared: TensorInfo, source: SourceData) -> Tensor:
    if not isinstance(value, Tensor):
        raise type_mismatch("the value", declared, describe(value))
    found, from_file = value.info, isinstance(source, FileData)
    converts = found.dtype is declared.dtype or (found.dtype.is_float and declared.dtype.is_float)
    if from_file and not converts:
        fix = "a file's `type` converts only between float dtypes; use `cast`"
        raise type_mismatch("the value", declared, found).helping(fix)
    result = _converted(cx, value, declared, source.span, fill=not from_file)
    if result.info != declared:
        raise type_mismatch("the value", declared, found)
    cx.build.untyped.settle(result)
    return result


def _from_value(cx: Context, source: ValueData, like: WantedType) -> Value:
    if isinstance(source.value, Data):
        return cx.frame.constant(source.value)
    build, span = cx.build, source.value.span
    graph = Graph(build.ir, "source")
    draft = cx.moved(Frame(build, graph, IN_SOURCE))
    value = draft.evaluate(source.value)
    with pointing_at(span):
        if not holds_records(value) and (literal := _literal(cx, value, like(""))):
            return literal
        value = _as_tensors(draft, value, like, span)
        tensors = [tensor for _, tensor in tensors_in(value)]
        computed = initial_data(tensors, build.statics.captured)
        constants: list[Tensor] = []
        for tensor, data in zip(tensors, computed, strict=True):
            is_stored = tensor.producer is None
            constant = cx.frame.constant(tensor.require_data() if is_stored else data)
            if build.statics.is_static(tensor):
                build.statics.links[constant] = tensor
                size = 0 if is_stored else tensor.info.nbytes
                ops = () if constants else graph.ops
                charge_initial_value(build.statics.initial_budget, size, ops)
            else:
                build.statics.opaque.add(constant)
            if build.untyped.is_closed(tensor):
                build.untyped.add_result(cx, constant, tensor)
            build.drafts[constant] = graph
            constants.append(constant)
        graph.outputs += [tensor for tensor in tensors if tensor.graph is graph]
        return with_tensors(value, iter(constants))


def _as_tensors(cx: Context, value: Value, like: WantedType, span: Span, field: str = "") -> Value:
    if not holds_records(value):
        info = like(field)
        if literal := _literal(cx, value, info):
            return literal
        untyped, tensor = cx.build.untyped, to_tensor(cx, value, span, info.dtype if info else None)
        needs_twin = info and untyped.needs_twin(tensor, info.dtype)
        return untyped.twin(cx, tensor) if needs_twin else tensor
    fields = {
        name: _as_tensors(cx, part, like, span, f"{field}.{name}" if field else name)
        for name, part in children(value) or ()
    }
    return Record(fields, isinstance(value, Record) and value.ordered)


def _literal(cx: Context, value: Value, like: TensorInfo | None) -> Tensor | None:
    """The constant for a value that is all numbers, which are rounded once."""
    shape, items = flatten_list(value)
    numbers = [item for item in items if isinstance(item, int | float)]
    if len(numbers) < len(items):
        return None
    dtype = like.dtype if like else default_dtype(numbers)
    for number in numbers:
        dtype.check_fits(number)
    if like and not numbers and like.shape[: len(shape)] == shape:
        shape = like.shape
    constant = cx.frame.constant(Data.of_numbers(numbers, TensorInfo(dtype, shape)))
    if like is None:
        cx.build.untyped.add_literal(constant, numbers)
    return constant


def _converted(
    cx: Context, constant: Tensor, like: TensorInfo, span: Span, *, fill: bool
) -> Tensor:
    """The constant in another dtype. With `fill`, a scalar also takes the shape."""
    found, stored, statics = constant.info, constant.require_data(), cx.build.statics
    info = TensorInfo(like.dtype, like.shape if fill and not found.shape else found.shape)
    if info == found:
        return constant

    result = cx.frame.constant(*Step(partial(_convert_arrays, info), [stored], span).data([info]))
    if not statics.is_static(constant):
        statics.opaque.add(result)
        return result
    statics.initial_budget.spend(info.nbytes)
    if info.dtype is not found.dtype and found.size <= _LARGEST_CHECKED_EARLY:
        _convert_arrays(found.with_dtype(info.dtype), [statics.value(constant)])
    return result


def _convert_arrays(info: TensorInfo, arrays: Sequence[Array]) -> list[Array]:
    import numpy as np

    from graphc_schema.types.arrays import convert_checked

    filled = (np.broadcast_to(convert_checked(array, info.dtype), info.shape) for array in arrays)
    return [np.asarray(array, order="C") for array in filled]


def _from_file(cx: Context, source: FileData) -> Value:
    path = _filled(cx, source.file)
    stored = cx.build.files.tensors(path, source.folder, source.span)
    key = None if source.key is None else _filled(cx, source.key)
    if (key or "") in stored:
        return available(_weight(cx, stored[key or ""], source.span))
    prefix = f"{key.removesuffix('.')}." if key else ""
    keys = [name for name in stored if name.startswith(prefix)]
    if key and not keys:
        raise unknown_weight(key, path, _keys_and_prefixes(stored)).at(source.key_span)
    record = Record()
    for name in sorted(keys, key=lambda name: -name.count(".")):
        fields = tuple(name.removeprefix(prefix).split(".", MAX_NESTING))
        if record.get(fields) is not None:
            reason = f"`{name}` is both a tensor and the prefix of others; select them with `key`"
            raise cannot_read(path, reason)
        record.put(fields, _weight(cx, stored[name], source.span))
    return record


def _keys_and_prefixes(stored: Stored) -> list[str]:
    prefixes = {key.rsplit(".", cut)[0] for key in stored for cut in range(key.count(".") + 1)}
    return sorted(prefixes - {""})


def _weight(cx: Context, entry: Data | Fault, span: Span) -> Value:
    if isinstance(entry, Fault):
        return Unavailable(entry.at(span))
    constant = cx.frame.constant(entry)
    cx.build.statics.opaque.add(constant)
    return constant


def _filled(cx: Context, template: Sequence[str | Expr]) -> str:
    parts = []
    for part in template:
        if not isinstance(part, str):
            with pointing_at(part.span):
                value = to_python(cx, cx.evaluate(part), "a part of a file's name or key")
                if not isinstance(value, str | int | float):
                    raise wrong_value("a string or a number", describe(value))
            part = value if isinstance(value, str) else spell(value)
        parts.append(part)
    return "".join(parts)
