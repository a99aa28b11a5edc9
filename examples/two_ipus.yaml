# A classifier with a layer on each of two IPUs. Placement never changes results, so it runs anywhere.
#   graphc check --target ipu examples/two_ipus.yaml          (the memory that each IPU needs)
#   graphc build --emit ir examples/two_ipus.yaml             (the copy between the two)
#   graphc run examples/two_ipus.yaml --backend ipu           (needs the Poplar SDK)
graphc: 1
doc: Sorts rows into three classes, and keeps a tally of them from run to run.
target: {ipus: 2}
params: {batch: 2}
inputs:
  x:
    type: f32[batch, 4]
    default: ones([batch, 4])
constants:                                # each lies on the IPU that reads it
  w1: sin(reshape(arange(32.0), [4, 8]))
  w2: cos(reshape(arange(24.0), [8, 3]))
variables:
  tally: zeros([3], i32)                  # an IPU has no 64-bit integers
graphs:
  head:
    place: {ipu: 1}                       # all that is inside inherits this
    inputs: [features, seen]
    nodes:
      scores: features @ w2
      best: argmax(scores, axis=1)
    outputs:
      probabilities: softmax(scores, axis=1)
      classes: best
      seen: seen + cast(sum(one_hot(best, 3), axis=0), i32)
nodes:
  hidden: relu(x @ w1)                    # on IPU 0, the default
  result: head(hidden, tally)             # the compiler copies `hidden` across
updates:
  tally: result.seen
outputs:
  - probabilities: result.probabilities
  - classes: result.classes
# The expected values come from the same two layers in numpy, in float64.
tests:
  - name: two rows
    inputs:
      x: [[1, 0, -1, 2], [0.5, -2, 0, 1]]
    expect:
      probabilities: [[0.340311, 0.247897, 0.411791], [0.407649, 0.335101, 0.257249]]
      classes: [2, 0]
    variables: {tally: [1, 0, 1]}
    atol: 1e-5
  - name: the tally grows with each run
    runs: 3
    inputs:
      x: [[1, 1, 1, 1], [-1, 0, 2, 0], [0, 3, 0, -1]]
    expect:
      probabilities:
        - [0.335241, 0.324706, 0.340053]
        - [0.417465, 0.32205, 0.260485]
        - [0.797548, 0.184137, 0.018315]
      classes: [2, 0, 0]
    variables: {tally: [6, 0, 3]}
    atol: 1e-5
