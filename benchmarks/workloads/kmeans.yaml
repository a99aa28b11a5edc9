graphc: 1
doc: Lloyd's algorithm. Measures a reduction of a broadcast, argmin, and sums by index.
params: {count: 4096, features: 16, clusters: 10, steps: 20}
inputs:
  points: f32[count, features]
  first: f32[clusters, features]
nodes:
  run:
    loop:
      times: steps
      carry: {centres: first}
      nodes:
        nearest: argmin(sum(square(points[:, None] - centres), axis=2), axis=1)
        totals: zeros_like(centres).at[nearest].add(points)
        members: zeros([clusters]).at[nearest].add(1)
      next:
        centres: totals / maximum(members, 1)[:, None]
outputs:
  out: run.centres
