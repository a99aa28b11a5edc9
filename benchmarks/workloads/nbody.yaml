graphc: 1
doc: Softened gravity between all pairs. Measures broadcasts and reductions over an axis of 3.
params: {bodies: 128, steps: 100}
inputs:
  x0: f32[bodies, 3]
  v0: f32[bodies, 3]
  mass: f32[bodies]
nodes:
  run:
    loop:
      times: steps
      carry: {x: x0, v: v0}
      nodes:
        apart: x[None] - x[:, None]
        closeness: rsqrt(sum(apart * apart, axis=2) + 0.1)
        pull: mass * closeness * closeness * closeness
        new_v: v + 0.01 * sum(pull[:, :, None] * apart, axis=1)
      next:
        x: x + 0.01 * new_v
        v: new_v
outputs:
  out: run.x
