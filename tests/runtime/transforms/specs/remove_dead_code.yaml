graphc: 1
name: dead
inputs:
  x: f32[2]
  n: i64
graphs:
  both:
    inputs: [a, b]
    outputs: [{twice: a + a}, {ignored: exp(b)}]
nodes:
  run:
    loop:
      times: n
      carry: {kept: x, dropped: x}
      nodes:
        pair: both(kept, dropped)
      next: {kept: pair.twice, dropped: pair.ignored}
assert: [n < 10]
outputs:
  y: run.kept
