graphc: 1
doc: Escape times on a grid. Measures masks, `where` and carries of two dtypes.
params: {rows: 256, columns: 384, steps: 100}
inputs:
  re: f32[columns]
  im: f32[rows, 1]
nodes:
  run:
    loop:
      times: steps
      carry:
        x: zeros([rows, columns])
        y: zeros([rows, columns])
        count: zeros([rows, columns], i32)
      nodes:
        inside: x * x + y * y <= 4
      next:
        x: where(inside, x * x - y * y + re, x)
        y: where(inside, 2 * x * y + im, y)
        count: count + cast(inside, i32)
outputs:
  out: run.count
