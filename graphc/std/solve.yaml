graphc: 1
doc: >-
  Solvers of equations and minimisers. Their derivatives are those of the exact solution, by the
  implicit function theorem, so no iteration is kept.
# Each ends with the condition that its solution meets, as a node. The rule gives that node's
# gradient, from where it goes on to all that `f` reads.
graphs:
  newton:
    doc: The x where f(x) is zero, by Newton's method with backtracking. It has as many elements.
    graphs: {f: null}
    params: {tol: 1.0e-8, max_steps: 100, strict: true}
    inputs: [start]
    nodes:
      first: _floats(start)
      n: prod(shape(first) + [1])
      run:
        loop:
          times: max_steps
          carry:
            x: first
            is_done: all(_floats(f(first)) == 0)
            is_stuck: false
          while: not (is_done or is_stuck)
          graphs:
            miss:
              doc: What the rounding of x cannot explain.
              inputs: [residual]
              outputs:
                size: _total(relu(abs(reshape(residual, [n])) - noise))
          nodes:
            r: _floats(f(x))
            j: reshape(jacobian(r, x), [n, n])
            noise: 4 * _epsilon(x) * abs(j) @ abs(reshape(x, [n]))
            step: reshape(solve(j, reshape(r, [n])), shape(x))
            # A small step proves little, unless f is straight well beyond it. At a multiple root
            # it is not, and a much smaller one must gain.
            is_trusted: >-
              _total(_floats(f(x - 64 * step)) + 63 * r) <= 16 * _total(r)
              or (_excess(step, x, first, tol=0, digits=3 / 4) == 0
              and miss(_floats(f(x - step))) <= 0.4 * miss(r))
              if _excess(step, x, first, tol=tol, digits=1 / 2) == 0 else false
            is_small: is_trusted or miss(r) == 0
            search:
              loop:
                times: 40
                index: halvings
                carry:
                  share: ones([], dtype(x))
                while: not (is_small or miss(_floats(f(x - share * step))) < miss(r))
                next: {share: share / 2}
            is_stalled: search.halvings == 40
          next:
            x: x - search.share * step
            is_done: is_small or (is_stalled and _is_noise(step, x, first))
            is_stuck: is_stalled
      converges_within_max_steps: run.is_done or not strict
      x: stop_gradient(run.x)
      residual: _floats(f(x))
    assert: [converges_within_max_steps]
    outputs: [x]
    gradient:
      residual: >-
        -reshape(solve(reshape(jacobian(residual, x), [n, n]).T, reshape(d.x, [n])), shape(residual))

  conjugate_gradient:
    doc: The x where f(x) is b, for an f that is linear, symmetric and positive definite.
    graphs: {f: null}
    params: {tol: 1.0e-10, max_steps: 10000, strict: true}
    inputs: [b]
    nodes:
      # Squares of very large or very small numbers would leave the dtype's range.
      side: _floats(b)
      largest: _total(side)
      unit: side / where(largest > 0, largest, 1)
      enough: square(_tolerance(side, tol=tol, digits=3 / 4)) * _dot(unit, unit)
      run:
        loop:
          times: max_steps
          carry:
            x: zeros_like(side)
            r: unit
            p: unit
            squares: _dot(unit, unit)
          while: squares > enough
          nodes:
            image: _floats(f(p))
            length: squares / _dot(p, image)
            left: r - length * image
            new_squares: _dot(left, left)
          next:
            x: x + length * p
            r: left
            p: left + new_squares / squares * p
            squares: new_squares
      converges_within_max_steps: run.squares <= enough or not strict
      x: stop_gradient(run.x * largest)
      residual: side - f(x)
    assert: [converges_within_max_steps]
    outputs: [x]
    gradient:
      residual: conjugate_gradient(d.x, f=f, tol=tol, max_steps=max_steps, strict=strict)

  levenberg_marquardt:
    doc: The x near the start where the sum of the squares of f(x) is least.
    graphs: {f: null}
    params: {tol: 1.0e-8, max_steps: 500, strict: true}
    inputs: [start]
    nodes:
      first: _floats(start)
      n: prod(shape(first) + [1])
      run:
        loop:
          times: max_steps
          carry:
            x: first
            damping: full([], 0.001, dtype(first))
            scales: zeros([n], dtype(first))
            is_done: false
          while: not is_done
          nodes:
            r: _floats(f(x))
            m: prod(shape(r) + [1])
            j: reshape(jacobian(r, x), [m, n])
            slope: reshape(r, [m]) @ j
            normal: j.T @ j
            largest: maximum(scales, diagonal(normal))
            weights: where(largest > 0, largest, 1)
            damped: normal + diag(damping * weights + 4 * _epsilon(x) * diagonal(normal))
            step: reshape(solve(damped, slope), shape(x))
            is_better: _length(_floats(f(x - step))) < _length(r)
            is_lost_in_rounding: >-
              not is_better and slope @ reshape(step, [n]) <= 16 * _epsilon(x) * _dot(r, r)
            # Towards a singular root the steps slow down long after the residual is gone.
            extent: abs(x) + _scale(first)
            is_root: >-
              _total(r) <= _epsilon(x) * sum(abs(j) @ reshape(_scale(first), [n]))
              and all(abs(step) <= sqrt(_epsilon(x)) * extent)
              and all(damping * largest <= _epsilon(x) * diagonal(normal))
            # Damping alone can make a step small, so each slope must be too.
            is_steep: abs(slope) > _epsilon(x) ** (1 / 3) * sqrt(weights) * _length(r)
            undamped: reshape(where(is_steep, slope / weights, 0), shape(x))
            is_level: >-
              _excess(undamped, x, first, tol=tol, digits=1 / 2) == 0 or _is_noise(undamped, x, first)
          next:
            x: where(is_better, x - step, x)
            damping: where(is_better, maximum(damping / 3, 1e-30), damping * 4)
            scales: largest
            is_done: >-
              (is_level and (is_lost_in_rounding or _excess(step, x, first, tol=tol, digits=3 / 4) == 0))
              or is_root
      converges_within_max_steps: run.is_done or not strict
      x: stop_gradient(run.x)
      slope: grad(sum(square(_floats(f(x)))), x)
    assert: [converges_within_max_steps]
    outputs: [x]
    gradient:
      slope: -reshape(solve(reshape(jacobian(slope, x), [n, n]), reshape(d.x, [n])), shape(x))

  lbfgs:
    doc: The x near the start where the scalar f(x) is least, from its last `memory` gradients.
    graphs:
      f: null
      measure:
        inputs: [x]
        nodes:
          value: f(x)
        outputs:
          value: value
          slope: grad(value, x)
      level:
        doc: Whether moving x within the tolerance changes its slope by as much as that is.
        inputs: [x, slope, margin]
        nodes:
          size: abs(x) + _epsilon(x) * _scale(first)
          nudge: maximum(tol, 4 * _epsilon(x)) * abs(x) + _epsilon(x) * _scale(first)
          change: margin * (measure(x - sign(slope) * nudge).slope - slope)
        outputs:
          is_level: _total(slope) <= _total(change) and _total(size * slope) <= _total(size * change)
      curvature:
        inputs: [v]
        outputs:
          product: vjp(slope, x, v)
    params: {memory: 10, tol: 1.0e-10, max_steps: 10000, strict: true}
    inputs: [start]
    assert: [memory > 0, converges_within_max_steps]
    nodes:
      first: _floats(start)
      initial: measure(first)
      none:
        loop:
          times: memory
          stack:
            pairs: record(s=zeros_like(first), y=zeros_like(first), rho=zeros_like(initial.value))
      run:
        loop:
          times: max_steps
          carry:
            x: first
            here: initial
            pairs: none.pairs
            scale: 1 / _total(initial.slope)
            is_relative: false
            was_idle: false
            is_done: _total(initial.slope) == 0
            is_stuck: false
          while: not (is_done or is_stuck)
          nodes:
            # A stiff element can hold up the others. Then each moves in proportion to its size.
            relative: x * here.slope
            direction: >-
              -x * relative / maximum(_total(relative), 1e-30) if is_relative
              else -_inverse_hessian_times(here.slope, pairs, scale)
            found: _wolfe(x, here, direction, f=measure)
            s: found.share * direction
            y: found.there.slope - here.slope
            is_convex: 1 / _dot(s, y) > 0 and 1 / _dot(s, y) + 1 / _dot(y, y) < inf
            pushed:
              loop:
                scan: {older: pairs}
                carry:
                  pair: record(s=s, y=y, rho=where(is_convex, 1 / _dot(s, y), 0))
                next: {pair: older}
                stack: {pairs: pair}
            is_slow: _total(s) <= sqrt(_epsilon(x)) * _total(x) or _is_noise(s, x, first)
            # Where no step helps, rounding has the last word.
            margin: where(found.share == 0, 16, 2 * ones_like(scale))
            is_level: level(x + s, found.there.slope, margin) if is_slow else false
          next:
            x: x + s
            here: found.there
            pairs: pushed.pairs
            scale: where(is_convex, _dot(s, y) / _dot(y, y), scale)
            is_relative: not is_relative and _total(s) <= 16 * _epsilon(x) * _total(x)
            is_done: is_level or _total(found.there.slope) == 0
            is_stuck: is_relative and found.share == 0 and was_idle
            was_idle: found.share == 0
      converges_within_max_steps: run.is_done or not strict
      x: stop_gradient(run.x)
      slope: measure(x).slope
    outputs: [x]
    gradient:
      slope: -conjugate_gradient(d.x, f=curvature, tol=tol, strict=strict)

  fixed_point:
    doc: The x where f(x) is x, by applying f again and again. It must contract near that point.
    graphs: {f: null}
    params: {tol: 1.0e-10, max_steps: 10000, strict: true}
    inputs: [start]
    nodes:
      x: _iterate(_floats(start), f=f, tol=tol, max_steps=max_steps, strict=strict)
      image: _floats(f(x))
    outputs: [x]
    gradient:
      image: _series(d.x, x, f=f, transposed=true, tol=tol, max_steps=max_steps, strict=strict)

  _iterate:
    graphs: {f: null}
    params: {tol: null, max_steps: null, strict: null}
    inputs: [start]
    nodes:
      run:
        loop:
          times: max_steps
          carry:
            x: start
            before: zeros_like(_length(start)) + inf
            is_done: false
          while: not is_done
          nodes:
            image: _floats(f(x))
            excess: _excess(image - x, image, start, tol=tol, digits=3 / 4)
          next:
            x: image
            before: excess
            is_done: excess == 0 or (excess >= before and _is_noise(image - x, image, start))
      converges_within_max_steps: run.is_done or not strict
    assert: [converges_within_max_steps]
    outputs:
      x: stop_gradient(run.x)

  _series:
    doc: The u where u = b + J u, for the Jacobian J of f at x, or for its transpose.
    graphs:
      f: null
      affine:
        inputs: [u]
        outputs:
          image: b + (vjp(value, x, u) if transposed else jvp(value, x, u))
    params: {transposed: null, tol: null, max_steps: null, strict: null}
    inputs: [b, x]
    nodes:
      value: _floats(f(x))
      u: _iterate(b, f=affine, tol=tol, max_steps=max_steps, strict=strict)
      image: affine(u)
    outputs: [u]
    gradient:
      image: >-
        _series(d.u, x, f=f, transposed=not transposed, tol=tol, max_steps=max_steps, strict=strict)

  _inverse_hessian_times:
    doc: The two loops of L-BFGS. The pairs are those of the newest step first.
    inputs: [slope, pairs, scale]
    nodes:
      back:
        loop:
          scan: {pair: pairs}
          carry: {q: slope}
          nodes:
            alpha: pair.rho * _dot(pair.s, q)
          next: {q: q - alpha * pair.y}
          stack: {alphas: alpha}
      forth:
        loop:
          scan: {pair: pairs, alpha: back.alphas}
          reverse: true
          carry: {r: scale * back.q}
          next:
            r: r + (alpha - pair.rho * _dot(pair.y, r)) * pair.s
    outputs:
      product: forth.r

  _wolfe:
    doc: >-
      A share of the direction that meets the weak Wolfe conditions, by doubling and halving. Failing
      that, the longest that descends, or 0. Where values differ only by rounding, slopes decide.
    graphs: {f: null}
    inputs: [x, here, direction]
    nodes:
      falling: _dot(here.slope, direction)
      noise: sqrt(_epsilon(x)) * abs(here.value)
      run:
        loop:
          times: 60
          carry:
            low: zeros_like(falling)
            there: here
            high: zeros_like(falling) + inf
            share: ones_like(falling)
          nodes:
            trial: f(x + share * direction)
            along: _dot(trial.slope, direction)
            descends: >-
              trial.value < here.value + 1e-4 * share * falling
              or (trial.value <= here.value + noise and along <= -0.9 * falling)
            bounds: where(descends, stack([share, high]), stack([low, share]))
          next:
            low: bounds[0]
            there: where(descends, trial, there)
            high: bounds[1]
            share: where(bounds[1] < inf, mean(bounds), 2 * share)
          until: descends and along >= 0.9 * falling
    outputs:
      share: run.low
      there: run.there

  _dot:
    inputs: [a, b]
    outputs:
      product: sum(stack(leaves(sum(a * b))))

  _length:
    inputs: [x]
    outputs:
      length: sqrt(_dot(x, x))

  _total:
    inputs: [x]
    outputs:
      total: sum(stack(leaves(sum(abs(x)))))

  _epsilon:
    inputs: [x]
    nodes:
      T: dtype(leaves(x)[0])
    outputs:
      epsilon: 2.0 ** -(52 if T == f64 else 23 if T == f32 else 10 if T == f16 else 7)

  _tolerance:
    doc: No more is asked for than this share of the dtype's digits.
    params: {tol: null, digits: null}
    inputs: [x]
    outputs:
      tolerance: maximum(tol, _epsilon(x) ** digits)

  _floats:
    doc: A number or a list becomes a tensor.
    inputs: [x]
    nodes:
      scaled: multiply(x, 1.0)
    outputs:
      y: scaled + zeros_like(scaled)

  _scale:
    doc: For each element, a size to judge it by if it tends to 0.
    inputs: [start]
    outputs:
      scale: minimum(where(start == 0, _total(start), abs(start)), 1)

  _excess:
    doc: How far the step is beyond the tolerance, element by element.
    params: {tol: null, digits: null}
    inputs: [step, x, start]
    nodes:
      floor: _epsilon(x) * _scale(start) + _epsilon(x) ** 1.5 * _total(x)
      excess: _total(relu(abs(step) - _tolerance(x, tol=tol, digits=digits) * abs(x) - floor))
    outputs:
      excess: where(_total(x) < inf, excess, nan)

  _is_noise:
    doc: Whether rounding the largest element could make the step.
    inputs: [step, x, start]
    nodes:
      bound: 16 * _epsilon(x) * (_total(x) + minimum(_total(start), 1))
    outputs:
      is_noise: _total(step) <= bound and bound < inf

  _square_less:
    inputs: [x]
    outputs:
      residual: x * x - a
  _distance:
    inputs: [x]
    outputs:
      squares: sum(square(_square_less(x)))
  _heron:
    inputs: [x]
    outputs:
      image: (x + a / x) / 2
  _scaled:
    inputs: [x]
    outputs:
      image: sqrt(a) * x
constants:
  a: cast([2, 3], f64)
nodes:
  roots: >-
    stack([newton(a, f=_square_less), conjugate_gradient(a, f=_scaled),
    levenberg_marquardt(a, f=_square_less), lbfgs(a, f=_distance), fixed_point(a, f=_heron)])
outputs:
  roots: roots
  slopes: grad(sum(roots), a)
tests:
  - name: each finds the square roots
    expect:
      roots: broadcast_to(sqrt([2, 3]), [5, 2])
      slopes: 5 / (2 * sqrt([2, 3]))
