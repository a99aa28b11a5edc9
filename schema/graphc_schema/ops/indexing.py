"""Ops that read or replace the elements at given positions."""

from functools import partial, reduce
from typing import Any, TypeAlias

from graphc_schema.diagnostics.runs.running import index_out_of_range, window_out_of_range
from graphc_schema.diagnostics.specs.limits import MAX_SIZE
from graphc_schema.diagnostics.specs.typing_rules import bad_index, bad_shapes
from graphc_schema.ops.attributes import (
    is_integer,
    one_of,
    optional,
    read_axis,
    read_dims,
    read_dtype,
    read_length,
    read_number,
)
from graphc_schema.ops.axes import AxisMap, Dims, aligned, inserting, mixing, resizing, typed_by
from graphc_schema.ops.definition import (
    ANY,
    FLOAT_X,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Arity,
    Attribute,
    DTypeSet,
    OpDef,
    Operand,
    Requirement,
    Trait,
    Unsuitable,
    X,
)
from graphc_schema.ops.shaping import resized
from graphc_schema.types import Dim, DType, Size, TensorInfo
from graphc_schema.types.sizes import (
    Truth,
    implies,
    is_sized,
    maximum,
    minimum,
    simplified,
    typical,
)
from graphc_schema.types.sizes.proofs import granted

Run: TypeAlias = tuple[Dim, Dim, int]
"""The first index, the count and the step of a slice. For sizes that make the count 0, the first
index may be anything."""
Pattern: TypeAlias = tuple[Run | None, ...]
"""For each axis, a slice, or None where the next index operand selects."""

_INDICES = Operand("indices", INTEGERS, shared=False)
_INDEX_LIST = _INDICES._replace(arity=Arity.REST)
_START = Operand("start", INTEGERS, shared=False)
_AXIS = Attribute("axis", read_axis, 0)


def run_of(bounds: slice, size: Dim, known: Truth = True) -> Run:
    """As Python cuts a slice to a sequence. `known` is what the guards say of the sizes."""
    if not isinstance(size, Size) and not is_sized([bounds.start, bounds.stop]):
        picked = range(size)[bounds]
        return _canonical((picked.start, len(picked), picked.step))
    # Any longer step picks one element too.
    step = max(-MAX_SIZE, min(bounds.step or 1, MAX_SIZE))
    # A slice that starts past one end, or stops before the other, is empty without being cut.
    if step > 0:
        first = 0 if bounds.start is None else _position(bounds.start, size, known)
        stop = size if bounds.stop is None else minimum(_position(bounds.stop, size, known), size)
        # Before the start is cut, a size that both ends count from cancels.
        start, distance = maximum(first, 0), minimum(stop - first, stop)
    else:
        start = size - 1 if bounds.start is None else _position(bounds.start, size, known)
        stop = -1 if bounds.stop is None else maximum(_position(bounds.stop, size, known), -1)
        start = minimum(start, size - 1)
        distance = start - stop
    count = (simplified(maximum(distance, 0), known) + abs(step) - 1) // abs(step)
    return _canonical((simplified(start, known), count, step))


def _position(bound: Dim, size: Dim, known: Truth) -> Dim:
    """A negative bound counts from the end."""
    if implies(known, bound >= 0):
        return bound
    return bound + size * (1 if implies(known, bound < 0) else minimum(maximum(-bound, 0), 1))


def _canonical(run: Run) -> Run:
    start, count, _ = run
    return (0, 0, 1) if count == 0 else (start, 1, 1) if count == 1 else run


def _lies_within(run: Run, size: Dim) -> Truth:
    start, count, step = run
    ends = start, start + (count - 1) * step
    lowest, highest = ends if step > 0 else ends[::-1]
    return (count >= 0) & ((count <= 0) | ((lowest >= 0) & (highest < size)))


def along(x: TensorInfo, axis: int, entry: Run | None) -> Pattern:
    """The pattern that takes all of every axis but one."""
    return tuple(entry if index == axis else (0, size, 1) for index, size in enumerate(x.shape))


def _read_pattern(value: Any, x: TensorInfo) -> Pattern:
    if not isinstance(value, list | tuple) or len(value) != x.rank:
        raise Unsuitable(f"an entry for each axis of {x}")
    pattern: Any = tuple(None if entry is None else read_dims(entry, x) for entry in value)
    for run, size in zip(pattern, x.shape, strict=True):
        if run is None or run == (0, size, 1):
            continue
        if len(run) != 3 or not (
            is_integer(run[2]) and run[2] and granted(_lies_within(run, size))
        ):
            raise Unsuitable(f"slices within {x}")
    return tuple([run and _canonical(run) for run in pattern])


_PATTERN = Attribute("pattern", _read_pattern)


def index_position(pattern: Pattern) -> int:
    """Where a selection has the indices' axes. As in numpy, that is where the indices stood if
    those are neighbours, and first otherwise."""
    indexed = [at for at, run in enumerate(pattern) if run is None]
    return indexed[0] if indexed and indexed[-1] - indexed[0] < len(indexed) else 0


def _selecting(x: Dims, *indices: Dims, pattern: Pattern) -> AxisMap:
    whole = [at for at, run in enumerate(pattern) if run != (0, x[at], 1)]
    sizes: Any = {at: run[1] for at in whole if (run := pattern[at])}
    result = [at for at, run in enumerate(pattern) if run]
    shared = range(-max(map(len, indices), default=0), 0)
    position = index_position(pattern)
    result[position:position] = shared
    operands = [range(len(x)), *(aligned(index, shared) for index in indices)]
    return AxisMap(operands, result, whole, sizes, broadcasts=True)


def selection(x: TensorInfo, *indices: TensorInfo, pattern: Pattern) -> TensorInfo:
    """The type of `x[...]`."""
    if pattern.count(None) != len(indices):
        raise bad_index(f"the pattern needs {pattern.count(None)} indices, and has {len(indices)}")
    together = [reduce(TensorInfo.broadcast, indices)] if indices else []
    return typed_by(_selecting)(x, *together, pattern=pattern)


def within(operand: int, size: Dim) -> Requirement:
    return Requirement(
        operand,
        lambda index: (index >= -size) & (index < size),
        lambda index: index_out_of_range(index, size),
    )


def _all_within(
    first: int, x: TensorInfo, *others: TensorInfo, pattern: Pattern
) -> list[Requirement]:
    sizes = [size for size, run in zip(x.shape, pattern, strict=True) if run is None]
    return [within(operand, size) for operand, size in enumerate(sizes, first)]


SLICE = OpDef(
    "slice",
    (X, _PATTERN),
    selection,
    "`x[...]` with slices alone.",
    "ai.onnx.Slice:13",
    {Trait.VIEW, Trait.INTERNAL},
    axes=_selecting,
)
GATHER = OpDef(
    "gather",
    (X, _INDEX_LIST, _PATTERN),
    selection,
    "`x[...]` with slices and index tensors.",
    traits={Trait.INTERNAL},
    requires=partial(_all_within, 1),
    axes=_selecting,
)


def _scatter(
    x: TensorInfo, value: TensorInfo, *indices: TensorInfo, pattern: Pattern
) -> TensorInfo:
    target = selection(x, *indices, pattern=pattern)
    if not value.broadcasts_to(target.shape):
        raise bad_shapes("at", [value], f"it does not broadcast to the selected {target}")
    return x


def _scatter_axes(x: Dims, value: Dims, *indices: Dims, pattern: Pattern) -> AxisMap:
    selected = _selecting(x, *indices, pattern=pattern)
    own, *others = selected.operands
    operands = [own, aligned(value, selected.result), *others]
    return AxisMap(operands, own, set(selected.whole).union(*others), dict(enumerate(x)), True)


def _scattering(name: str, accepts: DTypeSet, doc: str) -> OpDef:
    parameters = (Operand("x", accepts), Operand("value", accepts), _INDEX_LIST, _PATTERN)
    return OpDef(
        name,
        parameters,
        _scatter,
        doc,
        traits={Trait.UPDATE, Trait.INTERNAL},
        requires=partial(_all_within, 2),
        axes=_scatter_axes,
    )


SCATTER = _scattering("scatter", ANY, "`x.at[...].set(value)`. Of repeated indices the last wins.")
SCATTER_ADD = _scattering(
    "scatter_add", NUMBERS, "`x.at[...].add(value)`. Repeated indices add up."
)


def _taking(x: Dims, indices: Dims, axis: int) -> AxisMap:
    own, new = range(len(x)), range(-len(indices), 0)
    return AxisMap([own, new], [*own[:axis], *new, *own[axis + 1 :]], [axis])


TAKE = OpDef(
    "take",
    (X, _INDICES, _AXIS),
    typed_by(_taking),
    "The slices of `x` at `indices` along an axis.",
    "ai.onnx.Gather:13",
    requires=lambda x, indices, axis: [within(1, x.shape[axis])],
    axes=_taking,
)


def _take_along_axis(x: TensorInfo, indices: TensorInfo, axis: int) -> TensorInfo:
    if indices.rank != x.rank:
        raise bad_shapes("take_along_axis", [x, indices], "their ranks must be equal")
    return resized(x, axis, 1).broadcast(indices)


def _taking_along(x: Dims, indices: Dims, axis: int) -> AxisMap:
    result = range(len(x))
    own = ["indexed" if at == axis else at for at in result]
    return AxisMap([own, result], result, ["indexed"], broadcasts=True)


TAKE_ALONG_AXIS = OpDef(
    "take_along_axis",
    (X, _INDICES, Attribute("axis", read_axis, -1)),
    _take_along_axis,
    "For each position of `indices`, the element of `x` with that index on `axis`.",
    requires=TAKE.requires,
    axes=_taking_along,
)


def _check_window(op: str, x: TensorInfo, start: TensorInfo, size: Dim, axis: int) -> None:
    if start.shape:
        raise bad_shapes(op, [x, start], "the start must be a scalar")
    if not granted(size <= x.shape[axis]):
        raise bad_shapes(op, [x], f"a window of {size} is longer than axis {axis}")


def _window_within(operand: int, window: Dim, size: Dim) -> list[Requirement]:
    def holds(start: Any) -> Any:
        from_front = (start >= 0) & (start <= size - window)
        return from_front | ((start < 0) & (start >= -size) & (start <= -window))

    return [Requirement(operand, holds, lambda start: window_out_of_range(start, window, size))]


def _dynamic_slice(x: TensorInfo, start: TensorInfo, size: Dim, axis: int) -> TensorInfo:
    _check_window("dynamic_slice", x, start, size, axis)
    return resized(x, axis, size)


DYNAMIC_SLICE = OpDef(
    "dynamic_slice",
    (X, _START, Attribute("size", read_length), _AXIS),
    _dynamic_slice,
    "`size` elements along an axis, from a start that may be known only at run time.",
    "ai.graphcore.DynamicSlice:1",
    {Trait.VIEW},
    requires=lambda x, start, size, axis: _window_within(1, size, x.shape[axis]),
    axes=lambda x, start, size, axis: resizing(x, {axis: size}, ()),
)


def _dynamic_update(x: TensorInfo, update: TensorInfo, start: TensorInfo, axis: int) -> TensorInfo:
    if update.rank != x.rank or resized(update, axis, 0) != resized(x, axis, 0):
        raise bad_shapes("dynamic_update", [x, update], f"they may differ on axis {axis} only")
    _check_window("dynamic_update", x, start, update.shape[axis], axis)
    return x


DYNAMIC_UPDATE = OpDef(
    "dynamic_update",
    (X, Operand("update"), _START, _AXIS),
    _dynamic_update,
    "A copy of `x` in which `update` replaces the window from `start` along an axis.",
    "ai.graphcore.DynamicUpdate:1",
    {Trait.UPDATE},
    requires=lambda x, update, start, axis: _window_within(2, update.shape[axis], x.shape[axis]),
    axes=lambda x, update, start, axis: mixing(x, [axis], range(len(x)), ()),
)

ONE_HOT = OpDef(
    "one_hot",
    (
        Operand("i", INTEGERS, shared=False),
        Attribute("depth", read_length, alias="num_classes"),
        Attribute("dtype", read_dtype, DType.F32),
    ),
    lambda i, depth, dtype: TensorInfo(dtype, (*i.shape, depth)),
    "A new last axis of `depth` zeros, with a one at index `i`. An "
    "index out of range stops the run.",
    requires=lambda i, depth, dtype: [within(0, depth)],
    axes=lambda i, depth, dtype: inserting({len(i): depth}, i),
)


def _searchsorted(a: TensorInfo, v: TensorInfo, side: str) -> TensorInfo:
    if a.rank != 1:
        raise bad_shapes("searchsorted", [a, v], "the sorted tensor must have one axis")
    return v.with_dtype(DType.I64)


def _search_work(table: TensorInfo, values: TensorInfo) -> Dim:
    return 8 * values.size * typical(table.size).bit_length()


SEARCHSORTED = OpDef(
    "searchsorted",
    (Operand("a"), Operand("v"), Attribute("side", one_of("left", "right"), "left")),
    _searchsorted,
    "For each of `v`, the index at which it would keep the vector `a` in the order of `sort`: "
    'before its equals, or with `"right"` after them.',
    traits={Trait.UNBATCHED},
    axes=lambda a, v, side: AxisMap([["sorted"], range(len(v))], range(len(v)), ["sorted"]),
    work=lambda a, v, side: _search_work(a, v),
)


def _read_period(value: Any, x: TensorInfo) -> float:
    if not (period := abs(read_number(value, x))):
        raise Unsuitable("a number other than 0")
    (DType.F32 if x.dtype.is_half else x.dtype).check_fits(period)
    return float(period)


def _interp(
    x: TensorInfo, xp: TensorInfo, fp: TensorInfo, *ends: TensorInfo | None, period: float | None
) -> TensorInfo:
    if xp.rank != 1 or xp != fp:
        raise bad_shapes("interp", [xp, fp], "`xp` and `fp` must be vectors of one length")
    if not granted(xp.size > 0):
        raise bad_shapes("interp", [xp, fp], "it needs a point")
    for end in ends:
        if end and end.shape:
            raise bad_shapes("interp", [end], "`left` and `right` must be scalars")
    return x


INTERP = OpDef(
    "interp",
    (
        FLOAT_X,
        Operand("xp", FLOATS),
        Operand("fp", FLOATS),
        Operand("left", FLOATS, default=None),
        Operand("right", FLOATS, default=None),
        Attribute("period", optional(_read_period), None),
    ),
    _interp,
    "The straight lines between the points `(xp, fp)`, at `x`; `xp` must rise. Outside them it "
    "gives `left` and `right`, or else the ends of `fp`. With a `period`, the points repeat and "
    "may be in any order.",
    axes=lambda x, xp, fp, *ends, period: AxisMap(
        [range(len(x)), ["point"], ["point"], *ends], range(len(x)), ["point"]
    ),
    work=lambda x, xp, *others, period: _search_work(xp, x),
)
