graphc: 1
doc: Filters of signals and of states. Time is the first axis.
graphs:
  kalman_step:
    doc: >-
      The mean `x` and the covariance `p` of a state, after it has moved by the matrix `a` with noise
      of covariance `q`, and `z` has been measured through `h` with noise of covariance `r`.
    inputs: [z, x, p, a, h, q, r]
    nodes:
      T: dtype(z)
      moving: cast(a, T)
      seeing: cast(h, T)
      moved: moving @ cast(x, T)
      new: _correct(z - seeing @ moved, moved, moving, p, q, seeing, r)
    outputs:
      - x: new.x
      - p: new.p
      - log_likelihood: new.log_likelihood

  extended_kalman_step:
    doc: The same for the graphs `f(x)` and `h(x)`, through their Jacobians.
    graphs: {f: null, h: null}
    inputs: [z, x, p, q, r]
    nodes:
      moved: cast(f(x), dtype(x))
      seen: cast(h(moved), dtype(x))
      new: _correct(z - seen, moved, jacobian(moved, x), p, q, jacobian(seen, moved), r)
    outputs:
      - x: new.x
      - p: new.p
      - log_likelihood: new.log_likelihood

  kalman:
    doc: The state after each row of `zs`, and the logarithm of the density of them all.
    graphs:
      step:
        inputs: [z, x, p]
        outputs:
          new: kalman_step(z, x, p, a, h, q, r)
    inputs: [zs, x, p, a, h, q, r]
    nodes:
      run: _track(zs, x, p, step=step)
    outputs:
      - xs: run.xs
      - ps: run.ps
      - log_likelihood: run.log_likelihood

  extended_kalman:
    doc: The same for the graphs `f(x)` and `h(x)`, through their Jacobians.
    graphs:
      f: null
      h: null
      step:
        inputs: [z, x, p]
        outputs:
          new: extended_kalman_step(z, x, p, q, r, f=f, h=h)
    inputs: [zs, x, p, q, r]
    nodes:
      run: _track(zs, x, p, step=step)
    outputs:
      - xs: run.xs
      - ps: run.ps
      - log_likelihood: run.log_likelihood

  iir:
    doc: >-
      The signal through the filter with the numerator `b` and the denominator `a`, as
      scipy.signal.lfilter, and the state from which it goes on.
    inputs:
      - xs
      - b
      - a
      - state: {default: 0}
    nodes:
      T: dtype(xs)
      order: maximum(len(a), len(b)) - 1
      row: shape(xs)[1:]
      lead: cast(a, T)[0]
      forward: pad(cast(b, T), [0, order + 1 - len(b)]) / lead
      backward: pad(cast(a, T), [0, order + 1 - len(a)]) / lead
      # Time is the last axis of the delays, so that the coefficients broadcast.
      run:
        loop:
          scan: {x: xs}
          carry:
            delays: broadcast_to(cast(state, T), row + [order])
          nodes:
            sums: concat([delays, zeros(row + [1], T)], axis=-1) + x[..., None] * forward
            y: sums[..., 0]
          next:
            delays: sums[..., 1:] - y[..., None] * backward[1:]
          stack: {ys: y}
    outputs:
      - ys: run.ys
      - state: run.delays

  biquads:
    doc: >-
      The signal through second-order sections in turn, as scipy.signal.sosfilt, which keeps the digits
      that a filter of high order loses. Each row of `sections` has a numerator and a denominator.
    inputs:
      - xs
      - sections
      - state: {default: 0}
    nodes:
      T: dtype(xs)
      run:
        loop:
          scan:
            section: cast(sections, T)
            delays: broadcast_to(cast(state, T), [len(sections)] + shape(xs)[1:] + [2])
          carry: {ys: xs}
          nodes:
            new: iir(ys, section[:3], section[3:], delays)
          next: {ys: new.ys}
          stack: {state: new.state}
    outputs:
      - ys: run.ys
      - state: run.state

  _covariance:
    doc: Of a vector like x. A number or a vector stands for a diagonal.
    inputs: [given, x]
    nodes:
      c: cast(given, dtype(x))
      n: len(x)
      covariance_fits_its_vector: shape(c) == [] or shape(c) == [n] or shape(c) == [n, n]
    assert: [covariance_fits_its_vector]
    outputs:
      matrix: c if len(shape(c)) == 2 else c * eye(n, dtype=dtype(x))

  _correct:
    inputs: [surprise, x, a, before, q, h, r]
    nodes:
      p: a @ _covariance(before, x) @ a.T + _covariance(q, x)
      noise: _covariance(r, surprise)
      seen: h @ p
      root: cholesky(seen @ h.T + noise)
      gain: solve_triangular(root.T, solve_triangular(root, seen, lower=true)).T
      whitened: solve_triangular(root, surprise, lower=true)
      # Joseph's form: the second term is zero but for the digits that the first has lost.
      rough: p - gain @ seen
      after: rough - (rough @ h.T - gain @ noise) @ gain.T
    outputs:
      x: x + gain @ surprise
      p: (after + after.T) / 2
      log_likelihood: -sum(log(diagonal(root)) + (square(whitened) + log(2 * pi)) / 2)

  _track:
    graphs: {step: null}
    inputs: [zs, x, p]
    nodes:
      T: dtype(zs)
      run:
        loop:
          scan: {z: zs}
          carry:
            x: cast(x, T)
            p: _covariance(p, cast(x, T))
            log_likelihood: zeros([], T)
          nodes:
            new: step(z, x, p)
          next:
            x: new.x
            p: new.p
            log_likelihood: log_likelihood + new.log_likelihood
          stack: {xs: new.x, ps: new.p}
    outputs:
      xs: run.xs
      ps: run.ps
      log_likelihood: run.log_likelihood
nodes:
  one: eye(1)
outputs:
  means: kalman([[2.0], [4.0], [6.0]] * one, [0], one, one, one, 0, one).xs
  echoes: iir([1.0, 0, 0] * one[0], [1], [1, -0.5]).ys
tests:
  - name: a state that stands still is the mean of the prior and the measurements
    expect:
      means: [[1], [2], [3]]
  - name: one pole gives a geometric series
    expect:
      echoes: [1, 0.5, 0.25]
