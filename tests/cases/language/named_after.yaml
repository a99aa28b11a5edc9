doc: A node may name the result of after, and be passed by reference.
graphc: 1
variables: {count: 0}
graphs:
  bump:
    inputs: [v]
    updates: {v: v + 1}
nodes:
  first: bump(count)
  once: after(first, count)
  second: bump(once)
outputs: [once]
tests:
  - expect: {once: 1}
    variables: {count: 2}
