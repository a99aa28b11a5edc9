graphc: 1
doc: Names the gesture in a window of accelerometer readings, and learns from it if it has a label.
imports: {nn: "std:nn", optim: "std:optim"}
params: {steps: 32, width: 24, classes: 4, lr: 0.003}
inputs:
  - window: f32[steps, 3]
  - label: {type: i32, doc: "The right answer, or -1 to guess without learning."}
variables:
  net: record(hidden=nn.dense_init(1, steps * 3, width), last=nn.dense_init(2, width, classes))
  adam: optim.adam_init(net)
nodes:
  # Taking the mean away removes gravity, however the device is held.
  motion: reshape(window - mean(window, axis=0), [-1])
  logits: nn.dense(relu(nn.dense(motion, net.hidden)), net.last)
  new:
    if: label >= 0
    then: optim.adam(net, grad(cross_entropy(logits, label), net), adam, lr)
    else: record(weights=net, state=adam)
updates:
  net: new.weights
  adam: new.state
outputs:
  guess: cast(argmax(logits), i32)
tests:
  - name: it learns the label that it is given
    runs: 20
    inputs:
      window: &wave sin(reshape(arange(96, dtype=f32), [32, 3]))
      label: 2
    expect: {guess: 2}
    variables: {adam.step: 20}
  - name: or any other
    runs: 20
    inputs: {window: *wave, label: 1}
    expect: {guess: 1}
  - name: without a label it learns nothing
    inputs: {window: *wave, label: -1}
    variables: {adam.step: 0, net: net}
