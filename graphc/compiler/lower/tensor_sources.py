"""Tensor sources: the values of constants, variables, defaults and tests."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from graphc.compiler.lower.coercion import (
    common_dtype,
    evaluate_type,
    fixed,
    flatten_list,
    mismatched,
    to_python,
    to_tensor,
    to_tensors,
)
from graphc.compiler.lower.context import Context, Frame, pointing_at
from graphc.compiler.lower.state import IN_SOURCE
from graphc.compiler.static.initial_values import DependsOnSizes, charge_initial_value, initial_data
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
from graphc.compiler.tree import FileData, SourceData, TablePart, Template, ValueData
from graphc_runtime.files.addresses import SUFFIXES, TABLE_SUFFIXES, Address
from graphc_runtime.semantics.evaluator import Step
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.files import cannot_read, unknown_weight
from graphc_schema.diagnostics.specs.limits import MAX_NESTING
from graphc_schema.diagnostics.specs.sizing import depends_on_sizes
from graphc_schema.diagnostics.specs.typing_rules import type_mismatch, wrong_value
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.ops.elementwise import CAST
from graphc_schema.ops.shaping import BROADCAST_TO
from graphc_schema.types import DTYPE_NAMES, Array, DType, TensorInfo

if TYPE_CHECKING:
    from graphc_runtime.files.tensors import Stored


WantedType: TypeAlias = Callable[[str], TensorInfo | None]
"""The type that is wanted of a record's dotted field, or of the whole source for no name."""

_LARGEST_CHECKED_EARLY = 1 << 16


class Purpose(NamedTuple):
    """Why a source must be the same for all sizes, and what to do if it is not."""

    what: str
    fix: str


VARIABLE = Purpose(
    "a variable", "it lasts from run to run: give it the largest shape, and use a part of it"
)
TEST_DATA = Purpose("a test's data", "give each size a value in the test's `params`")
_DEFAULT = Purpose(
    "the default of an input", "it may be fixed data, or one value in all of the input's shape"
)
_FILE = Purpose("the type of a file's tensor", "write its shape, and slice it in a node")
_INITIAL_VALUE = Purpose("a constant that reads a variable", "compute it in a node")


def evaluate_source(
    cx: Context,
    source: SourceData,
    like: WantedType = lambda field: None,
    *,
    purpose: Purpose,
    fill: bool = True,
) -> Value:
    """Constants of the current graph, one or a record of them, whose data is made on demand.
    They are converted to the types that `like` gives; a scalar may `fill` its type's shape."""
    try:
        return _as_data(cx, source, like, fill)
    except DependsOnSizes as found:
        raise _refusal(found, purpose, source) from None


def _refusal(found: DependsOnSizes, purpose: Purpose, source: SourceData) -> Fault:
    return depends_on_sizes(purpose.what, found.names, purpose.fix).at(source.span)


def evaluate_default(cx: Context, source: SourceData, info: TensorInfo) -> Value:
    """The same for an input of the main graph. A scalar stands for an open shape that it fills."""
    like = info if info.is_fixed else TensorInfo(info.dtype)
    try:
        return _as_data(cx, source, lambda field: like, True)
    except DependsOnSizes as found:
        if found.filling is None or found.filling[0] != info.shape:
            raise _refusal(found, _DEFAULT, source) from None
        return _as_data(cx, ValueData(source.span, found.filling[1]), lambda field: like, True)


def evaluate_varying(cx: Context, source: SourceData, info: TensorInfo | None = None) -> Value:
    """The same for a constant, or for a callee's default. If sizes decide it, each run computes
    it."""
    like = TensorInfo(info.dtype) if info and not info.is_fixed else info
    try:
        value = _as_data(cx, source, lambda field: like, True)
    except DependsOnSizes as found:
        if isinstance(source, FileData) or found.reads_variable:
            purpose = _INITIAL_VALUE if found.reads_variable else _FILE
            raise _refusal(found, purpose, source) from None
        value = computed_source(cx, source, info)
    return _as_type(cx, value, info, source.span) if info and not info.is_fixed else value


def computed_source(cx: Context, source: ValueData, info: TensorInfo | None) -> Value:
    with pointing_at(source.span):
        declared = source.type and evaluate_type(cx, source.type)
        written = source.value
        value = cx.frame.constant(written) if isinstance(written, Data) else cx.evaluate(written)
        if declared:
            value = _as_type(cx, value, declared, source.span)
            if not isinstance(value, Tensor) or value.info != declared:
                fault = type_mismatch("the value", declared, describe(value))
                raise mismatched(cx, fault, declared, value)
        return (
            _as_type(cx, value, info, source.span) if info else to_tensors(cx, value, source.span)
        )


def _as_type(cx: Context, value: Value, info: TensorInfo, span: Span) -> Value:
    if holds_records(value):
        return value
    tensor = to_tensor(cx, value, span, info.dtype)
    if tensor.info.dtype is not info.dtype or cx.build.untyped.has_any([tensor]):
        tensor = cx.emit(CAST, [tensor], span, dtype=info.dtype).output
    if info.shape and not tensor.info.shape:
        return cx.emit(BROADCAST_TO, [tensor], span, shape=info.shape).output
    return cx.reshaped(tensor, info.shape, span)


def _as_data(cx: Context, source: SourceData, like: WantedType, fill: bool) -> Value:
    with pointing_at(source.span):
        declared = source.type and evaluate_type(cx, source.type)
        if declared and not declared.is_fixed:
            if isinstance(source, ValueData):
                # For what it may not read.
                _from_value(cx, source, lambda field: TensorInfo(declared.dtype))
            raise DependsOnSizes(declared.shape)
        if isinstance(source, FileData):
            value = _from_file(cx, source, declared or like(""))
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
    draft = cx.moved(Frame(build, graph, IN_SOURCE, cx.frame.known))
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
                size = 0 if is_stored else tensor.info.fixed_nbytes
                ops = () if constants else graph.ops
                charge_initial_value(build.statics.initial_budget, size, ops)
            else:
                build.statics.opaque.add(constant)
            if build.untyped.is_closed(tensor) or tensor in build.untyped.wide:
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
    dtype = like.dtype if like else common_dtype(cx, numbers)
    for number in numbers:
        dtype.check_fits(number)
    if like and not numbers and like.shape[: len(shape)] == shape:
        shape = like.fixed_shape
    constant = cx.frame.constant(Data.of_numbers(numbers, TensorInfo(dtype, shape)))
    if like is None:
        cx.build.untyped.add_literal(cx, constant, numbers)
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
    statics.initial_budget.spend(info.fixed_nbytes)
    if info.dtype is not found.dtype and found.fixed_size <= _LARGEST_CHECKED_EARLY:
        _convert_arrays(found.with_dtype(info.dtype), [statics.value(constant)])
    return result


def _convert_arrays(info: TensorInfo, arrays: Sequence[Array]) -> list[Array]:
    import numpy as np

    from graphc_schema.types.arrays import convert_checked

    shape = info.fixed_shape
    filled = (np.broadcast_to(convert_checked(array, info.dtype), shape) for array in arrays)
    return [np.asarray(array, order="C") for array in filled]


def _from_file(cx: Context, source: FileData, like: TensorInfo | None) -> Value:
    path = filled_in(cx, source.file)
    if path.lower().endswith(TABLE_SUFFIXES):
        return _weight(cx, _from_table(cx, path, source, like), source.span)
    if not path.lower().endswith(SUFFIXES) and (address := Address.parse(path)).pick:
        word = "columns" if address.is_table else "key"
        fix = (
            f"write `{{file: {json.dumps(str(address.path))}, {word}: {json.dumps(address.pick)}}}`"
        )
        raise cannot_read(path, "only the command line picks with a colon").helping(fix)
    if source.part:
        fault = cannot_read(path, "only a table has columns").at(source.part.span)
        raise fault.helping("name one of its tensors with `key`")
    stored = cx.build.files.tensors(path, source.folder, source.span)
    key = None if source.key is None else filled_in(cx, source.key)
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


def _from_table(cx: Context, path: str, source: FileData, like: TensorInfo | None) -> Data:
    from graphc_runtime.feeds import conform
    from graphc_runtime.files.tables.reading import fitted

    if source.key is not None:
        fault = cannot_read(path, "a table has no keys").at(source.key_span)
        raise fault.helping("name its columns with `column` or `columns`")
    span, columns, is_vector, missing = source.part or TablePart(source.span, None, False, None)
    names = None if columns is None else [filled_in(cx, column) for column in columns]
    pick = names[0] if names and len(names) == 1 and not is_vector else names
    rank = like.rank if like else 1 if is_vector else None
    with pointing_at(span):
        wanted = json.dumps([source.heading, rank, pick, missing])
        numbers = fitted(cx.build.files.table(path, source.folder, wanted), rank)
    if like:
        dtype = like.dtype
    elif numbers.dtype.kind == "f" and not (numbers.dated or path.lower().endswith(".parquet")):
        dtype = DType.F32  # As a literal has.
    else:
        dtype = DTYPE_NAMES.get(numbers.dtype.name, DType.I64)
    return Data.of(conform(numbers, TensorInfo(dtype, numbers.shape), f"the data of `{path}`"))


def _keys_and_prefixes(stored: Stored) -> list[str]:
    prefixes = {key.rsplit(".", cut)[0] for key in stored for cut in range(key.count(".") + 1)}
    return sorted(prefixes - {""})


def _weight(cx: Context, entry: Data | Fault, span: Span) -> Value:
    if isinstance(entry, Fault):
        return Unavailable(entry.at(span))
    constant = cx.frame.constant(entry)
    cx.build.statics.opaque.add(constant)
    return constant


def filled_in(cx: Context, template: Template) -> str:
    parts = []
    for part in template:
        if not isinstance(part, str):
            with pointing_at(part.span):
                what = "a part of a file's name or key"
                value = fixed(to_python(cx, cx.evaluate(part), what), what)
                if not isinstance(value, str | int | float):
                    raise wrong_value("a string or a number", describe(value))
            part = value if isinstance(value, str) else spell(value)
        parts.append(part)
    return "".join(parts)
