graphc: 1
doc: The squared error of an LSTM at every step and, if `backward`, its gradient through time.
imports: {nn: "std:nn"}
params: {steps: 256, batch: 8, features: 32, width: 64, backward: true}
inputs:
  xs: f32[steps, batch, features]
  targets: f32[steps, batch, width]
  net.weight_ih: f32[4 * width, features]
  net.weight_hh: f32[4 * width, width]
  net.bias_ih: f32[4 * width]
  net.bias_hh: f32[4 * width]
nodes:
  run: nn.lstm(xs, net)
  loss: mean(square(run.hs - targets))
outputs:
  out: record(loss=loss, net=grad(loss, net)) if backward else loss
