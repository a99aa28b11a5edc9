"""Indexing, against numpy's. Updates are checked against a loop over the selected positions."""

from functools import partial

import numpy as np
from numpy import s_

from tests.schema.ops.sample import (
    ALL,
    FLOATS,
    INTEGERS,
    array,
    data,
    dtype_name,
    edges,
    failing,
    rejected,
    sample,
)


def _i(*values, dtype="i64"):
    return array(dtype, values)


_ONE, _LAST = array("i32", 1), array("i64", -1)
_PAIR, _COLUMN = _i(1, -2), _i([0], [1], [0], dtype="u8")

# For a tensor of the shape (2, 3, 4).
_SLICES = [
    s_[1:],
    s_[::-1],
    s_[:, 1:-1, ::2],
    s_[..., 3:0:-2],
    s_[1:9, -9:9],
    s_[..., 9:-9:-3],
    s_[:, 2:1],
    s_[:, -9::-1],
    s_[..., :: 2**70],
    s_[None, ..., 1:2, None],
]
_GATHERS = [
    s_[1],
    s_[_LAST],
    s_[_ONE, _LAST, _ONE],
    s_[:, _ONE],
    s_[..., -1],
    s_[_ONE, None, ::-1, _LAST],
    s_[_ONE, ..., _ONE, _LAST],
    s_[_PAIR],
    s_[[1, 1, 0]],
    s_[:, _COLUMN],
    s_[..., _i(3, 3, -1, 0)],
    s_[_PAIR, _PAIR],
    s_[_COLUMN, _PAIR],
    s_[:, _COLUMN, _PAIR],
    s_[_PAIR, :, _PAIR],
    s_[_COLUMN, 1:, _PAIR],
    s_[_ONE, :, _PAIR],
    s_[0, ::-1, _i(1, 1)],
    s_[:, _PAIR, 2],
    s_[:, _PAIR, None, _PAIR],
    s_[:, _PAIR, ..., _PAIR],
    s_[:, _ONE, ..., _COLUMN],
    s_[None, _PAIR, _PAIR, ..., None, _PAIR],
    s_[None, _PAIR, None],
    s_[_COLUMN, _COLUMN, _i(2, 2, 2)],
    s_[_i([1, 0], [0, 1]).T, 0],
    s_[_i(0, 0, 1, 0)[::-1], 0, 0],
    s_[_i()],
    s_[:, _i(), 0],
    s_[_PAIR, :0],
]


def subscript(key):
    """The text of a subscript, with `{}` for each array, and those arrays."""
    entries = key if isinstance(key, tuple) else (key,)

    def write(entry):
        if isinstance(entry, slice):
            bounds = (entry.start, entry.stop, entry.step)
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        return "..." if entry is ... else "{}" if isinstance(entry, np.ndarray) else str(entry)

    arrays = [entry for entry in entries if isinstance(entry, np.ndarray)]
    return f"[{', '.join(map(write, entries))}]", arrays


def read(op, x, key):
    text, indices = subscript(key)
    return sample(op, lambda x, *_: x[key], x, *indices, form="{}" + text)


def update(op, x, key, value=None):
    """Without a value, each selected position gets one of its own."""
    text, indices = subscript(key)
    positions = np.asarray(np.arange(x.size).reshape(x.shape)[key])
    value = data(dtype_name(x), *positions.shape, seed=1) if value is None else value

    def reference(x, *operands):
        result, values = x.reshape(-1).tolist(), np.empty(positions.shape, object)
        values[...] = np.asarray(operands[-1]).astype(object)
        for position, item in zip(positions.flat, values.flat, strict=True):
            result[position] = item if op == "scatter" else result[position] + item
        return np.array(result, object).reshape(x.shape)

    method, ulps = ("set", 0) if op == "scatter" else ("add", 4)
    form = f"{{}}.at{text}.{method}({{}})"
    return sample(op, reference, x, *indices, value, form=form, ulps=ulps, scale=1)


def _window(x, start, size, axis):
    first = int(start) + (x.shape[axis] if start < 0 else 0)
    return (slice(None),) * (axis % x.ndim) + (slice(first, first + size),)


def _dynamic_slice(x, start, size, axis=0):
    return x[_window(x, start, size, axis)]


def _dynamic_update(x, update, start, axis=0):
    result = x.copy()
    result[_window(x, start, update.shape[axis], axis)] = update
    return result


def _take(x, indices, axis=0):
    return np.take(x, np.asarray(indices, np.int64), axis)


def _take_along_axis(x, indices, axis=-1):
    return np.take_along_axis(x, indices.astype(np.int64), axis)


def _one_hot(i, depth, dtype="f32"):
    return np.eye(depth)[i]


def _subscripts():
    for dtype in ALL:
        x = data(dtype, 2, 3, 4)
        every = dtype == "f32"
        for key in _SLICES if every else _SLICES[2:3]:
            yield read("slice", x, key)
        keys = _GATHERS if every else [s_[_ONE, _LAST, _ONE], s_[_ONE], s_[_COLUMN, 1:, _PAIR]]
        for key in keys:
            yield read("gather", x, key)
        for op in ("scatter",) if dtype == "bool" else ("scatter", "scatter_add"):
            for key in [*keys, *_SLICES, s_[...]] if every else keys:
                yield update(op, x, key)
            yield update(op, x, s_[_COLUMN, 1:], data(dtype))
            yield update(op, data(dtype), s_[...])
    x = data("i32", 2, 3, 4)
    for op in ("scatter", "scatter_add"):
        yield update(op, x, s_[:, _PAIR, ..., _PAIR], _i(7, 8, dtype="i32"))
        yield update(op, x, s_[_COLUMN], data("i32", 3, 1))
        yield update(op, x, s_[0], data("i32", 1, 1, 3, 4))
        yield update(op, x, s_[1, 2], 5)
        yield update(op, x, s_[_i(1, 1, 1), 0, 0], _i(5, 6, 7, dtype="i32")[::-1])
        yield update(op, x, s_[_i([0, 1], [1, 2])[0, :, None], 0, _i(1, 1)], data("i32", 2, 2).T)
        yield update(op, x[0, 0], s_[_i([0, 1], [1, 2])], _i([5, 6], [7, 8], dtype="i32").T)
        yield update(op, x[0, 0], s_[_i(1, 1, 1)], _i(5, 6, 7, dtype="i32")[::-1])
        yield update(op, data("f64"), s_[None])
    yield update("scatter_add", array("i8", [120, 0]), s_[_i(0, 0)], array("i8", 100))
    yield update("scatter_add", array("u8", [200, 0]), s_[0], array("u8", 100))
    yield update("scatter_add", array("f16", [0]), s_[np.zeros(4096, int)], 1)


def _searches():
    search = partial(sample, "searchsorted", np.searchsorted, gives="i64")
    for dtype in ALL:
        x = edges(dtype)
        table = np.repeat(x[np.argsort(x.astype(np.float64) if dtype in FLOATS else x)], 2)
        yield search(table, x)
        yield search(table[1:-1], x, side="right")
    for length in range(6):
        yield search(array("f32", range(length)), array("f32", [np.arange(-1, 6, 0.5)]))
    yield search([1, 2, 3], 2.5)
    yield search(array("i32", [1, 2]), data("i32", 0))


def _interpolations():
    interp = partial(sample, "interp", np.interp, ulps=4, scale=1)
    for dtype in FLOATS:
        xp, fp = array(dtype, [-2.5, 0, 1, 1, 4]), data(dtype, 5)
        yield interp(np.append(edges(dtype), array(dtype, [4, -2])), xp, fp)
    x, xp, fp = array("f32", [[-3, 0, 0.5], [1, 2, 7]]), [0, 1, 2], data("f32", 3)
    yield interp(x, xp, fp, data("f32"), right=7)
    yield interp(x, [1], fp[:1])
    yield interp(x, [0.5, -0.75, 2], fp, period=2.25)
    yield interp(x, [-4, 0, 0.75, 1.5, 3], [np.inf, np.inf, 1, -np.inf, 2])
    yield interp(x[:0], xp, fp)


def samples():
    yield from _searches()
    yield from _interpolations()
    yield from _subscripts()
    for dtype in ALL:
        x = data(dtype, 3, 4)
        yield sample("take", _take, x, _COLUMN)
        yield sample("take", _take, x[0], _LAST)
        yield sample("take_along_axis", _take_along_axis, x, _COLUMN)
        yield sample("dynamic_slice", _dynamic_slice, x, _ONE, 2)
        yield sample("dynamic_update", _dynamic_update, x, x[:2], _ONE)
        yield sample("one_hot", _one_hot, _COLUMN, 3, dtype=dtype, gives=dtype)
    # Longer than the range of the narrow dtypes of indices.
    x = data("f32", 300)
    for dtype in INTEGERS:
        for index in (array(dtype, 127), array(dtype, -1 if dtype[0] == "i" else 255)):
            for indices in (index, index.reshape(1)):
                yield read("gather", x, indices)
                yield update("scatter", x, indices)
                yield update("scatter_add", x, indices)
                yield sample("one_hot", _one_hot, indices, 300, gives="f32")
            yield sample("take", _take, x, index)
            yield sample("take_along_axis", _take_along_axis, x, index.reshape(1))
            yield sample("dynamic_slice", _dynamic_slice, x, index, 1)
            yield sample("dynamic_update", _dynamic_update, x, x[:1], index)
    x = data("f32", 2, 3, 4)
    for axis in (0, 1, -1):
        for indices in (_LAST, _COLUMN, _i(), [1, 0], 1):
            yield sample("take", _take, x, indices, axis=axis)
        for indices in (np.argsort(x, axis), _i([[-1]]), np.argsort(x, axis).take([], axis)):
            yield sample("take_along_axis", _take_along_axis, x, indices, axis=axis)
    yield sample("take", _take, data("f32", 0, 2), _i())
    yield sample("take_along_axis", _take_along_axis, data("f32", 1, 4), _COLUMN, axis=1)
    for start, size in ((0, 4), (2, 2), (-4, 4), (-2, 2), (-3, 1), (4, 0), (0, 0), (-1, 0)):
        for given in (start, array("i64", start)):
            yield sample("dynamic_slice", _dynamic_slice, x, given, size, axis=-1)
            yield sample("dynamic_update", _dynamic_update, x, -x[..., :size], given, axis=2)
    yield sample("one_hot", _one_hot, _i(), 0, gives="f32")
    yield sample("one_hot", _one_hot, [2, 0], 3, gives="f32")


REJECTED = [
    rejected("G0307", "one axis", "searchsorted(x, 1)", x=(2, 2)),
    rejected("G0308", '"left" or "right"', 'searchsorted(x, 1, "up")', x=(2,)),
    rejected("G0307", "of one length", "interp(x, [0, 1], [0, 1, 2])", x=()),
    rejected("G0307", "needs a point", "interp(1, x, x)", x=(0,)),
    rejected("G0307", "scalars", "interp(x, x, x, left=x)", x=(2,)),
    rejected("G0308", "other than 0", "interp(x, x, x, period=0)", x=(2,)),
    rejected("G0316", "3 indices", "x[0, 0, 0]", x=(2, 3)),
    rejected("G0316", "only one `...`", "x[..., ...]", x=(2, 3)),
    rejected("G0316", "step cannot be 0", "x[::0]", x=(2,)),
    rejected("G0316", "must be an integer", "x[x]", x=(2,)),
    rejected("G0301", "2 is not 3", "x[i, j]", x=(2, 3), i=_PAIR, j=_i(0, 0, 0)),
    rejected("G0803", "index 2", "x[2]", x=(2,)),
    rejected("G0803", "index -3", "x.at[[0, -3]].set(1)", x=(2,)),
    rejected("G0307", "selected f32[3]", "x.at[0].set(v)", x=(2, 3), v=(2,)),
    rejected("G0307", "selected f32[]", "x.at[0].add(x)", x=(2,)),
    rejected("G0303", "cannot mix", "x.at[0].set(v)", x=(2,), v=data("f64")),
    rejected("G0304", "an integer", "take(x, x)", x=(2,)),
    rejected("G0308", "from -1 to 0", "take(x, 0, 1)", x=(2,)),
    rejected("G0307", "ranks", "take_along_axis(x, i)", x=(2, 3), i=_PAIR),
    rejected("G0301", "2 is not 3", "take_along_axis(x, i)", x=(2, 3), i=_COLUMN),
    rejected("G0307", "a scalar", "dynamic_slice(x, i, 1)", x=(2,), i=_PAIR),
    rejected("G0307", "a window of 3", "dynamic_slice(x, i, 3)", x=(2,), i=_ONE),
    rejected("G0804", "from index 2", "dynamic_slice(x, 2, 2)", x=(3,)),
    rejected("G0307", "axis 0 only", "dynamic_update(x, v, 0)", x=(2, 3), v=(1, 2)),
    rejected("G0307", "axis 0 only", "dynamic_update(x, 1, 0)", x=(2,)),
    rejected("G0307", "a window of 3", "dynamic_update(x, v, 0)", x=(2,), v=(3,)),
    rejected("G0308", "not negative", "one_hot(i, -1)", i=_ONE),
    rejected("G0803", "index 3", "one_hot(3, 3)"),
]

_OUTSIDE = [
    array("i32", 3),
    array("i8", -4),
    array("i64", -(2**63)),
    array("i64", 2**63 - 1),
    array("u64", 2**64 - 1),
]

FAILING = [
    *(
        failing("G0803", f"index {index} is out of range for a length of 3", text, x=x, i=i)
        for index in _OUTSIDE
        for i in (index, np.stack([index * 0, index]))
        for x in (data("f32", 3), data("f16", 3, 2), data("i64", 3, 0))
        for text in ("x[i]", "x.at[i].set(1)", "x.at[i].add(1)")
    ),
    *(
        failing("G0803", f"index {index} is out of range", text, i=index.reshape(1))
        for index in _OUTSIDE
        for text in ("take([1, 2, 3], i)", "take_along_axis([1, 2, 3], i)", "one_hot(i, 3)")
    ),
    failing("G0803", "a length of 0", "x[i]", x=data("f32", 0), i=_i(0)),
    failing("G0803", "index -4", "x[:0, i]", x=data("f32", 2, 3), i=_i(-4)),
    *(
        failing("G0804", f"a window of 2 from index {start}", text, x=data("f32", 3), i=start)
        for start in (array("u8", 2), _LAST, *_OUTSIDE)
        for text in ("dynamic_slice(x, i, 2)", "dynamic_update(x, x[:2], i)")
    ),
]
