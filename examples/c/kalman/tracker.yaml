graphc: 1
doc: Tracks a position and a velocity in three dimensions. Each run takes one noisy position.
imports: {filter: "std:filter"}
params:
  dt: 0.1 # seconds between measurements
  noise: 2.0 # the deviation of a measurement, in m
  agility: 1.0 # the deviation of the acceleration, in m/s^2
inputs:
  measured: f32[3]
variables:
  state: zeros([6])
  covariance: 1e4 * eye(6)
constants:
  seen: eye(6)[:3]
  speeds: eye(6)[3:]
  motion: eye(6) + dt * seen.T @ speeds
  push: agility * (dt ** 2 / 2 * seen + dt * speeds)
nodes:
  new: filter.kalman_step(measured, state, covariance, motion, seen, push.T @ push, noise ** 2)
updates:
  state: new.x
  covariance: new.p
outputs:
  - position: new.x[:3]
  - velocity: new.x[3:]
# The expected values come from the textbook's equations in numpy.
tests:
  - runs: 3
    inputs:
      measured: [10, -20, 5]
    expect:
      position: [10.00259, -20.00517, 5.001293]
      velocity: [0.039179, -0.078359, 0.01959]
    atol: 1e-4
