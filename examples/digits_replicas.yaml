# digits.yaml on four replicas. Each takes a quarter of every batch, and they average their
# gradients, so all hold the weights that one replica would reach with the whole batch.
#   python examples/make_digits.py build/digits.npz
#   graphc run examples/digits_replicas.yaml -i train=build/digits.npz \
#     -i held_out=build/digits.npz --runs 20
# For a process to each replica, put `mpiexec -n 4` before that command and `--mpi` after it.
graphc: 1
doc: Learns to tell handwritten digits apart, on several replicas at once.
imports: {digits: digits.yaml, optim: "std:optim"}
params:
  replicas: 4
  batch: 8                  # for each replica
  lr: 0.01
sizes:
  rows: {min: replicas * batch}
  held_out_rows: {}
target: {replicas: replicas}
inputs:
  train.images: {type: "f32[rows, 64]", stream: broadcast}
  train.labels: {type: "i64[rows]", stream: broadcast}
  held_out.images: {type: "f32[held_out_rows, 64]", stream: broadcast}
  held_out.labels: {type: "i64[held_out_rows]", stream: broadcast}
variables:
  net: digits.initial()
  adam: optim.adam_init(net)
  epochs: 0
nodes:
  batches: digits.shuffled(epochs, rows, replicas * batch)
  epoch:
    loop:
      scan:
        ids: dynamic_slice(batches, replica_index() * batch, batch, axis=1)
      carry: {weights: net, state: adam}
      nodes:
        loss: cross_entropy(digits.classify(train.images[ids], weights), train.labels[ids])
        new: optim.adam(weights, all_reduce(grad(loss, weights), op="mean"), state, lr)
      next: {weights: new.weights, state: new.state}
      stack: {losses: loss}
updates:
  net: epoch.weights
  adam: epoch.state
  epochs: epochs + 1
outputs:
  - epochs: epochs + 1
  - loss: all_reduce(mean(epoch.losses), op="mean")
  - accuracy: digits.accuracy(held_out, epoch.weights)
# The expected values come from PyTorch, training one network with batches of 32.
tests:
  - name: every replica follows one network with the whole batch
    runs: 3
    inputs:
      train.images: cast(reshape(arange(70 * 64) ** 2 % 67 % 17, [70, 64]), f32) / 16
      train.labels: arange(70) % 10
      held_out.images: cast(reshape(arange(20 * 64) ** 2 % 67 % 17, [20, 64]), f32) / 16
      held_out.labels: arange(20) % 10
    expect:
      epochs: [3, 3, 3, 3]
      loss: [2.192121, 2.192121, 2.192121, 2.192121]
      accuracy: [0.5, 0.5, 0.5, 0.5]
    rtol: 1e-4
