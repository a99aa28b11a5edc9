doc: Weak results deep in a chain of branches take the dtype of a tensor further out.
graphc: 1
inputs: {x: f64, k: i64}
nodes:
  picked:
    switch: k
    cases: [0.1 if x > 0 else 2, x]
    default: 3
outputs:
  last: x if k == 1 else (0.1 if k == 0 else (2 if k == 2 else 3))
  first: (0.1 if k == 0 else 3) if k != 1 else x
  mixed: 0.5 if k == 0 else (1 if k == 1 else 2)
  picked: picked
tests:
  - inputs: {x: 7, k: 0}
    expect: {last: 0.1, first: 0.1, mixed: 0.5, picked: 0.1}
    rtol: 0
    atol: 0
  - inputs: {x: 7, k: 5}
    expect: {last: 3, first: 3, mixed: 2, picked: 3}
