graphc: 1
doc: The best local alignment of two sequences, by anti-diagonals. Measures shifts of integers.
params: {m: 2000, n: 3000}
inputs:
  a: i32[m]
  b: i32[n]
nodes:
  letters: pad(b[::-1], m, -1)
  run:
    loop:
      times: m + n - 1
      index: d
      carry:
        older: zeros([m + 1], i32)
        last: zeros([m + 1], i32)
        best: zeros([m], i32)
      nodes:
        facing: dynamic_slice(letters, m + n - 1 - d, m)
        matched: older[:-1] + where(a == facing, cast(2, i32), -1)
        gapped: maximum(last[:-1], last[1:]) - 2
        cells: maximum(maximum(matched, gapped), 0)
      next:
        older: last
        last: pad(cells, [[1, 0]])
        best: maximum(best, cells)
outputs:
  out: run.best
