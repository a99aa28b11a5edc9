"""Ops that move elements, against numpy's functions of the same names."""

import numpy as np

from tests.schema.ops.sample import ALL, data, dtype_name, edges, rejected, sample


def _pad(x, widths, value=0):
    return np.pad(x, widths, constant_values=value) if x.ndim else x


def _split(x, parts, axis=0):
    return np.split(x, parts if isinstance(parts, int) else np.cumsum(parts)[:-1], axis)


def _splitting(x, parts, **keywords):
    count = parts if isinstance(parts, int) else len(parts)
    return sample("split", _split, x, parts, gives=(dtype_name(x),) * count, **keywords)


def _for_each_dtype(dtype):
    x, scalar = np.resize(edges(dtype), (3, 1, 6)), edges(dtype)[-1, ...]
    yield sample("reshape", np.reshape, x, [2, -1])
    yield sample("reshape", np.reshape, scalar, [1, 1])
    yield sample("reshape", np.reshape, scalar.reshape(1), [])
    yield sample("transpose", np.transpose, x, [2, 0, 1])
    yield sample("squeeze", np.squeeze, x)
    yield sample("expand_dims", np.expand_dims, x, 1)
    yield sample("broadcast_to", np.broadcast_to, x, [2, 3, 2, 6])
    yield sample("broadcast_to", np.broadcast_to, scalar, [2])
    yield sample("concat", np.concatenate, [x, x[:1]])
    yield sample("stack", np.stack, [x, x[::-1]])
    yield sample("stack", np.stack, [scalar, data(dtype)])
    yield _splitting(x, 3)
    yield sample("tile", np.tile, x, [2, 1])
    yield sample("moveaxis", np.moveaxis, x, 0, -1)
    yield sample("matrix_transpose", np.matrix_transpose, x)
    yield sample("repeat", np.repeat, x, 2, axis=0)
    yield sample("roll", np.roll, x, 2, axis=-1)
    yield sample("flip", np.flip, x)
    yield sample("pad", _pad, x, 1)
    yield sample("pad", _pad, x, [0, 1], scalar)
    yield sample("tril", np.tril, x.reshape(3, 6))
    yield sample("triu", np.triu, x.reshape(3, 6))


def _for_each_shape(x):
    yield sample("reshape", np.reshape, x, -1)
    yield sample("transpose", np.transpose, x)
    yield sample("transpose", np.transpose, x, form="{}.T")
    yield sample("squeeze", np.squeeze, x)
    for axis in (0, -1, (0, -1), ()):
        yield sample("expand_dims", np.expand_dims, x, axis=axis)
    yield sample("broadcast_to", np.broadcast_to, x, x.shape)
    yield sample("broadcast_to", np.broadcast_to, x, (0, *x.shape))
    yield sample("stack", np.stack, [x])
    yield sample("stack", np.stack, [x, x, x], axis=-1)
    for reps in (2, 0, [], [2, 1, 3, 2]):
        yield sample("tile", np.tile, x, reps)
    yield sample("flip", np.flip, x)
    yield sample("pad", _pad, x, 2, 7)


def _paddings():
    def padding(x, widths, mode):
        form = "pad({}, {}, mode={})"
        return sample("padding", lambda *given: np.pad(*given), x, widths, mode, form=form)

    for dtype in ALL:
        yield padding(edges(dtype), 1, "reflect")
    for mode in ("edge", "reflect", "symmetric", "wrap"):
        yield padding(data("f32", 4), [11, 2], mode)
        yield padding(data("f32", 2, 1, 3), [[0, 0], [2, 3], [0, 7]], mode)
        yield padding(data("f32", 0, 2), [[0, 0], [1, 1]], mode)
    yield sample("pad", np.pad, data("f32", 2), 1, mode="constant")


def samples():
    yield from _paddings()
    for dtype in ALL:
        yield from _for_each_dtype(dtype)
    for shape in ((), (1,), (2, 1, 3), (2, 0)):
        for dtype in ("f64", "bf16"):
            yield from _for_each_shape(data(dtype, *shape))
    x = data("f32", 2, 1, 6)
    yield sample("reshape", np.reshape, data("f32", 0, 3), [5, 0])
    yield sample("reshape", lambda x: x.T.reshape(3, 4), x, form="reshape({}.T, [3, 4])")
    yield sample("transpose", np.transpose, x, axes=[-1, 0, -2])
    for axis in (1, -2, (1,), ()):
        yield sample("squeeze", np.squeeze, x, axis=axis)
    for axis in (0, -1, (2, 0), ()):
        yield sample("flip", np.flip, x, axis=axis)
    yield sample("moveaxis", np.moveaxis, x, [0, 2], [1, 0])
    for shift, axis in (-7, None), (0, 0), (13, (0, 2)), ((1, -2), (0, -1)):
        yield sample("roll", np.roll, x, shift, axis)
    yield sample("roll", np.roll, data("f32", 0, 2), 1, 0)
    for repeats, axis in (3, None), (0, 1), (2, -1):
        yield sample("repeat", np.repeat, x, repeats, axis)
    yield sample("repeat", np.repeat, data("f32"), 3)
    yield sample("concat", np.concatenate, [x])
    yield sample("concat", np.concatenate, [x, x[..., :0], x[..., :2]], axis=-1)
    yield sample("concat", np.concatenate, [data("u8", 2), [1, 2]])
    yield sample("stack", np.stack, [data("f16"), 1.5])
    yield sample("stack", np.stack, [x, -x], axis=2)
    for parts in (1, 3, [6], [1, 0, 5]):
        yield _splitting(x, parts, axis=-1)
    yield _splitting(data("f32", 0, 2), 2)
    yield sample("tile", np.tile, data("f32", 0), 2**60)
    for widths in (0, [1], [1, 2], [[1, 2]], [[1], [0], [2]], [[0, 1], [2, 0], [1, 3]]):
        yield sample("pad", _pad, x, widths, value=-np.inf)
    for op in ("tril", "triu"):
        for k in (-9, -2, -1, 1, 3, 9):
            yield sample(op, getattr(np, op), data("f32", 2, 3, 4), k=k)
        yield sample(op, getattr(np, op), data("f32", 0, 4))


REJECTED = [
    rejected("G0307", "6 elements do not fill [4]", "reshape(x, [4])", x=(2, 3)),
    rejected("G0307", "do not fill [4, -1]", "reshape(x, [4, -1])", x=(2, 3)),
    rejected("G0307", "do not fill [0, -1]", "reshape(x, [0, -1])", x=(0, 3)),
    rejected("G0308", "one may be -1", "reshape(x, [-1, -1])", x=(2, 3)),
    rejected("G0308", "one may be -1", "reshape(x, [-2, -3])", x=(2, 3)),
    rejected("G0308", "integers", "reshape(x, [2.0, 3])", x=(2, 3)),
    rejected("G0606", "rank 33", f"reshape(x, {[1] * 33})", x=()),
    rejected("G0308", "all 2 axes", "transpose(x, [0])", x=(2, 3)),
    rejected("G0308", "distinct axes", "transpose(x, [0, 0])", x=(2, 3)),
    rejected("G0308", "with size 1", "squeeze(x, 0)", x=(2, 1)),
    rejected("G0308", "from -3 to 2", "expand_dims(x, 3)", x=(2, 3)),
    rejected("G0308", "distinct axes", "expand_dims(x, [0, 0])", x=(2,)),
    rejected("G0307", "broadcast to [3]", "broadcast_to(x, [3])", x=(2,)),
    rejected("G0307", "broadcast to [2]", "broadcast_to(x, [2])", x=(1, 2)),
    rejected("G0308", "not negative", "broadcast_to(x, [-1, 2])", x=(2,)),
    rejected("G0307", "axis 0 only", "concat([x, y])", x=(2, 3), y=(2, 4)),
    rejected("G0307", "axis 1 only", "concat([x, y], 1)", x=(2, 3), y=(2,)),
    rejected("G0308", "which has none", "concat([x, x])", x=()),
    rejected("G0303", "cannot mix", "concat([x, y])", x=(2,), y=data("i8", 2)),
    rejected("G0310", "one tensor or more", "concat([])"),
    rejected("G0307", "must be equal", "stack([x, y])", x=(2,), y=(3,)),
    rejected("G0308", "from -2 to 1", "stack([x, x], 2)", x=(2,)),
    rejected("G0307", "2 equal parts", "split(x, 2)[0]", x=(3,)),
    rejected("G0307", "add up to 2, not 3", "split(x, [1, 1])[0]", x=(3,)),
    rejected("G0308", "a count from 1", "split(x, 0)[0]", x=(3,)),
    rejected("G0308", "not negative", "split(x, [4, -1])[0]", x=(3,)),
    rejected("G0308", "not negative", "tile(x, -1)", x=(3,)),
    rejected("G0609", "limit", "tile(x, 2 ** 60)", x=(3,)),
    rejected("G0308", "from -1 to 0", "flip(x, 1)", x=(3,)),
    rejected("G0308", "not negative", "pad(x, -1)", x=(3,)),
    rejected("G0308", "2 axes", "pad(x, [1, 1, 1, 1])", x=(2, 3)),
    rejected("G0308", "2 axes", "pad(x, [[1, 1], [1, 1], [1, 1]])", x=(2, 3)),
    rejected("G0307", "a scalar", "pad(x, 1, x)", x=(3,)),
    rejected("G0307", "an empty axis", 'pad(x, 1, mode="wrap")', x=(0,)),
    rejected("G0308", "a value is given", 'pad(x, 1, 5, mode="edge")', x=(3,)),
    rejected("G0308", "`reflect`", 'pad(x, 1, mode="reflected")', x=(3,)),
    rejected("G0308", "not negative", 'pad(x, -1, mode="edge")', x=(3,)),
    rejected("G0307", "one destination", "moveaxis(x, [0, 1], 0)", x=(2, 3)),
    rejected("G0307", "two axes", "matrix_transpose(x)", x=(3,)),
    rejected("G0307", "one shift", "roll(x, [1, 2])", x=(2, 3)),
    rejected("G0308", "not negative", "repeat(x, [1, 2])", x=(2,)),
    rejected("G0307", "two axes", "tril(x)", x=(3,)),
    rejected("G0307", "two axes", "triu(x)", x=()),
]
