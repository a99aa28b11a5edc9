graphc: 1
doc: A Kalman filter with 6 states and 3 measurements.
imports: {filter: "std:filter"}
params: {steps: 10000}
inputs:
  zs: f64[steps, 3]
  a: f64[6, 6]
  h: f64[3, 6]
  q: f64[6, 6]
  r: f64[3, 3]
outputs:
  xs: filter.kalman(zs, zeros([6]), eye(6), a, h, q, r).xs
