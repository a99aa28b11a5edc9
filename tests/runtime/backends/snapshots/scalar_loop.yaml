graphc: 1
inputs: {a: u32, b: u32}
nodes:
  euclid:
    loop:
      while: y != 0
      index: steps
      carry: {x: a, y: b}
      next: {x: y, y: x % y}
outputs: {divisor: euclid.x, steps: euclid.steps}
