graphc: 1
name: hoist
inputs:
  x: f32[2]
  n: i64
nodes:
  run:
    loop:
      times: n
      carry: {h: x}
      next:
        h: h + x * x + x[n - 2]
outputs:
  y: run.h
