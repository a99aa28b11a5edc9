graphc: 1
doc: A step of Adam for a causal language model of two layers, 128 wide.
imports: {nn: "std:nn", optim: "std:optim"}
inputs:
  x: i64[16, 64]
  labels: i64[16, 64]
variables:
  w: initial()
  adam: optim.adam_init(w)
graphs:
  layer_weights:
    params: {seed: null}
    outputs:
      gain: ones([128])
      qkv: random_normal([seed, 0], [384, 128]) / 12
      mix: random_normal([seed, 1], [128, 128]) / 12
      up: random_normal([seed, 2], [512, 128]) / 12
      down: random_normal([seed, 3], [128, 512]) / 24
  initial:
    outputs:
      table: random_normal(0, [256, 128]) / 12
      a: layer_weights(seed=1)
      b: layer_weights(seed=2)
  layer:
    inputs: [h, p]
    nodes:
      q, k, v: split(layer_norm(h, p.gain) @ p.qkv.T, 3, axis=-1)
      mixed: h + nn.attention(q, k, v, heads=4, causal=true) @ p.mix.T
    outputs:
      y: mixed + gelu(layer_norm(mixed) @ p.up.T) @ p.down.T
nodes:
  logits: layer(layer(w.table[x], w.a), w.b) @ w.table.T
  loss: cross_entropy(reshape(logits, [-1, 256]), reshape(labels, [-1]))
  new: optim.adam(w, grad(loss, w), adam, 1e-3)
updates: {w: new.weights, adam: new.state}
outputs: [loss]
