graphc: 1
doc: Solves a x = b for each row of bs. Measures small f64 vectors, scalars and an early exit.
params: {n: 96, systems: 64}
inputs:
  a: f64[n, n]
  bs: f64[systems, n]
graphs:
  solve:
    inputs: [b]
    nodes:
      run:
        loop:
          times: n
          while: error > 1e-20
          carry:
            x: zeros_like(b)
            r: b
            p: b
            error: b @ b
          nodes:
            ap: a @ p
            step: error / (p @ ap)
            new_r: r - step * ap
            new_error: new_r @ new_r
          next:
            x: x + step * p
            r: new_r
            p: new_r + new_error / error * p
            error: new_error
    outputs:
      x: run.x
nodes:
  each:
    loop:
      scan: {b: bs}
      stack:
        x: solve(b)
outputs:
  out: each.x
