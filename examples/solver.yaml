# A loop that ends as soon as it has converged. `times` only bounds it, and gives `stack` its length.
graphc: 1
doc: Solves a @ x = b by conjugate gradients, for a symmetric, positive definite matrix.
params:
  max_steps: 6
sizes: [n]                  # each run takes it from the inputs; their defaults serve n = 4
inputs:
  a:
    type: f64[n, n]
    default: 2 * eye(4, dtype=f64) - eye(4, k=1, dtype=f64) - eye(4, k=-1, dtype=f64)
  b: {type: "f64[n]", default: [1, 2, 3, 4]}
  tolerance: {type: f64, default: 1e-9, doc: Stop when the residual is no longer than this.}
assert:
  - all(a == a.T)
nodes:
  search:
    loop:
      times: max_steps
      while: sqrt(r @ r) > tolerance      # tested before each trip, so b = 0 takes none
      index: steps
      carry:
        x: zeros_like(b)
        r: b                              # the residual, b - a @ x
        p: b                              # the direction of the next step
      nodes:
        ap: a @ p
        alpha: (r @ r) / (p @ ap)
        rest: r - alpha * ap
      next:
        x: x + alpha * p
        r: rest
        p: rest + (rest @ rest) / (r @ r) * p
      stack:
        residuals: sqrt(rest @ rest)      # the rows after the exit stay 0
outputs:
  - x: search.x
  - steps: search.steps
  - converged: sqrt(search.r @ search.r) <= tolerance
  - residuals: search.residuals
# The expected values come from scipy.sparse.linalg.cg; numpy.linalg.solve gives the same solutions.
tests:
  - name: the defaults converge in n steps
    expect:
      x: [4, 7, 8, 6]
      steps: 4
      converged: true
      residuals: [5.1234754, 2.7888668, 1.118034, 0, 0, 0]
  - name: two distinct eigenvalues take two steps
    inputs:
      a: [[2, 1, 1], [1, 2, 1], [1, 1, 2]]
      b: [1, 2, 5]
    expect: {x: [-1, 0, 3], steps: 2, converged: true}
  - name: running out of steps
    params: {max_steps: 2}
    expect:
      x: [2.6666667, 5.3333333, 8, 6]
      steps: 2
      converged: false
  - name: nothing to do
    inputs: {b: [0, 0, 0, 0]}
    expect: {x: [0, 0, 0, 0], steps: 0, converged: true}
