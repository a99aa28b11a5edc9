graphc: 1
doc: Trains the network of mlp_gradient.yaml with Adam, a step for each batch.
imports: {mlp: mlp_gradient.yaml, optim: "std:optim"}
params: {steps: 200, batch: 32, features: 64, width: 64, classes: 10}
inputs:
  xs: f32[steps, batch, features]
  labels: i64[steps, batch]
  net.first.weight: f32[width, features]
  net.first.bias: f32[width]
  net.second.weight: f32[width, width]
  net.second.bias: f32[width]
  net.last.weight: f32[classes, width]
  net.last.bias: f32[classes]
nodes:
  run:
    loop:
      scan: {x: xs, wanted: labels}
      carry:
        weights: net
        state: optim.adam_init(net)
      nodes:
        loss: mlp.loss_of(weights, x, wanted)
        new: optim.adam(weights, grad(loss, weights), state, 1e-3)
      next: {weights: new.weights, state: new.state}
      stack: {losses: loss}
outputs:
  out: record(loss=run.losses, net=run.weights)
