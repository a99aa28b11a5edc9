graphc: 1
doc: An LSTM over a sequence. Measures products, splits and gates in a scan that stacks its results.
params: {steps: 256, batch: 8, features: 32, width: 64}
inputs:
  xs: f32[steps, batch, features]
  w: f32[features, 4 * width]
  u: f32[width, 4 * width]
  bias: f32[4 * width]
nodes:
  run:
    loop:
      scan: {x: xs}
      carry:
        h: zeros([batch, width])
        c: zeros([batch, width])
      nodes:
        i, f, g, o: split(x @ w + h @ u + bias, 4, axis=1)
        new_c: sigmoid(f) * c + sigmoid(i) * tanh(g)
        new_h: sigmoid(o) * tanh(new_c)
      next: {h: new_h, c: new_c}
      stack: {hs: new_h}
outputs:
  out: run.hs
