# Training, with the weights and the optimiser's state as variables. One run is one epoch.
#   python examples/make_digits.py build/digits.npz
#   graphc run examples/digits.yaml -i train=build/digits.npz -i held_out=build/digits.npz \
#     --runs 20 --state build/digits.safetensors                  (again, for 20 epochs more)
# The data is by E. Alpaydin and C. Kaynak: "Optical Recognition of Handwritten Digits" (1998).
graphc: 1
doc: Learns to tell 8 x 8 images of handwritten digits apart, with Adam.
imports: {nn: "std:nn", optim: "std:optim"}
params:
  batch: 32
  lr: 0.01
sizes:
  rows: {min: batch}
  held_out_rows: {}
inputs:
  train.images: f32[rows, 64]
  train.labels: i64[rows]
  held_out.images: f32[held_out_rows, 64]
  held_out.labels: i64[held_out_rows]
variables:
  net: initial()
  adam: optim.adam_init(net)
  epochs: 0
graphs:
  initial:
    outputs:
      net: record(hidden=nn.dense_init(1, 64, 64), last=nn.dense_init(2, 64, 10))
  classify:
    inputs: [images, net]
    outputs:
      logits: nn.dense(relu(nn.dense(images, net.hidden)), net.last)
  accuracy:
    inputs: [data, net]
    outputs:
      share: mean(cast(argmax(classify(data.images, net), axis=1) == data.labels, f32))
  shuffled:
    doc: The rows of each batch. The order depends on the epoch alone, so a resumed run repeats it.
    inputs: [epoch, count, size]
    nodes:
      order: argsort(random_uniform([3, epoch], [count]))
    outputs:
      batches: reshape(order[:count // size * size], [count // size, size])
nodes:
  epoch:
    loop:
      scan:
        ids: shuffled(epochs, rows, batch)
      carry: {weights: net, state: adam}
      nodes:
        loss: cross_entropy(classify(train.images[ids], weights), train.labels[ids])
        new: optim.adam(weights, grad(loss, weights), state, lr)
      next: {weights: new.weights, state: new.state}
      stack: {losses: loss}
updates:
  net: epoch.weights
  adam: epoch.state
  epochs: epochs + 1
outputs:
  - epochs: epochs + 1
  - loss: mean(epoch.losses)
  - accuracy: accuracy(held_out, epoch.weights)
# The expected values come from the same training in PyTorch, on a pattern in place of the images.
tests:
  - name: the first epoch
    inputs: &pattern
      train.images: cast(reshape(arange(70 * 64) ** 2 % 67 % 17, [70, 64]), f32) / 16
      train.labels: arange(70) % 10
      held_out.images: cast(reshape(arange(20 * 64) ** 2 % 67 % 17, [20, 64]), f32) / 16
      held_out.labels: arange(20) % 10
    expect: {epochs: 1, loss: 2.344784, accuracy: 0.15}
    rtol: 1e-4
  - name: the third goes on from the second
    runs: 3
    inputs: *pattern
    expect: {epochs: 3, loss: 2.192121, accuracy: 0.5}
    variables: {adam.step: 6}
    rtol: 1e-4
