graphc: 1
doc: One step of a Kalman filter whose model, constant velocity in space, is built in.
imports: {filter: "std:filter"}
float: f64
inputs:
  z: f64[3]
  x: f64[6]
  p: f64[6, 6]
nodes:
  a: eye(6) + 0.1 * cast(arange(6)[:, None] + 3 == arange(6), f64)
  new: filter.kalman_step(z, x, p, a, eye(6)[:3], 0.01, 0.5)
outputs: [new.x, new.p]
