graphc: 1
doc: Box filters of each colour by an integral image. Measures a transposition and cumulative sums.
params: {rows: 768, columns: 1024, side: 15}
inputs:
  image: u8[rows, columns, 3]
nodes:
  planes: cast(transpose(image, [2, 0, 1]), i32)
  sums: pad(cumsum(cumsum(planes, 2, dtype=i32), 1, dtype=i32), [[0, 0], [1, 0], [1, 0]])
  strips: sums[:, side:] - sums[:, :-side]
outputs:
  out: cast(strips[:, :, side:] - strips[:, :, :-side], f32) / (side * side)
