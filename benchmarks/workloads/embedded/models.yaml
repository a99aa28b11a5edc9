graphc: 1
doc: Equations of motion.
graphs:
  cart_pole:
    doc: The state is the cart's place, the pole's angle, and their rates.
    inputs: [y, force]
    nodes:
      s: sin(y[1])
      c: cos(y[1])
      push: (force[0] + 0.05 * y[3] * y[3] * s) / 1.1
      turn: (9.81 * s - c * push) / (0.5 * (4 / 3 - 0.1 * c * c / 1.1))
    outputs:
      slope: stack([y[2], y[3], push - 0.05 * turn * c / 1.1, turn])
  cross:
    inputs: [a, b]
    outputs:
      c: stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])
  quadrotor:
    doc: The state is a place, a velocity, a quaternion and the body's rates.
    inputs: [y, force]
    nodes:
      w: y[6]
      v: y[7:10]
      rates: y[10:]
      lift: 2 * stack([v[0] * v[2] + w * v[1], v[1] * v[2] - w * v[0], 0.5 - v[0] * v[0] - v[1] * v[1]])
      inertia: cast([0.01, 0.012, 0.02], dtype(y))
    outputs:
      slope: >-
        concat([
          y[3:6],
          lift * force[0] - cast([0, 0, 9.81], dtype(y)),
          -0.5 * sum(v * rates, keepdims=true),
          0.5 * (w * rates + cross(v, rates)),
          (force[1:] - cross(rates, inertia * rates)) / inertia])
