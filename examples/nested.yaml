# Calls, loops and branches inside one another. Each body captures what it needs:
# it sees the names of all the graphs that it is written in.
graphc: 1
doc: Follows the Collatz sequence from each starting number, and measures the walks.
params:
  factor: 3
sizes: [n]                  # each run takes it from the length of `starts`
inputs:
  starts: {type: "i64[n]", default: arange(6) + 22}
  limit: {type: i64, default: 100, doc: The most steps to take from one start.}
graphs:
  walk:
    inputs: [start]
    graphs:
      step:
        inputs: [k]
        nodes:
          moved:
            if: k % 2 == 0
            then: k // 2
            else: factor * k + 1          # captures a param of the main graph
        outputs: [moved]
    nodes:
      path:
        loop:
          times: limit                    # captures an input of the main graph
          while: k != 1
          index: steps
          carry: {k: start, peak: start}
          nodes:
            moved: step(k)
          next:
            k: moved
            peak: maximum(peak, moved)
    outputs:
      steps: path.steps
      peak: path.peak
      arrived: path.k == 1
nodes:
  walks:
    loop:
      scan: {start: starts}
      carry: {longest: 0}
      nodes:
        this: walk(start)
      next:
        longest: maximum(longest, this.steps) if this.arrived else longest
      stack: {steps: this.steps, peaks: this.peak}
outputs:
  steps: walks.steps
  peaks: walks.peaks
  longest: walks.longest    # among the walks that arrived at 1
# The expected values come from the same walks as a `while` loop in plain Python.
tests:
  - name: the defaults, where 27 is cut off by the limit
    expect:
      steps: [15, 15, 10, 23, 10, 100]
      peaks: [52, 160, 24, 88, 40, 9232]
      longest: 23
  - name: other starts, and a walk of no steps
    inputs: {starts: [1, 27, 97], limit: 200}
    expect:
      steps: [0, 111, 118]
      peaks: [1, 9232, 9232]
      longest: 118
  - name: with 5k + 1, a walk can circle for ever
    params: {factor: 5}
    inputs: {starts: [3, 5], limit: 12}
    expect:
      steps: [5, 12]
      peaks: [16, 416]
      longest: 5
