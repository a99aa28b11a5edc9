graphc: 1
name: fold
inputs:
  x: f32[2]
  n: i64
graphs:
  scaled:
    inputs: [{k: i64}]
    outputs:
      y: x * cast(k * k + 1, f32) if k > 0 else x / cast(n, f32)
outputs:
  y: scaled(2)
