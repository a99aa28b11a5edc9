graphc: 1
doc: Prices an Asian and a lookback option on given noise. Measures exp in a scan over long rows.
params: {steps: 252, paths: 8192}
inputs:
  noise: f32[steps, paths]
nodes:
  run:
    loop:
      scan: {z: noise}
      carry:
        price: ones([paths])
        total: zeros([paths])
        peak: ones([paths])
      nodes:
        moved: price * exp(0.0001 + 0.0126 * z)
      next:
        price: moved
        total: total + moved
        peak: maximum(peak, moved)
outputs:
  out: stack([mean(relu(run.total / steps - 1)), mean(run.peak - run.price)])
