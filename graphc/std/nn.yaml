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
      to the keys where mask is true, and gives zeros if there are none. If the keys and values have
      fewer heads, kv_heads says how many, and neighbouring heads of the queries share one.
    params: {heads: 1, causal: false, kv_heads: 0}
    inputs:
      - query
      - key
      - value
      - mask: {default: true}
    assert:
      - heads > 0 and shared > 0 and heads % shared == 0
      - shape(query)[-1] % heads == 0 and shape(value)[-1] % shared == 0
    graphs:
      by_head:
        inputs: [x, count]
        outputs:
          y: moveaxis(reshape(x, shape(x)[:-1] + [count, shape(x)[-1] // count]), -2, -3)
      # The heads of a group are more rows of one product, so no key or value is repeated.
      times:
        inputs: [x, other]
        nodes:
          rows: shape(x)[-2]
          y: reshape(x, shape(x)[:-3] + [shared, heads // shared * rows, shape(x)[-1]]) @ other
        outputs:
          y: reshape(y, shape(y)[:-3] + [heads, rows, shape(y)[-1]])
    nodes:
      shared: kv_heads if kv_heads != 0 else heads
      scale: (shape(query)[-1] // heads) ** -0.5
      values: by_head(value, shared)
      scores: times(by_head(query, heads) * scale, matrix_transpose(by_head(key, shared)))
      allowed: mask and tril(ones(shape(scores)[-2:], bool)) if causal else mask
      mixed:
        if: shape(allowed) == []
        then: where(allowed, times(softmax(scores), values), 0)
        else:
          nodes:
            sees_any: any(allowed, axis=-1, keepdims=true)
            # A row of nothing but -inf would give NaN, here and in the gradient.
            shares: softmax(where(allowed or not sees_any, scores, -inf))
          outputs:
            mixed: where(sees_any, times(shares, values), 0)
      joined: moveaxis(mixed, -3, -2)
    outputs:
      y: reshape(joined, shape(joined)[:-2] + [shape(values)[-1] * heads])

  cached_attention:
    doc: >-
      Causal attention for the positions from offset on. Their keys and values are first written
      into the cache, which is given back.
    params: {heads: 1, kv_heads: 0}
    inputs:
      - query
      - key
      - value
      - cache.keys
      - cache.values
      - offset
      - mask: {default: true}
    assert:
      - offset >= 0
      - shape(query)[-2] == shape(key)[-2] and shape(key)[-2] == shape(value)[-2]
    nodes:
      keys: dynamic_update(cache.keys, key, offset, axis=-2)
      values: dynamic_update(cache.values, value, offset, axis=-2)
      past: arange(shape(keys)[-2]) <= cast(offset, i64) + arange(shape(query)[-2])[:, None]
    outputs:
      - y: attention(query, keys, values, mask and past, heads=heads, kv_heads=kv_heads)
      - cache: record(keys=keys, values=values)

  rotary:
    doc: >-
      Rotary embeddings over [..., positions, width], as in Llama. Each head's two halves are
      turned against each other, by angles that grow with the position, which starts at offset.
    params: {heads: 1, base: 10000.0}
    inputs:
      - x
      - offset: {default: 0}
    assert:
      - heads > 0 and shape(x)[-1] % (2 * heads) == 0
      - base > 0
    nodes:
      W: _wide_dtype(x)
      half: shape(x)[-1] // (2 * heads)
      positions: cast(offset, W)[..., None] + arange(shape(x)[-2], dtype=W)
      angles: positions[..., None, None, None] * base ** (-arange(half, dtype=W) / half)
      a, b: split(reshape(cast(x, W), shape(x)[:-1] + [heads, 2, half]), 2, axis=-2)
      c: cos(angles)
      s: sin(angles)
      turned: concat([a * c - b * s, b * c + a * s], axis=-2)
    outputs:
      y: cast(reshape(turned, shape(x)), _float_dtype(x))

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

  rms_norm:
    doc: Divides by the root mean square of as many last axes as the weight has, and scales.
    params: {eps: 1.1920929e-07}
    inputs: [x, layer.weight]
    assert:
      - shape(x)[-len(shape(layer.weight)):] == shape(layer.weight)
    nodes:
      wide: cast(x, _wide_dtype(x))
      squares: mean(square(wide), arange(-len(shape(layer.weight)), 0), keepdims=true)
    outputs:
      y: cast(wide * rsqrt(squares + eps), _float_dtype(x)) * layer.weight

  group_norm:
    doc: >-
      Gives mean 0 and variance 1 to each group of channels of each sample of
      [batch, channels, ...], then scales and shifts each channel.
    params: {groups: null, eps: 1e-5}
    inputs: [x, layer.weight, layer.bias]
    assert:
      - groups > 0 and shape(x)[1] % groups == 0
      - shape(layer.weight) == shape(x)[1:2] and shape(layer.bias) == shape(x)[1:2]
    nodes:
      W: _wide_dtype(x)
      rows: reshape(cast(x, W), [len(x), groups, prod([shape(x)[1] // groups] + shape(x)[2:])])
      normal: reshape(layer_norm(rows, eps=eps), shape(x)[:2] + [prod(shape(x)[2:])])
      y: normal * cast(layer.weight, W)[:, None] + cast(layer.bias, W)[:, None]
    outputs:
      y: cast(reshape(y, shape(x)), _float_dtype(x))

  batch_norm_train:
    doc: >-
      Normalises each channel of [batch, channels, ...] by the batch's own statistics, and gives the
      running ones after this batch. For inference, pass those to the op batch_norm.
    params: {momentum: 0.1, eps: 1e-5}
    inputs: [x, layer.weight, layer.bias, layer.running_mean, layer.running_var]
    assert:
      - count > 1
      - momentum >= 0 and momentum <= 1
    graphs:
      moved:
        inputs: [old, new]
        assert: [shape(old) == shape(new)]
        outputs:
          y: cast(stop_gradient((1 - momentum) * cast(old, W) + momentum * new), dtype(old))
    nodes:
      W: _wide_dtype(x)
      wide: cast(x, W)
      count: prod(shape(x)[:1] + shape(x)[2:])
      others: concat([[0], arange(2, len(shape(x)))])
      centre: mean(wide, others)
      spread: var(wide, others)
      y: batch_norm(wide, centre, spread, cast(layer.weight, W), cast(layer.bias, W), eps)
    outputs:
      - y: cast(y, _float_dtype(x))
      - running_mean: moved(layer.running_mean, centre)
      - running_var: moved(layer.running_var, spread * count / (count - 1))

  binary_cross_entropy:
    doc: >-
      The loss of logits against targets from 0 to 1, as torch.nn.BCEWithLogitsLoss. pos_weight
      scales the part of the positives, and weight the whole of each loss.
    params: {reduction: mean}
    inputs:
      - logits
      - targets
      - pos_weight: {default: 1}
      - weight: {default: 1}
    assert:
      - shape(logits) == shape(targets)
    nodes:
      W: _wide_dtype(logits)
      x: cast(logits, W)
      yes: cast(targets, W)
      losses: cast(pos_weight, W) * yes * softplus(-x) + (1 - yes) * softplus(x)
      weighted: broadcast_to(cast(weight, W) * losses, shape(x))
      loss: _reduced(weighted, prod(shape(x)), reduction=reduction)
    outputs:
      loss: cast(loss, _float_dtype(logits))

  weighted_cross_entropy:
    doc: >-
      cross_entropy with a weight for each class, as torch.nn.CrossEntropyLoss. For labels that are
      indices, the mean divides by the sum of their weights.
    params: {ignore: -100, reduction: mean}
    inputs: [logits, labels, weight]
    assert:
      - shape(weight) == shape(logits)[-1:]
    nodes:
      W: _wide_dtype(logits)
      x: cast(logits, W)
      loss:
        if: len(shape(labels)) == len(shape(x))
        then: >-
          _reduced(cross_entropy(x, cast(labels, W) * cast(weight, W), reduction="none"),
                   prod(shape(x)[:-1]), reduction=reduction)
        else:
          nodes:
            losses: cross_entropy(x, labels, ignore, "none")
            counts: cast(labels, i64) != ignore
            shares: where(counts, cast(weight, W)[where(counts, labels, 0)], 0)
          outputs:
            loss: _reduced(losses * shares, sum(shares), reduction=reduction)
    outputs:
      loss: cast(loss, _float_dtype(logits))

  sample:
    doc: >-
      Draws an index along the last axis, from softmax(logits / temperature) cut to the fewest
      likeliest classes that have top_p together. Temperature 0 gives the likeliest.
    inputs:
      - logits
      - seed
      - temperature: {default: 1}
      - top_p: {default: 1}
    assert:
      - temperature >= 0
      - top_p >= 0 and top_p <= 1
    nodes:
      index:
        if: temperature == 0
        then: argmax(logits, -1)
        else:
          nodes:
            W: _wide_dtype(logits)
            order: argsort(logits, descending=true)
            ranked: cast(take_along_axis(logits, order), W)
            reached: cumsum(softmax((ranked - ranked[..., :1]) / cast(temperature, W)), -1)
            # The class that reaches top_p is the last one in.
            total: min(where(reached >= cast(top_p, W), reached, reached[..., -1:]), -1, true)
            rank: argmax(reached > random_uniform(seed, shape(total), W) * total, -1, true)
          outputs:
            index: take_along_axis(order, rank)[..., 0]
    outputs: [index]

  # Each initialiser cuts its fields from one draw, so that any seed will do, a list too.
  dense_init:
    doc: Weights for dense, uniform within 1 / sqrt(features).
    params: {dtype: f32}
    inputs: [seed, features, width]
    nodes:
      drawn: _uniform(seed, [width, features + 1], features ** -0.5, dtype=dtype)
    outputs:
      layer: record(weight=drawn[:, :-1], bias=drawn[:, -1])

  conv_init:
    doc: >-
      Weights for the op conv, uniform within 1 / sqrt(the inputs of a filter). kernel lists a size
      for each spatial axis.
    params: {groups: 1, dtype: f32}
    inputs: [seed, channels, filters, kernel]
    assert:
      - groups > 0 and channels % groups == 0 and filters % groups == 0
      - len(kernel) > 0
    nodes:
      each: "[channels // groups] + kernel"
      flat: dense_init(seed, prod(each), filters, dtype=dtype)
    outputs:
      layer: record(weight=reshape(flat.weight, [filters] + each), bias=flat.bias)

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

  _float_dtype:
    doc: A list of integers is taken as floats. A tensor of them is an error.
    inputs: [x]
    outputs:
      dtype: dtype(multiply(x, 1.0))

  _wide_dtype:
    inputs: [x]
    outputs:
      dtype: f64 if _float_dtype(x) == f64 else f32

  _reduced:
    params: {reduction: null}
    inputs: [losses, count]
    assert:
      - reduction == "mean" or reduction == "sum" or reduction == "none"
    outputs:
      loss: losses if reduction == "none" else sum(losses) / (count if reduction == "mean" else 1)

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
      - dense_init([5, 6], 3, 2)
      - attention(x, cos(x[:, :2]), square(x[:, :2]), heads=4, kv_heads=2, causal=true)
      - >-
        cached_attention(x[:2], x[:2, :2], x[:2, 2:], x.T[:, :2], x.T[:, 1:], 1,
                         heads=2, kv_heads=1)
      - rotary(concat([x[:2], cos(x[:2])], 1), 5, heads=2, base=100)
      - rms_norm(x[:2], x[2], eps=0.1)
      - group_norm(x.T[None, :, :2], x[1], x[2], groups=2)
      - batch_norm_train(reshape(x, [3, 2, 2]), x[1, :2], x[1, 2:], x[2, :2], square(x[2, 2:]))
      - binary_cross_entropy(200 * x, x * x, [1, 2, 3, 4])
      - binary_cross_entropy(x[1], x[2] > 0, weight=x[0], reduction="none")
      - weighted_cross_entropy(x, [3, -100, 1], [1, 2, 3, 4])
      - weighted_cross_entropy(x, softmax(x * x), [1, 2, 3, 4])
      - sample(tile(x, [4, 1]), 7, 0.7, 0.8)
    default: conv_init(8, 2, 2, [1, 2], groups=2)
outputs: [result]
# The expected values come from PyTorch and Transformers, with random numbers drawn in plain Python.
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
  - name: four heads that share two
    params: {_case: 12}
    expect:
      result: [[0.0, 0.0, 0.708073, 0.708073], [0.31585, 0.323642, 0.815163, 0.810611], [0.442617,
        0.486293, 0.623434, 0.642901]]
  - name: cached_attention
    params: {_case: 13}
    expect:
      result.y: [[0.444979, 0.377512, 0.142537, 0.53149], [-0.30401, 0.708604, 0.206423, 0.476255]]
      result.cache.keys: [[0.0, -0.756802], [0.0, 0.841471], [-0.756802, -0.958924], [0.14112,
        0.656987]]
  - name: rotary
    params: {_case: 14}
    expect:
      result: [[0.871947, 0.670804, 0.257933, 0.527267, 0.87273, 0.110132, -0.784671, 1.188332],
        [-0.804732, -1.162397, -0.056824, 0.000785, 0.966656, 0.026969, 0.719787, 0.977862]]
  - name: rms_norm
    params: {_case: 15}
    expect:
      result: [[0.0, 0.496065, -0.707619, -0.201865], [-0.96623, -0.509977, 0.19616, -0.847806]]
  - name: group_norm
    params: {_case: 16}
    expect:
      result: [[[0.755977, 1.564087], [-1.022083, 1.413808], [-0.879444, -0.157515], [-1.308259,
        -0.57161]]]
  - name: batch_norm_train
    params: {_case: 17}
    expect:
      result.y: [[[-0.189784, -1.048122], [-0.682893, 0.425471]], [[0.582189, 0.788362], [1.03224,
        -0.318846]], [[-1.198974, -0.610163], [1.414026, 2.071921]]]
      result.running_mean: [0.899209, 0.368973]
      result.running_var: [0.332417, 0.952985]
  - name: binary_cross_entropy of large logits
    params: {_case: 18}
    expect:
      result: 133.77854
  - name: binary_cross_entropy of each element
    params: {_case: 19}
    expect:
      result: [0.0, 1.079944, 0.512086, 0.151655]
  - name: class weights, with a row to ignore
    params: {_case: 20}
    expect:
      result: 1.607608
  - name: class weights for probabilities
    params: {_case: 21}
    expect:
      result: 4.003035
  - name: sample
    params: {_case: 22}
    expect:
      result: [2, 3, 1, 2, 3, 1, 1, 2, 0, 2, 3, 0]
  - name: conv_init
    params: {_case: 23}
    expect:
      result.weight: [[[[0.26948, 0.609281]]], [[[-0.329667, 0.651614]]]]
      result.bias: [-0.645642, 0.644979]
