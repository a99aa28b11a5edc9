graphc: 1
doc: Explicit steps of the heat equation. Measures slices, and updates of a carry in place.
params: {size: 256, steps: 300}
inputs:
  u0: f32[size, size]
nodes:
  run:
    loop:
      times: steps
      carry: {u: u0}
      nodes:
        centre: u[1:-1, 1:-1]
        around: u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
      next:
        u: u.at[1:-1, 1:-1].set(centre + 0.2 * (around - 4 * centre))
outputs:
  out: run.u
