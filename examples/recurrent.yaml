# A gradient through a loop, taken inside another loop. The sequences are made as they are needed.
#   graphc run examples/recurrent.yaml --runs 10
graphc: 1
doc: >-
  Trains an LSTM on the adding problem. Each step of a sequence has a number and a mark, two steps
  are marked, and the answer is the sum of their numbers. Always answering 1 has a loss of 0.167.
imports: {nn: "std:nn", optim: "std:optim"}
params:
  length: 12
  width: 16
  batch: 32
  steps: 40                 # of Adam, in one run
  lr: 0.02
variables:
  net.lstm: nn.lstm_init(1, 2, width)
  net.last: nn.dense_init(2, width, 1)
  adam: optim.adam_init(net)
graphs:
  sequences:
    inputs: [number]
    nodes:
      values: random_uniform([3, number], [length, batch])
      marks: cast(argsort(random_uniform([4, number], [length, batch]), axis=0) < 2, f32)
    outputs:
      xs: stack([values, marks], axis=-1)
      sums: sum(values * marks, axis=0)
nodes:
  training:
    loop:
      times: steps
      carry: {weights: net, state: adam}
      nodes:
        data: sequences(state.step)             # new ones for each step, also in later runs
        memory: nn.lstm(data.xs, weights.lstm)
        loss: mean(square(nn.dense(memory.h, weights.last)[:, 0] - data.sums))
        grads: optim.clip_by_global_norm(grad(loss, weights), 1.0)
        new: optim.adam(weights, grads, state, lr)
      next: {weights: new.weights, state: new.state}
      stack: {losses: loss}
updates:
  net: training.weights
  adam: training.state
outputs:
  - steps: training.state.step
  - loss: mean(training.losses)
# The expected values come from the same training in PyTorch.
tests:
  - name: the first run
    expect: {steps: 40, loss: 0.315689}
    rtol: 1e-4
  - name: later runs go on with new sequences
    params: {steps: 5}
    runs: 3
    expect: {steps: 15, loss: 0.178189}
    rtol: 1e-4
