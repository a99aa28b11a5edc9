graphc: 1
sizes:
  rows: {min: 0}
  width: {max: 8, multiple_of: 2}
inputs:
  x: f32[rows, width]
  edges: {type: "f32[width + 1]", default: 1}
assert:
  - rows != 5
nodes:
  run:
    loop:
      scan: {row: x}
      carry: {total: "edges[1:]"}
      next: {total: total + row}
      stack: {totals: total}
outputs:
  totals: run.totals
  pairs: reshape(run.total, [-1, 2]) / width
  head: x[:3, ::-2]
  third: x[2] if rows > 2 else edges[:width % 4]
