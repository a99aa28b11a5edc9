# Frozen: every release must read this file, and the files made from it, as they are.
graphc: 1
name: tour
doc: Uses most of format 1.
x-shared: &on_second {ipu: 1}
target: {ipus: 2}
imports:
  lib: tour_library.yaml
params:
  steps: 3
  rate: 0.5
  T: f32
inputs:
  xs: T[steps, 2]
  mode: i32
  bias: {type: "f32[2]", default: [0.25, -0.25]}
constants:
  net: {file: tour_weights.safetensors, key: net}
  halves: {type: "bf16[2]", value: 0.5}
variables:
  runs: 0
  total: zeros([2])
graphs:
  cell:
    inputs: [h, x]
    outputs:
      new: tanh(x @ net.w + h * rate + net.b)
  add_to:
    inputs: [acc, amount]
    updates:
      acc: acc + amount
nodes:
  rnn:
    loop:
      scan: {x: xs}
      carry:
        h: zeros([2])
      nodes:
        new:
          if: any(x != 0)
          then: cell(h, x)
          else: h
      next: {h: new}
      stack: {states: new}
  halving:
    loop:
      index: trips
      carry: {n: 40 + runs}
      while: n > 1
      next: {n: n // 2}
  layers:
    loop:
      times: 2
      unroll: true
      index: i
      carry: {v: bias}
      next: {v: v * (i + 2)}
  scaled: {repeat: lib.scale, times: 3, inputs: [bias], params: {by: 2}}
  chosen:
    switch: mode
    cases:
      - relu(bias)
      - {op: softmax, inputs: [bias], attrs: {axis: 0}}
    default: -bias
  best, where_best: topk(xs[:, 0], 2)
  marked:
    expr: xs[::-1].at[mode].set(cast(halves, f32))
    place: *on_second
  kept: add_to(total, rnn.h)
assert:
  - mode < 100
updates:
  runs: runs + 1
outputs:
  states: rnn.states
  trips: halving.trips
  layered: layers.v
  scaled: scaled
  chosen: chosen
  top: record(values=best, indices=where_best)
  marked: marked
  gram: einsum("ti,tj->ij", xs, xs)
  pooled: max_pool(conv(reshape(xs.T, [1, 2, steps]), ones([1, 2, 2]), padding=1), 2)
  total: after(kept, total)
tests:
  - name: counts its runs
    inputs:
      xs: zeros([3, 2])
      mode: 0
    runs: 2
    expect: {trips: 5, scaled: [2, -2]}
    variables: {runs: 2}
