graphc: 1
doc: Gaussian process regression. It draws a smooth curve through points, and says how sure it is.
sizes:
  points: {max: 1000}
  queries: {}
inputs:
  - x: f64[points]
  - y: f64[points]
  - at: f64[queries]
  - scale: {type: f64, doc: The distance in x over which the curve bends.}
  - noise: {type: f64, doc: The deviation of the errors in y.}
assert: [scale > 0, noise > 0]
graphs:
  kernel:
    inputs: [a, b]
    outputs:
      covariance: exp(-square((a[:, None] - b) / scale) / 2)
nodes:
  root: cholesky(kernel(x, x) + square(noise) * eye(points, dtype=f64))
  reach: solve_triangular(root, kernel(x, at), lower=true)
outputs:
  - mean: solve_triangular(root, y, lower=true) @ reach
  - deviation: sqrt(maximum(1 - sum(square(reach), axis=0), 0))
# The expected values come from scikit-learn's GaussianProcessRegressor.
tests:
  - inputs: {x: [0, 1, 3], y: [1, 2, 0], at: [0.5, 5], scale: 1.5, noise: 0.1}
    expect:
      mean: [1.621086, -0.4952975]
      deviation: [0.09940103, 0.8912783]
