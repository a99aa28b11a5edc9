graphc: 1
doc: Layers. Their weights are records with PyTorch's names and layouts.
graphs:
  dense:
    doc: An affine map of the last axis of x.
    inputs: [x, layer.weight, layer.bias]
    outputs:
      y: x @ layer.weight.T + layer.bias

  attention:
    doc: >-
      Scaled dot-product attention over [..., positions, width], split into heads. A query attends
      to the keys where mask is true, and gives zeros if there are none.
    params: {heads: 1, causal: false}
    inputs:
      - query
      - key
      - value
      - mask: {default: true}
    assert:
      - heads > 0 and shape(query)[-1] % heads == 0 and shape(value)[-1] % heads == 0
    graphs:
      by_head:
        inputs: [x]
        nodes:
          parted: reshape(x, shape(x)[:-1] + [heads, shape(x)[-1] // heads])
        outputs:
          y: einsum("...phd->...hpd", parted)
    nodes:
      scale: (shape(query)[-1] // heads) ** -0.5
      scores: einsum("...qd,...kd->...qk", by_head(query) * scale, by_head(key))
      allowed: mask and tril(ones(shape(scores)[-2:], bool)) if causal else mask
      mixed:
        if: shape(allowed) == []
        then: where(allowed, softmax(scores) @ by_head(value), 0)
        else:
          nodes:
            sees_any: any(allowed, axis=-1, keepdims=true)
            # A row of nothing but -inf would give NaN, here and in the gradient.
            shares: softmax(where(allowed or not sees_any, scores, -inf))
          outputs:
            mixed: where(sees_any, shares @ by_head(value), 0)
      joined: einsum("...hpd->...phd", mixed)
    outputs:
      y: reshape(joined, shape(joined)[:-2] + shape(value)[-1:])

  multi_head_attention:
    doc: Attention between projections, as torch.nn.MultiheadAttention with batch_first.
    params: {heads: null, causal: false}
    inputs:
      - query
      - key
      - value
      - layer
      - mask: {default: true}
    nodes:
      wq, wk, wv: split(layer.in_proj_weight, 3)
      bq, bk, bv: split(layer.in_proj_bias, 3)
      mixed: >-
        attention(dense(query, wq, bq), dense(key, wk, bk), dense(value, wv, bv), mask,
                  heads=heads, causal=causal)
    outputs:
      y: dense(mixed, layer.out_proj)

  lstm_cell:
    doc: One step of an LSTM. The gates are in the order input, forget, cell, output.
    inputs: [x, layer, h, c]
    nodes:
      drive: dense(x, layer.weight_ih, layer.bias_ih + layer.bias_hh)
      new: _lstm_step(drive, layer.weight_hh.T, h, c)
    outputs:
      - h: new.h
      - c: new.c

  lstm:
    doc: An LSTM over the first axis of xs. Gives every step's h, and the last h and c.
    params: {reverse: false}
    inputs:
      - xs
      - layer
      - h: {default: 0}
      - c: {default: 0}
    nodes:
      # What does not depend on the state is one large product, ahead of the loop.
      drives: dense(xs, layer.weight_ih, layer.bias_ih + layer.bias_hh)
      recurrent: layer.weight_hh.T
      start: record(h=_state(h, xs, recurrent), c=_state(c, xs, recurrent))
      run:
        if: reverse
        then:
          loop: &lstm_steps
            scan: {drive: drives}
            reverse: true
            carry: {state: start}
            nodes:
              new: _lstm_step(drive, recurrent, state.h, state.c)
            next: {state: new}
            stack: {hs: new.h}
        else:
          loop: {<<: *lstm_steps, reverse: false}
    outputs:
      - hs: run.hs
      - h: run.state.h
      - c: run.state.c

  gru_cell:
    doc: One step of a GRU. The gates are in the order reset, update, new.
    inputs: [x, layer, h]
    outputs:
      h: _gru_step(dense(x, layer.weight_ih, layer.bias_ih), layer.weight_hh.T, layer.bias_hh, h)

  gru:
    doc: A GRU over the first axis of xs. Gives every step's h, and the last.
    params: {reverse: false}
    inputs:
      - xs
      - layer
      - h: {default: 0}
    nodes:
      drives: dense(xs, layer.weight_ih, layer.bias_ih)
      recurrent: layer.weight_hh.T
      start: _state(h, xs, recurrent)
      run:
        if: reverse
        then:
          loop: &gru_steps
            scan: {drive: drives}
            reverse: true
            carry: {state: start}
            nodes:
              new: _gru_step(drive, recurrent, layer.bias_hh, state)
            next: {state: new}
            stack: {hs: new}
        else:
          loop: {<<: *gru_steps, reverse: false}
    outputs:
      - hs: run.hs
      - h: run.state

  # Each initialiser cuts its fields from one draw, so that any seed will do, a list too.
  dense_init:
    doc: Weights for dense, uniform within 1 / sqrt(features).
    params: {dtype: f32}
    inputs: [seed, features, width]
    nodes:
      drawn: _uniform(seed, [width, features + 1], features ** -0.5, dtype=dtype)
    outputs:
      layer: record(weight=drawn[:, :-1], bias=drawn[:, -1])

  multi_head_attention_init:
    doc: Weights for multi_head_attention, drawn as PyTorch draws them. The biases are zero.
    params: {dtype: f32}
    inputs: [seed, width]
    nodes:
      drawn: _uniform(seed, [4 * width, width], width ** -0.5, dtype=dtype)
      layer.in_proj_weight: drawn[:3 * width] * sqrt(1.5)
      layer.in_proj_bias: zeros([3 * width], dtype)
      layer.out_proj.weight: drawn[3 * width:]
      layer.out_proj.bias: zeros([width], dtype)
    outputs: [layer]

  lstm_init:
    doc: Weights for lstm and lstm_cell, uniform within 1 / sqrt(width).
    params: {dtype: f32}
    inputs: [seed, features, width]
    outputs:
      layer: _recurrent_init(seed, features, width, gates=4, dtype=dtype)

  gru_init:
    doc: Weights for gru and gru_cell, uniform within 1 / sqrt(width).
    params: {dtype: f32}
    inputs: [seed, features, width]
    outputs:
      layer: _recurrent_init(seed, features, width, gates=3, dtype=dtype)

  _lstm_step:
    inputs: [drive, recurrent, h, c]
    nodes:
      i, f, g, o: split(drive + h @ recurrent, 4, axis=-1)
      new_c: sigmoid(f) * c + sigmoid(i) * tanh(g)
    outputs:
      h: sigmoid(o) * tanh(new_c)
      c: new_c

  _gru_step:
    inputs: [drive, recurrent, bias, h]
    nodes:
      xr, xz, xn: split(drive, 3, axis=-1)
      hr, hz, hn: split(h @ recurrent + bias, 3, axis=-1)
      candidate: tanh(xn + sigmoid(xr + hr) * hn)
    outputs:
      h: candidate + sigmoid(xz + hz) * (h - candidate)

  _state:
    doc: A first state, given for each sequence or for all. A scalar may be of any dtype.
    inputs: [given, xs, recurrent]
    nodes:
      typed: cast(given, dtype(xs)) if shape(given) == [] else given
    outputs:
      state: broadcast_to(typed, shape(xs)[1:-1] + [len(recurrent)])

  _uniform:
    params: {dtype: null}
    inputs: [seed, sizes, bound]
    outputs:
      drawn: (2 * random_uniform(seed, sizes, dtype) - 1) * bound

  _recurrent_init:
    params: {gates: null, dtype: null}
    inputs: [seed, features, width]
    nodes:
      drawn: _uniform(seed, [gates * width, features + width + 2], width ** -0.5, dtype=dtype)
      layer.weight_ih: drawn[:, :features]
      layer.weight_hh: drawn[:, features:-2]
      layer.bias_ih: drawn[:, -2]
      layer.bias_hh: drawn[:, -1]
    outputs: [layer]

# The rest is for the tests, of which each picks one case.
params: {_case: 0}
nodes:
  x: reshape(sin(arange(12.0)), [3, 4])
  mask: cast([[1, 0, 1], [0, 0, 0], [0, 1, 1]], bool)
  result:
    switch: _case
    cases:
      - dense(x, dense_init(1, 4, 2))
      - attention(x, cos(x), x * x)
      - attention(x, cos(x), x * x, heads=2, causal=true)
      - attention(x, cos(x), x * x, mask)
      - multi_head_attention(x[:2], x, cos(x), multi_head_attention_init(2, 4) + 0.25, heads=2)
      - lstm_cell(x[0], lstm_init(3, 4, 2), x[1, :2], x[2, :2])
      - lstm(x, lstm_init(3, 4, 2))
      - lstm(x, lstm_init(3, 4, 2), x[1, :2], x[2, :2], reverse=true)
      - gru_cell(x[0], gru_init(4, 4, 2), x[1, :2])
      - gru(x, gru_init(4, 4, 2))
      - gru(x, gru_init(4, 4, 2), x[1, :2], reverse=true)
    default: dense_init([5, 6], 3, 2)
outputs: [result]
# The expected values come from PyTorch's modules, with weights drawn in plain Python.
tests:
  - name: dense
    params: {_case: 0}
    expect:
      result: [[-0.029699, -0.23035], [0.067179, 0.810109], [0.815494, 0.381242]]
  - name: attention
    params: {_case: 1}
    expect:
      result: [[0.547066, 0.583813, 0.383177, 0.513418], [0.498425, 0.620997, 0.40087, 0.461508],
        [0.512515, 0.585398, 0.416409, 0.484174]]
  - name: causal attention in two heads
    params: {_case: 2}
    expect:
      result: [[0.0, 0.708073, 0.826822, 0.019915], [0.316112, 0.824784, 0.482451, 0.209275],
        [0.474594, 0.610646, 0.391535, 0.523728]]
  - name: attention with a mask that leaves a query nothing
    params: {_case: 3}
    expect:
      result: [[0.534104, 0.414384, 0.537153, 0.554693], [0.0, 0.0, 0.0, 0.0], [0.789673, 0.519058,
        0.194465, 0.735237]]
  - name: multi_head_attention
    params: {_case: 4}
    expect:
      result: [[1.591082, 1.477419, 1.147926, 1.195126], [1.576012, 1.467454, 1.130611, 1.194151]]
  - name: lstm_cell
    params: {_case: 5}
    expect:
      result.h: [0.0992, 0.217241]
      result.c: [0.519505, 0.480257]
  - name: lstm
    params: {_case: 6}
    expect:
      result.hs: [[0.018204, 0.192858], [0.047678, 0.134089], [0.050266, 0.107215]]
      result.h: [0.050266, 0.107215]
      result.c: [0.090256, 0.306265]
  - name: lstm in reverse, from a given state
    params: {_case: 7}
    expect:
      result.hs: [[0.085976, 0.228917], [0.158386, 0.038815], [0.152836, -0.003899]]
      result.h: [0.085976, 0.228917]
      result.c: [0.253553, 0.401887]
  - name: gru_cell
    params: {_case: 8}
    expect:
      result: [-0.320314, -0.174024]
  - name: gru
    params: {_case: 9}
    expect:
      result.hs: [[0.282178, 0.168817], [0.00826, 0.217769], [0.336537, 0.200239]]
      result.h: [0.336537, 0.200239]
  - name: gru in reverse, from a given state
    params: {_case: 10}
    expect:
      result.hs: [[0.177498, 0.186781], [-0.128475, 0.035811], [-0.1233, -0.517153]]
      result.h: [0.177498, 0.186781]
  - name: a seed that is a list
    params: {_case: 11}
    expect:
      result.weight: [[-0.542538, 0.46995, -0.072531], [0.412948, 0.102768, -0.541684]]
      result.bias: [-0.500566, -0.063283]
