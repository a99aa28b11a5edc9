graphc: 1
sizes:
  n: {min: 0}
  width: {multiple_of: 2}
inputs:
  rows: f32[n, width]
  order: i64[n]
nodes:
  run:
    loop:
      scan: {row: "rows[order]"}
      stack:
        pairs: reshape(row, [width // 2, 2])[::-1] / width
outputs:
  pairs: run.pairs
  third: rows[2] if n > 2 else zeros([width])
