# Specs by name. One session makes the runs under `x-runs`, in order.

loop/carries that swap:
  inputs: {n: i64, x: "f32[2]"}
  nodes:
    run: {loop: {times: n, index: i, carry: {a: x, b: -x}, next: {a: b, b: a + b * 2}}}
  outputs: [run]
  x-runs: [{n: 5, x: [1, 2]}, {n: 1, x: [1, 2]}, {n: 0, x: [3, 4]}, {n: -1, x: [3, 4]}]

loop/scans and stacks:
  inputs: {xs: "f32[4, 2]", limit: f32}
  nodes:
    run:
      loop:
        scan: {x: xs}
        reverse: true
        carry: {total: 0.0}
        until: total > limit
        next: {total: total + sum(x)}
        stack: {scaled: x * total}
  outputs: [run]
  x-runs:
    - {xs: &rows [[1, 2], [3, 4], [5, 6], [7, 8]], limit: 100}
    - {xs: *rows, limit: 10}

loop/nested, with a condition:
  inputs: {n: i64}
  nodes:
    outer:
      loop:
        carry: {k: n, steps: 0}
        while: k > 1
        nodes:
          inner: {loop: {times: k % 3, carry: {s: steps}, next: {s: s + n}}}
        next: {k: k // 2 if k % 2 == 0 else 3 * k + 1, steps: inner.s}
  outputs: [outer]
  x-runs: [{n: 6}, {n: 1}]

loop/a carry that is still read:
  inputs: {x: "i32[3]", n: i64}
  nodes:
    a: -x
    run: {loop: {times: n, carry: {c: a, d: a}, next: {c: "c.at[0].add(a[1])", d: c}}}
  outputs: [run, a]
  x-runs: [{x: [1, 2, 3], n: 2}, {x: [1, 2, 3], n: 0}]

branch/only the chosen one runs:
  inputs: {mode: i64, x: "i32[3]"}
  nodes:
    y: {switch: mode, cases: [sum(x), "cast(x[mode + 1], i64)", 12 // (mode - 1)], default: -1}
  outputs: [y]
  x-runs:
    - {mode: 0, x: &three [4, 5, 6]}
    - {mode: 1, x: *three}
    - {mode: 2, x: *three}
    - {mode: -7, x: *three}

call/a graph that is shared:
  inputs: {x: "f32[2]", scale: f32}
  graphs:
    layer: {inputs: [h], outputs: {y: tanh(h * scale) + h}}
  nodes:
    many: {repeat: layer, times: 3, inputs: [x]}
  outputs: {twice: layer(layer(x)), many: many, slope: "grad(sum(many), scale)"}
  x-runs: [{x: [0.5, -1], scale: 0.25}]

results/each has memory of its own:
  inputs: {x: "f32[2, 2]", unused: f32}
  constants: {c: [1.0, 2.0]}
  variables: {v: [3.0, 4.0]}
  nodes: {y: x + 1}
  updates: {v: "x[0]"}
  outputs: {input: x, view: x.T, constant: c, variable: v, one: y, again: y}
  x-runs: [{x: [[1, 2], [3, 4]], unused: 0}, {x: [[5, 6], [7, 8]], unused: 0}]

results/empty tensors:
  inputs: {x: "f32[0]", y: "f32[2]"}
  outputs: {empty: x * 2, total: sum(x), joined: "concat([x, y])"}
  x-runs: [{x: [], y: [1, 2]}]

state/training:
  inputs: {x: "f32[3, 2]", y: "f32[3]"}
  variables: {w: [0.0, 0.0], fixed: 2.0, step: 0}
  nodes:
    loss: mean((x @ w * fixed - y) ** 2)
  updates: {w: "w - 0.01 * grad(loss, w)", step: step + 1}
  outputs: {loss: loss, noise: "random_uniform([7, step], [3])"}
  x-runs: [&batch {x: [[1, 2], [3, 4], [5, 7]], y: [1, 2, 3]}, *batch, *batch]

state/a failed run changes nothing:
  inputs: {i: i64}
  variables: {table: [0, 0, 0]}
  assert: ["table.at[i].add(1)[0] < 2"]
  updates: {table: "table.at[i].add(1)"}
  x-runs: [{i: 0}, {i: 0}, {i: 3}, {i: -1}]

failure/an assertion in a loop:
  inputs: {n: i64}
  nodes:
    run: {loop: {times: n, carry: {k: 1}, assert: [k < 5], next: {k: k * 2}}}
  outputs: [run]
  x-runs: [{n: 3}, {n: 4}, {n: 2}]

failure/indices:
  inputs: {x: "f32[3]", i: "i64[2]", start: i64}
  outputs: {picked: "x[i]", window: "dynamic_slice(x, start, 2)"}
  x-runs:
    - {x: *three, i: [0, 3], start: 0}
    - {x: *three, i: [-4, 0], start: 0}
    - {x: *three, i: [-3, 2], start: 2}
    - {x: *three, i: [-3, 2], start: 1}

failure/arithmetic:
  inputs: {a: i32, b: i32}
  outputs: {quotient: 7 // a, power: a ** b}
  x-runs: [{a: 0, b: 1}, {a: 2, b: -1}, {a: 2, b: 3}]

failure/known before the run:
  inputs: {chosen: bool}
  outputs: {y: 1 // 0 if chosen else 2}
  x-runs: [{chosen: false}, {chosen: true}]

failure/matrices:
  inputs: {a: "f32[2, 2]"}
  outputs: {factor: cholesky(a), slope: "grad(sum(solve(a, a[0])), a)"}
  x-runs: [{a: [[1, 2], [2, 1]]}, {a: [[2, 1], [1, 2]]}]

sizes/open:
  sizes: [n]
  inputs: {x: "f32[n, 2]"}
  nodes:
    run: {loop: {scan: {row: x}, carry: {total: 0.0}, next: {total: total + sum(row)}}}
  outputs: {mean: "mean(x, axis=0)", steps: arange(n), rest: "x[1:]", total: run.total}
  x-runs: [{x: *rows}, {x: [[1, 2]]}, {x: *rows}]

sizes/decided by data:
  inputs: {x: "f32[3]"}
  outputs: {kept: "x[x > 0]", count: "len(x[x > 0])"}
  x-runs: [{x: [1, -2, 3]}, {x: [-1, -2, -3]}]

replicas/collectives:
  target: {replicas: 2}
  inputs: {x: "f32[2]", scale: {type: f32, stream: broadcast}}
  variables: {total: [0.0, 0.0]}
  updates: {total: total + all_reduce(x * scale)}
  outputs: {index: replica_index(), all: all_gather(x), part: reduce_scatter(x)}
  x-runs: [&shards {x: [[1, 2], [3, 4]], scale: 2}, *shards]
