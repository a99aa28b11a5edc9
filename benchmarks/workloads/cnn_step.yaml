graphc: 1
doc: A step of Adam for two blocks of convolution, batch norm and pooling, on 28 x 28 images.
imports: {nn: "std:nn", optim: "std:optim"}
inputs:
  x: f32[64, 1, 28, 28]
  labels: i64[64]
variables:
  w: initial()
  adam: optim.adam_init(w)
graphs:
  block_weights:
    params: {given: null, made: null}
    outputs:
      weight: random_normal(made, [made, given, 3, 3]) / (9 * given) ** 0.5
      gain: ones([made])
      bias: zeros([made])
  initial:
    outputs:
      a: block_weights(given=1, made=32)
      b: block_weights(given=32, made=64)
      out: record(weight=random_normal(0, [10, 3136]) / 100)
  block:
    inputs: [image, p]
    nodes:
      normal: nn.batch_norm_train(conv(image, p.weight, padding=1), p.gain, p.bias, p.bias, p.gain)
    outputs:
      y: max_pool(relu(normal.y), 2)
nodes:
  loss: cross_entropy(reshape(block(block(x, w.a), w.b), [64, -1]) @ w.out.weight.T, labels)
  new: optim.adam(w, grad(loss, w), adam, 1e-3)
updates: {w: new.weights, adam: new.state}
outputs: [loss]
