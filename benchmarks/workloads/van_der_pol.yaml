graphc: 1
doc: Van der Pol oscillators, each with its own damping, start and adaptive steps.
imports: {ode: "std:ode"}
params: {n: 1000}
inputs:
  starts: f64[n, 2]
  dampings: f64[n]
graphs:
  end_of:
    inputs: [start, mu]
    graphs:
      slope:
        inputs: [_t, y]
        outputs:
          dy: stack([y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0]])
    outputs:
      y: ode.dopri5(start, [0, 10], f=slope, rtol=1e-6, atol=1e-9)[-1]
outputs:
  ends: vmap(end_of, starts, dampings)
