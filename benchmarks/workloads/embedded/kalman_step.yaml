graphc: 1
doc: One step of a Kalman filter with 6 states and 3 measurements, for any model.
imports: {filter: "std:filter"}
inputs:
  z: f64[3]
  x: f64[6]
  p: f64[6, 6]
  a: f64[6, 6]
  h: f64[3, 6]
  q: f64[6, 6]
  r: f64[3, 3]
nodes:
  new: filter.kalman_step(z, x, p, a, h, q, r)
outputs: [new.x, new.p]
