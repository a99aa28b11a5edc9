graphc: 1
name: merge
inputs:
  x: f32[2]
  n: i64
outputs:
  y: (x * 2 + 1) * (x * 2 + 1) + x * 3
