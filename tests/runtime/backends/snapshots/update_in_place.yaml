graphc: 1
inputs:
  rows: f32[4, 128]
variables:
  cache: zeros([128, 128])
nodes:
  run:
    loop:
      scan: {row: rows}
      index: i
      carry: {c: cache}
      next:
        c: c.at[i].set(tanh(row * 2)) if row[0] > 0 else c
      stack:
        peaks: max(row)
updates: {cache: run.c}
outputs: {peaks: run.peaks}
