# One step of a decoder. Each layer adds a row to its caches, and attends to the latest rows.
graphc: 1
params: {rows: 8192, window: 256, layers: 4, heads: 8, dh: 32, width: 256}
inputs:
  x: f32[width]
  w: f32[layers, 4, width, width]
variables:
  keys: zeros([layers, rows, heads, dh], f32)
  values: zeros([layers, rows, heads, dh], f32)
  at: 0
nodes:
  first: maximum(at + 1 - window, 0)
  blocks:
    loop:
      times: layers
      unroll: true
      index: i
      carry: {h: x, ks: keys, vs: values}
      nodes:
        q: reshape(h @ w[i, 0], [heads, dh])
        new_ks: ks.at[i, at].set(reshape(h @ w[i, 1], [heads, dh]))
        new_vs: vs.at[i, at].set(reshape(h @ w[i, 2], [heads, dh]))
        scores: einsum("hd,khd->hk", q, dynamic_slice(new_ks[i], first, window)) / dh ** 0.5
        shares: softmax(where(first + arange(window) <= at, scores, -inf))
        mixed: einsum("hk,khd->hd", shares, dynamic_slice(new_vs[i], first, window))
      next:
        h: tanh(h + reshape(mixed, [width]) @ w[i, 3])
        ks: new_ks
        vs: new_vs
updates: {keys: blocks.ks, values: blocks.vs, at: (at + 1) % rows}
outputs: {out: blocks.h}
