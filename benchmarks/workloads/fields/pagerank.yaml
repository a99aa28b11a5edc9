graphc: 1
doc: PageRank on a list of edges. Measures a gather and a sum by index, both at random places.
params: {pages: 100000, links: 1000000, steps: 20}
inputs:
  source: i32[links]
  target: i32[links]
nodes:
  degree: maximum(zeros([pages]).at[source].add(1), 1)
  run:
    loop:
      times: steps
      carry:
        rank: ones([pages])
      next:
        rank: 0.15 + 0.85 * zeros([pages]).at[target].add((rank / degree)[source])
outputs:
  out: run.rank
