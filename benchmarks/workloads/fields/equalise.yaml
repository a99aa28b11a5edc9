graphc: 1
doc: Histogram equalisation of a grey image. Measures counting bytes, and a table of them.
params: {rows: 1536, columns: 2048}
inputs:
  image: u8[rows, columns]
nodes:
  below: cumsum(zeros([256], i32).at[image].add(1))
  table: cast(below * 255 // (rows * columns), u8)
outputs:
  out: table[image]
