graphc: 1
doc: Levenshtein's distance, a cell at a time. Measures scalar reads and writes of a carry.
params: {m: 500, n: 700}
inputs:
  a: i32[m]
  b: i32[n]
nodes:
  rows:
    loop:
      scan: {letter: a}
      carry:
        above: arange(n + 1, dtype=i32)
      nodes:
        cells:
          loop:
            times: n
            index: j
            carry:
              row: above.at[0].add(1)
            nodes:
              replaced: above[j] + cast(letter != b[j], i32)
            next:
              row: row.at[j + 1].set(minimum(minimum(row[j], above[j + 1]) + 1, replaced))
      next: {above: cells.row}
outputs:
  out: rows.above[n]
