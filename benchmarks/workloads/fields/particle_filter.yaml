graphc: 1
doc: A bootstrap filter with systematic resampling. Measures softmax, cumsum, a search and a gather.
params: {particles: 20000, steps: 50}
inputs:
  noise: f64[steps, particles]
  seen: f64[steps]
  offsets: f64[steps]
nodes:
  run:
    loop:
      scan: {kick: noise, y: seen, offset: offsets}
      carry:
        x: zeros([particles], f64)
      nodes:
        moved: 0.5 * x + 25 * x / (1 + x * x) + 3 * kick
        weights: softmax(-0.5 * square(y - moved * moved / 20))
        chosen: searchsorted(cumsum(weights), (arange(particles, dtype=f64) + offset) / particles)
      next:
        x: moved[minimum(chosen, particles - 1)]
      stack:
        estimate: sum(weights * abs(moved))
outputs:
  out: run.estimate
