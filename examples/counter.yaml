# State that lasts from run to run, changed by a graph that takes it by reference.
#   graphc run examples/counter.yaml --state build/counter.safetensors    (more than once)
graphc: 1
doc: Hands out ticket numbers, and counts the runs that asked for a refund.
inputs:
  batch: {type: i64, default: 3, doc: How many tickets to reserve beside the two that are shown.}
  refund: {type: bool, default: false}
variables:
  issued: 0
  refunds: 0
graphs:
  take:
    inputs: [counter]
    updates:
      counter: counter + 1                # updating an input makes it by reference
    outputs:
      ticket: counter                     # a name keeps its old value
  skip:
    inputs: [counter]
    updates:
      counter: counter + 1
nodes:
  # Updates of one variable form a chain: each reads `after` the one before.
  first: take(issued)
  reserved:
    repeat: skip                          # each trip sees the last trip's update
    times: batch
    inputs:
      - after(first, issued)
  last: take(after(reserved, issued))
  refunded:
    if: refund                            # a branch updates only when it is taken
    then: skip(refunds)
outputs:
  - first
  - last
  - issued: after(last, issued)
# The expected values come from the same counting in plain Python.
tests:
  - name: the first run
    expect: {first: 0, last: 4, issued: 5}
    variables: {issued: 5, refunds: 0}
  - name: the third run goes on from the second
    runs: 3
    inputs: {batch: 10, refund: true}
    expect: {first: 24, last: 35, issued: 36}
    variables: {issued: 36, refunds: 3}
  - name: an empty batch
    runs: 2
    inputs: {batch: 0}
    expect: {first: 2, last: 3, issued: 4}
