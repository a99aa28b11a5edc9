doc: The replicas leave a loop together, because its condition comes from a collective.
graphc: 1
target:
  replicas: 4
inputs:
  x: i32
  limit: {type: i32, stream: broadcast}
nodes:
  grown:
    loop:
      carry: {value: x}
      while: all_reduce(value, op="max") < limit
      next: {value: value + all_reduce(value)}
outputs:
  value: grown.value
  place: all_gather(x)[replica_index()]
tests:
  - name: two trips
    inputs: {x: [1, 2, 3, 4], limit: 20}
    expect: {value: [61, 62, 63, 64], place: [1, 2, 3, 4]}
  - name: no trips
    inputs: {x: [1, 2, 3, 40], limit: 20}
    expect: {value: [1, 2, 3, 40]}
