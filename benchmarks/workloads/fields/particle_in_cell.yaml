graphc: 1
doc: A periodic plasma in one dimension. Measures f64, and depositing on and reading from a grid.
params: {particles: 200000, cells: 512, steps: 20}
inputs:
  x0: f64[particles]
  v0: f64[particles]
nodes:
  run:
    loop:
      times: steps
      carry: {x: x0, v: v0}
      nodes:
        left: cast(floor(x), i32) % cells
        right: (left + 1) % cells
        share: x - floor(x)
        density: zeros([cells], f64).at[left].add(1 - share).at[right].add(share)
        summed: cumsum(1 - density * cells / particles)
        field: summed - mean(summed)
        new_v: v - 0.1 * (field[left] * (1 - share) + field[right] * share)
      next:
        x: (x + 0.1 * new_v) % cells
        v: new_v
outputs:
  out: run.v
