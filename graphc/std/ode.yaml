graphc: 1
doc: >-
  Solvers of dy/dt = f(t, y). Each takes the state `y0` at the first of the times `ts`, and gives the
  state at all of them, along a new first axis.
graphs:
  rk4_step:
    doc: The state after one step of the classical Runge-Kutta method.
    graphs: {f: null}
    inputs: [y, t, dt]
    nodes:
      k1: _slope(t, y, f=f)
      k2: _slope(t + dt / 2, y + dt / 2 * k1, f=f)
      k3: _slope(t + dt / 2, y + dt / 2 * k2, f=f)
      k4: _slope(t + dt, y + dt * k3, f=f)
    outputs:
      y: y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

  rk4:
    doc: The classical Runge-Kutta method, with `steps` equal steps from each time to the next.
    graphs: {f: null}
    params: {steps: 1}
    inputs: [y0, ts]
    assert: [steps > 0]
    nodes:
      start: multiply(y0, 1.0)
      times: _times(start, ts)
      run:
        loop:
          scan: {end: times}
          index: row
          carry: {y: start + zeros_like(start), t: "times[0]"}
          nodes:
            dt: (end - t) / steps
            leg:
              loop:
                times: steps
                index: made
                carry: {y: y}
                next:
                  y: rk4_step(y, t + cast(made, dtype(t)) * dt, dt, f=f)
            reached: leg.y if row > 0 else y
          next: {y: reached, t: end}
          stack: {ys: reached}
    outputs:
      ys: run.ys

  dopri5:
    doc: The Dormand-Prince method, of order 5, with steps that keep the error within the tolerances.
    graphs: {f: null}
    params: {rtol: 1.0e-6, atol: 1.0e-9, max_steps: 100000}
    inputs: [y0, ts]
    outputs:
      ys: >-
        _adaptive(y0, ts, f=f, step=_dopri5_step, order=5, rtol=rtol, atol=atol, max_steps=max_steps)

  rodas4:
    doc: >-
      For stiff problems. An L-stable Rosenbrock method of order 4, with steps that keep the error
      within the tolerances. The state is one tensor.
    graphs: {f: null}
    params: {rtol: 1.0e-6, atol: 1.0e-9, max_steps: 100000}
    inputs: [y0, ts]
    outputs:
      ys: >-
        _adaptive(y0, ts, f=f, step=_rodas4_step, order=4, rtol=rtol, atol=atol, max_steps=max_steps)

  _times:
    inputs: [y0, ts]
    nodes:
      times: cast(ts, dtype(leaves(y0)[0]))
    assert:
      - len(shape(times)) == 1
    outputs: [times]

  _slope:
    doc: What f gives, in the type of the state. Only a number may stand for several.
    graphs: {f: null}
    inputs: [t, y]
    nodes:
      given: multiply(f(t, y), 1.0)
      parts: leaves(zeros_like(given))
      own: leaves(y)
      _checks:
        loop:
          unroll: true
          times: len(parts) if len(parts) == len(own) else 0
          index: at
          nodes:
            slope_has_the_shape_of_the_state: shape(parts[at]) == shape(own[at]) or shape(parts[at]) == []
          assert: [slope_has_the_shape_of_the_state]
    outputs:
      slope: given - zeros_like(y)

  _by_way_of:
    doc: The value, with the derivative of an equal one that a plain run need not compute.
    inputs: [value, equal]
    outputs:
      y: stop_gradient(value)
    gradient:
      equal: d.y

  _finite:
    inputs: [x]
    outputs:
      y: where(isfinite(x), x, 0)

  _rms:
    inputs: [x]
    nodes:
      count: sum(stack(leaves(sum(ones_like(x)))))
    outputs:
      size: sqrt(sum(stack(leaves(sum(square(x))))) / maximum(count, 1))

  _first_size:
    doc: Hairer, Nørsett and Wanner's guess at a first step, from the slope and how it changes.
    graphs: {f: null}
    params: {order: null, rtol: null, atol: null}
    inputs: [y, slope, t, direction]
    nodes:
      scale: atol + rtol * abs(y)
      size: _rms(y / scale)
      speed: _rms(slope / scale)
      trial: where(minimum(size, speed) > 1e-5, 0.01 * size / maximum(speed, 1e-5), 1e-6)
      ahead: f(t + direction * trial, y + direction * trial * slope)
      change: maximum(speed, _rms((ahead - slope) / scale) / trial)
      guess: where(change > 1e-15, (0.01 / maximum(change, 1e-15)) ** (1 / order), 1e-6)
    outputs:
      size: stop_gradient(where(guess > 0, minimum(100 * trial, guess), 1e-6))

  _adaptive:
    doc: A step gives the new state, the slope there, and an error that grows as `dt ** order`.
    graphs:
      f: null
      step: null
      slope_at:
        inputs: [t, y]
        outputs:
          slope: _slope(t, y, f=f)
      excess:
        inputs: [error, old, new]
        outputs:
          ratio: _rms(error / (atol + rtol * maximum(abs(old), abs(new))))
    params: {order: null, rtol: null, atol: null, max_steps: null}
    inputs: [y0, ts]
    assert:
      - rtol >= 0 and atol > 0
    nodes:
      given: multiply(y0, 1.0)
      start: given + zeros_like(given)
      times: _times(start, ts)
      slope0: slope_at(times[0], start)
      run:
        loop:
          scan: {end: times}
          carry:
            y: start
            slope: slope0
            t: times[0]
            size: >-
              _first_size(start, slope0, times[0], sign(times[-1] - times[0]),
              f=slope_at, order=order, rtol=rtol, atol=atol)
          nodes:
            leg:
              loop:
                index: made
                # A step may be far below the spacing of times, so `rest` keeps what `t` has lost.
                carry: {y: y, slope: slope, t: t, rest: zeros_like(t), size: size}
                while: (t != end or rest != 0) and made < max_steps
                nodes:
                  left: end - t - rest
                  is_last: size >= abs(left)
                  dt: where(is_last, left, sign(left) * size)
                  ahead: where(is_last, end, t + (dt + rest))
                  trial: stop_gradient(step(y, slope, t, dt, f=slope_at))
                  own_error: excess(trial.error, y, trial.y)
                  # A step that met a NaN is rejected, and must not spoil a gradient.
                  new: _by_way_of(trial, step(y, slope, t, dt, f=slope_at) if own_error < inf else trial)
                  error: >-
                    maximum(own_error, excess(sensitivity(new.error), sensitivity(y), sensitivity(new.y)))
                  is_good: error <= 1
                  growth: 0.9 * exp(log(clip(error, 1e-30, 1e30)) / -order)
                  proposed: >-
                    stop_gradient(abs(dt) * where(error < inf, clip(growth, 0.2, 10), 0.2))
                  # Only the tangents may be at fault, and then no assertion fails.
                  gives_up: not (is_good and is_last) and (made + 1 == max_steps or proposed == 0)
                next:
                  y: where(is_good, new.y, y) * where(gives_up, nan, ones_like(t))
                  slope: where(is_good, new.slope, slope)
                  t: where(is_good, ahead, t)
                  rest: where(is_good, where(is_last, 0, stop_gradient(dt + rest - (ahead - t))), rest)
                  # A step that was cut short says little of the next.
                  size: where(is_good and is_last, maximum(size, proposed), proposed)
                until: gives_up
            reaches_each_time_within_max_steps: leg.t == end and leg.rest == 0
            # With no step to make, the state still moves with the time.
            reached: leg.y + (end - leg.t) * leg.slope
          assert: [reaches_each_time_within_max_steps]
          next: {y: leg.y, slope: leg.slope, t: leg.t, size: leg.size}
          stack: {ys: reached}
    outputs:
      ys: run.ys

  _dopri5_step:
    graphs: {f: null}
    inputs: [y, k1, t, dt]
    nodes:
      k2: f(t + dt / 5, y + dt * (1 / 5 * k1))
      k3: f(t + 3 / 10 * dt, y + dt * (3 / 40 * k1 + 9 / 40 * k2))
      k4: f(t + 4 / 5 * dt, y + dt * (44 / 45 * k1 - 56 / 15 * k2 + 32 / 9 * k3))
      k5: >-
        f(t + 8 / 9 * dt, y + dt * (19372 / 6561 * k1 - 25360 / 2187 * k2 + 64448 / 6561 * k3
        - 212 / 729 * k4))
      k6: >-
        f(t + dt, y + dt * (9017 / 3168 * k1 - 355 / 33 * k2 + 46732 / 5247 * k3 + 49 / 176 * k4
        - 5103 / 18656 * k5))
      new: >-
        y + dt * (35 / 384 * k1 + 500 / 1113 * k3 + 125 / 192 * k4 - 2187 / 6784 * k5 + 11 / 84 * k6)
      k7: f(t + dt, new)
    outputs:
      y: new
      slope: k7
      error: >-
        dt * (71 / 57600 * k1 - 71 / 16695 * k3 + 71 / 1920 * k4 - 17253 / 339200 * k5
        + 22 / 525 * k6 - 1 / 40 * k7)

  _rodas4_step:
    doc: With the coefficients of Hairer and Wanner.
    graphs:
      f: null
      stage:
        inputs: [slope, earlier, weight]
        nodes:
          side: dt * slope + earlier + weight * dt * dt * by_time
        outputs:
          k: reshape(inverse @ reshape(side, [n]), shape(y)) / 4
    inputs: [y, slope, t, dt]
    nodes:
      n: prod(shape(y) + [1])
      here: f(t, y)
      # An infinite slope, as that of a root at 0, is left to the control of the error.
      by_time: _finite(jvp(here, t, 1))
      inverse: inv(eye(n, dtype=dtype(y)) - dt / 4 * reshape(_finite(jacobian(here, y)), [n, n]))
      k1: stage(slope, 0, 0.25)
      k2: stage(f(t + 0.386 * dt, y + 1.544 * k1), -5.6688 * k1, -0.1043)
      k3: >-
        stage(f(t + 0.21 * dt, y + 0.9466785280815826 * k1 + 0.2557011698983284 * k2),
        -2.430093356833875 * k1 - 0.2063599157091915 * k2, 0.1035)
      y4: y + 3.314825187068521 * k1 + 2.896124015972201 * k2 + 0.9986419139977817 * k3
      k4: >-
        stage(f(t + 0.63 * dt, y4),
        -0.1073529058151375 * k1 - 9.594562251023355 * k2 - 20.47028614809616 * k3, -0.0362)
      y5: >-
        y + 1.221224509226641 * k1 + 6.019134481288629 * k2 + 12.53708332932087 * k3
        - 0.687886036105895 * k4
      k5: >-
        stage(f(t + dt, y5), 7.496443313967647 * k1 - 10.24680431464352 * k2
        - 33.99990352819905 * k3 + 11.7089089320616 * k4, 0)
      k6: >-
        stage(f(t + dt, y5 + k5), 8.083246795921522 * k1 - 7.981132988064893 * k2
        - 31.52159432874371 * k3 + 16.31930543123136 * k4 - 6.058818238834054 * k5, 0)
      new: y5 + k5 + k6
    outputs:
      y: new
      slope: f(t + dt, new)
      error: k6

  _decay:
    inputs: [t, y]
    outputs:
      slope: -2 * t * y
nodes:
  start: cast([1, 2], f64)
outputs:
  rk4: rk4(start, [0, 0.5, 1], f=_decay, steps=50)
  dopri5: dopri5(start, [0, 0.5, 1], f=_decay)
  rodas4: rodas4(start, [0, 0.5, 1], f=_decay)
tests:
  - name: the solution is a bell curve
    expect:
      rk4: exp([[0], [-0.25], [-1]]) * [1, 2]
      dopri5: exp([[0], [-0.25], [-1]]) * [1, 2]
      rodas4: exp([[0], [-0.25], [-1]]) * [1, 2]
