graphc: 1
doc: Prices of American puts on a tree. Measures shifts within the rows of an f64 carry.
params: {options: 128, steps: 500}
inputs:
  strike: f64[options, 1]
  volatility: f64[options, 1]
nodes:
  up: exp(volatility / steps ** 0.5)
  growth: exp(cast(0.05, f64) / steps)
  p: (growth - 1 / up) / (up - 1 / up)
  final: 100 * exp(log(up) * (2 * arange(steps + 1, dtype=f64) - steps))
  run:
    loop:
      times: steps
      carry:
        price: final
        value: maximum(strike - final, 0)
      nodes:
        earlier: price * up
        held: p / growth * pad(value[:, 1:], [[0, 0], [0, 1]]) + (1 - p) / growth * value
      next:
        price: earlier
        value: maximum(held, strike - earlier)
outputs:
  out: run.value[:, 0]
