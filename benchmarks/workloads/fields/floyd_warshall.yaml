graphc: 1
doc: All shortest paths of an undirected graph. Measures an update by a row and a column of itself.
params: {n: 384}
inputs:
  lengths: f32[n, n]
nodes:
  run:
    loop:
      times: n
      index: k
      carry:
        d: minimum(lengths, lengths.T)
      next:
        d: minimum(d, d[:, k][:, None] + d[k])
outputs:
  out: run.d
