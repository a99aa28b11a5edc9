graphc: 1
doc: The Jacobian of a Runge-Kutta step, as model predictive control needs it.
imports: {ode: "std:ode", models: models.yaml}
float: f64
inputs:
  state: f64[4]
  force: f64[1]
graphs:
  slope: {inputs: [_t, y], outputs: {slope: "models.cart_pole(y, force)"}}
outputs:
  jacobian: jacobian(ode.rk4_step(state, 0.0, 0.02, f=slope), state)
