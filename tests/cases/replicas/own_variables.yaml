doc: Each replica has its own variables, and a collective of a constant is not a constant.
graphc: 1
params:
  n: 2
target:
  replicas: 2
inputs:
  x: f32[n]
  step: {type: f32, default: 10}
variables:
  total: 0.0
updates:
  total: total + sum(x) + step
nodes:
  pair: all_reduce(record(least=min(x), count=cast(1, i32)))
outputs:
  least: pair.least
  count: pair.count
  part: reduce_scatter(x, op="max")
tests:
  - name: the size comes from the second axis
    inputs:
      x: [[1, 2, 3, 8], [5, 6, 7, 4]]
    runs: 2
    expect: {least: [5, 5], count: [2, 2], part: [[5, 6], [7, 8]]}
    variables: {total: [48, 64]}
