"""Small networks with named dimensions, written as exporters write them."""

import numpy as np
import onnx

from tests.onnx_import.models import parsed

POSITIONS, HEADS, DEPTH, WORDS = 24, 2, 4, 11
WIDTH = HEADS * DEPTH


def with_weights(text, **shapes):
    model, random = parsed(text), np.random.default_rng(1)
    for name, shape in shapes.items():
        array = (random.normal(size=shape) / 2).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def classifier():
    text = """g (float[batch, 3, h, w] x) => (y) {
        a = Conv(x, k1)  r = Relu(a)  p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r)
        b = Conv<strides=[2, 2]>(p, k2)  c = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(b, k3)
        g = GlobalAveragePool(c)  f = Flatten(g)  y = Gemm(f, dense) }"""
    return with_weights(text, k1=(4, 3, 3, 3), k2=(4, 4, 3, 3), k3=(4, 4, 3, 3), dense=(4, 5))


def u_net(down="MaxPool<kernel_shape=[2, 2], strides=[2, 2]>({})"):
    text = f"""g (float[batch, 2, h, w] x) => (y) <float[4] twice = {{1, 1, 2, 2}}> {{
        a = {down.format("x")}  b = {down.format("a")}  c = {down.format("b")}
        u = Resize(c, "", twice)  j = Concat<axis=1>(u, b)
        v = ConvTranspose<strides=[2, 2]>(j, up)  k = Add(v, a)
        t = Resize<mode="linear">(k, "", twice)  y = Concat<axis=1>(t, x) }}"""
    return with_weights(text, up=(4, 2, 2, 2), halve=(2, 2, 3, 3))


def tagger():
    text = """g (float[batch, time, 3] x, float[2, rows, 4] h0) => (y, last)
        <int64[3] joined = {0, 0, -1}, int64 end = {-1}> {
        t = Transpose<perm=[1, 0, 2]>(x)
        s = LSTM<hidden_size=4, direction="bidirectional">(t, w, r, "", "", h0)
        p = Transpose<perm=[0, 2, 1, 3]>(s)  both = Reshape(p, joined)
        y = GRU<hidden_size=2>(both, w2, r2)  last = Gather(y, end) }"""
    return with_weights(text, w=(2, 16, 3), r=(2, 16, 4), w2=(1, 6, 8), r2=(1, 6, 2))


def decoder():
    """One layer of GPT-2 with a cache, a table of positions and a stored causal mask."""
    cache = f"float[batch, {HEADS}, past, {DEPTH}]"
    text = f"""g (int64[batch, seq] ids, int64[batch, total] mask, {cache} keys, {cache} values)
        => (logits, new_keys, new_values)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] first = {{0}},
         int64[1] rest = {{-1}}, int64[2] heads = {{{HEADS}, {DEPTH}}}, int64[2] middle = {{1, 2}},
         int64[1] width = {{{WIDTH}}}, int64[2] square = {{0, 1}}, float low = {{-10000}}> {{
        s = Shape(ids)  length = Gather(s, one)  c = Shape(keys)  old = Gather(c, two)
        end = Add(old, length)  places = Range(old, end, one)
        e = Gather(words, ids)  p = Gather(positions, places)  h = Add(e, p)
        all = MatMul(h, qkv)  q0, k0, v0 = Split<axis=2, num_outputs=3>(all)
        split = Concat<axis=0>(s, heads)
        q1 = Reshape(q0, split)  k1 = Reshape(k0, split)  v1 = Reshape(v0, split)
        q = Transpose<perm=[0, 2, 1, 3]>(q1)  k = Transpose<perm=[0, 2, 1, 3]>(k1)
        v = Transpose<perm=[0, 2, 1, 3]>(v1)
        new_keys = Concat<axis=2>(keys, k)  new_values = Concat<axis=2>(values, v)
        kt = Transpose<perm=[0, 1, 3, 2]>(new_keys)  scores = MatMul(q, kt)
        old1 = Unsqueeze(old, first)  end1 = Unsqueeze(end, first)
        starts = Concat<axis=0>(old1, first)  ends = Concat<axis=0>(end1, end1)
        seen = Slice(causal, starts, ends, square)  hidden = Where(seen, scores, low)
        m = Unsqueeze(mask, middle)  real = Cast<to=9>(m)  masked = Where(real, hidden, low)
        a = Softmax(masked)  mixed = MatMul(a, new_values)
        back = Transpose<perm=[0, 2, 1, 3]>(mixed)
        rows = Concat<axis=0>(rest, width)  flat = Reshape(back, rows)  out = Gemm(flat, head)
        whole = Concat<axis=0>(s, rest)  logits = Reshape(out, whole) }}"""
    model = with_weights(
        text,
        words=(WORDS, WIDTH),
        positions=(POSITIONS, WIDTH),
        qkv=(WIDTH, 3 * WIDTH),
        head=(WIDTH, WORDS),
    )
    causal = np.tri(POSITIONS, dtype=bool)
    model.graph.initializer.append(onnx.numpy_helper.from_array(causal, "causal"))
    return model
