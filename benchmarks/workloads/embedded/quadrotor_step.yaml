graphc: 1
doc: One step of the classical Runge-Kutta method.
imports: {ode: "std:ode", models: models.yaml}
float: f64
inputs:
  state: f64[13]
  force: f64[4]
graphs:
  slope: {inputs: [_t, y], outputs: {slope: "models.quadrotor(y, force)"}}
outputs:
  next: ode.rk4_step(state, 0.0, 0.02, f=slope)
