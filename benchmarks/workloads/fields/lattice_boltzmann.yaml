graphc: 1
doc: A periodic D2Q9 flow. Measures sums over a short axis, and rolls.
params: {rows: 128, columns: 256, steps: 50}
inputs:
  f0: f32[9, rows, columns]
nodes:
  cx: cast([0, 1, 0, -1, 0, 1, -1, -1, 1], f32)[:, None, None]
  cy: cast([0, 0, 1, 0, -1, 1, 1, -1, -1], f32)[:, None, None]
  w: cast([16, 4, 4, 4, 4, 1, 1, 1, 1], f32)[:, None, None] / 36
  run:
    loop:
      times: steps
      carry: {f: f0}
      nodes:
        rho: sum(f, axis=0)
        ux: sum(f * cx, axis=0) / rho
        uy: sum(f * cy, axis=0) / rho
        cu: 3 * (cx * ux + cy * uy)
        g: f + 1.2 * (w * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy)) - f)
      next:
        f: >-
          stack([g[0], roll(g[1], 1, 1), roll(g[2], 1, 0), roll(g[3], -1, 1), roll(g[4], -1, 0),
          roll(g[5], [1, 1], [0, 1]), roll(g[6], [1, -1], [0, 1]),
          roll(g[7], [-1, -1], [0, 1]), roll(g[8], [-1, 1], [0, 1])])
outputs:
  out: run.f
