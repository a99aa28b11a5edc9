graphc: 1
doc: >-
  Optimisers, as in torch.optim. Weights are a tensor or a record of one dtype. A step changes
  nothing: it gives the new weights and the new state.
graphs:
  sgd_init:
    doc: The first state for sgd, which is the velocity.
    inputs: [weights]
    outputs:
      state: zeros_like(weights)

  sgd:
    doc: A step of gradient descent with momentum. Weight decay is added to the gradient.
    params: {momentum: 0.0, nesterov: false, weight_decay: 0.0}
    inputs: [weights, grads, state, lr]
    assert:
      - momentum >= 0
      - weight_decay >= 0
    nodes:
      slope: grads + weight_decay * weights if weight_decay != 0 else grads
      velocity: momentum * state + slope if momentum != 0 else slope
      direction: slope + momentum * velocity if nesterov else velocity
    outputs:
      - weights: weights - lr * direction
      - state: velocity

  adam_init:
    doc: >-
      The first state for adam, which is the number of steps taken and the two moments. For f16 and
      bf16 weights, the moments are f32.
    inputs: [weights]
    nodes:
      none: zeros_like(weights, _wide_dtype(weights))
    outputs:
      state: record(step=zeros([], i32), m=none, v=none)

  adam:
    doc: A step of Adam. Weight decay is decoupled from the gradient, as in AdamW.
    params: {beta1: 0.9, beta2: 0.999, eps: 1e-8, weight_decay: 0.0}
    inputs: [weights, grads, state, lr]
    assert:
      - beta1 >= 0 and beta1 < 1
      - beta2 >= 0 and beta2 < 1
      - eps >= 0
      - weight_decay >= 0
    nodes:
      T: _float_dtype(weights)
      W: _wide_dtype(weights)
      old: weights if T == W else cast(weights, W)
      slope: grads if T == W else cast(grads, W)
      rate: lr if T == W else cast(lr, W)
      step: state.step + 1
      m: beta1 * state.m + (1 - beta1) * slope
      v: beta2 * state.v + (1 - beta2) * square(slope)
      # 1 - beta ** step, in a form that keeps its digits when beta is near 1.
      steps: cast(step, W)
      m_scale: -1 / expm1(steps * log(beta1))
      v_scale: rsqrt(-expm1(steps * log(beta2)))
      decayed: old * (1 - rate * weight_decay) if weight_decay != 0 else old
      new: decayed - rate * m_scale * m / (sqrt(v) * v_scale + eps)
    outputs:
      - weights: new if T == W else cast(new, T)
      - state: record(step=step, m=m, v=v)

  global_norm:
    doc: The Euclidean length of all the elements together.
    inputs: [grads]
    outputs:
      norm: cast(_wide_norm(grads), _float_dtype(grads))

  clip_by_global_norm:
    doc: Scales the gradients down, all by one factor, so that their norm is at most max_norm.
    inputs: [grads, max_norm]
    nodes:
      norm: _wide_norm(grads)
      factor: minimum(cast(max_norm, dtype(norm)) / (norm + 1e-6), 1)
      T: _float_dtype(grads)
    outputs:
      grads: grads * factor if T == dtype(norm) else cast(cast(grads, f32) * factor, T)

  warmup:
    doc: The learning rate of a step, counted from 0. It rises in a line from 0 to lr, and stays.
    params: {dtype: f32}
    inputs: [step, lr, steps]
    nodes:
      W: _wide_dtype(zeros([], dtype))
    outputs:
      lr: cast(cast(lr, W) * _progress(step, 0, steps, dtype=W), dtype)

  cosine_decay:
    doc: >-
      The learning rate of a step. After a warm-up, it falls in half a wave from lr to final, which
      it reaches at `steps` and keeps.
    params: {dtype: f32}
    inputs:
      - step
      - lr
      - steps
      - final: {default: 0}
      - warmup_steps: {default: 0}
    nodes:
      W: _wide_dtype(zeros([], dtype))
      # (1 + cos) / 2, in a form that keeps its digits near the end.
      left: square(sin(pi / 2 * (1 - _progress(step, warmup_steps, steps, dtype=W))))
      peak: cast(lr, W) * left + cast(final, W) * (1 - left)
    outputs:
      lr: warmup(step, peak, warmup_steps, dtype=dtype)

  step_decay:
    doc: The learning rate of a step. It is multiplied by gamma once in every so many steps.
    params: {gamma: 0.1, dtype: f32}
    inputs: [step, lr, every]
    assert:
      - every > 0
    outputs:
      lr: exponential_decay(cast(step, i64) // cast(every, i64), lr, gamma=gamma, dtype=dtype)

  exponential_decay:
    doc: The learning rate of a step. It is multiplied by gamma at each.
    params: {gamma: null, dtype: f32}
    inputs: [step, lr]
    assert:
      - gamma > 0
    nodes:
      W: _wide_dtype(zeros([], dtype))
    outputs:
      # A power would magnify the rounding of gamma.
      lr: cast(cast(lr, W) * exp(cast(step, W) * log(gamma)), dtype)

  _progress:
    doc: How far a step is on the way from first to last, from 0 to 1.
    params: {dtype: null}
    inputs: [step, first, last]
    assert:
      - cast(first, i64) <= cast(last, i64)
    nodes:
      done: cast(step, dtype) - cast(first, dtype)
      length: cast(last, dtype) - cast(first, dtype)
    outputs:
      part: where(done >= length, 1, maximum(done, 0) / maximum(length, 1))

  _wide_norm:
    inputs: [grads]
    outputs:
      norm: sqrt(sum(stack(leaves(sum(square(cast(grads, _wide_dtype(grads))))))))

  _float_dtype:
    doc: A list of integers is taken as floats. A tensor of them is an error.
    inputs: [values]
    outputs:
      dtype: dtype(leaves(multiply(values, 1.0))[0])

  _wide_dtype:
    doc: Squares need f32 at least. In f16, that of 256 is infinite and that of 0.0001 is 0.
    inputs: [values]
    outputs:
      dtype: f64 if _float_dtype(values) == f64 else f32

# The rest is for the tests, of which each picks one case.
params: {_case: 0}
nodes:
  net: record(w=cast([1, -2], f32), b=cast(0.5, f32))
  first: record(w=cast([3, -4], f32), b=cast(12, f32))
  second: record(w=cast([-1, 0.5], f32), b=cast(2, f32))
  result:
    switch: _case
    cases:
      - nodes:
          one: sgd(net, first, sgd_init(net), 0.1)
        outputs:
          two: sgd(one.weights, second, one.state, 0.1)
      - nodes:
          one: sgd(net, first, sgd_init(net), 0.1, momentum=0.9)
        outputs:
          two: sgd(one.weights, second, one.state, 0.1, momentum=0.9)
      - nodes:
          one: sgd(net, first, sgd_init(net), 0.1, momentum=0.9, nesterov=true, weight_decay=0.5)
        outputs:
          two: sgd(one.weights, second, one.state, 0.1, momentum=0.9, nesterov=true, weight_decay=0.5)
      - nodes:
          one: adam(net, first, adam_init(net), 0.1)
        outputs:
          two: adam(one.weights, second, one.state, 0.1)
      - nodes:
          one: adam(net, first, adam_init(net), 0.1, weight_decay=0.5)
        outputs:
          two: adam(one.weights, second, one.state, 0.1, weight_decay=0.5)
      - nodes:
          one: adam(net, first, adam_init(net), 0.1, beta1=0, beta2=0.5, eps=0.25)
        outputs:
          two: adam(one.weights, second, one.state, 0.1, beta1=0, beta2=0.5, eps=0.25)
      - global_norm(first)
      - clip_by_global_norm(first, 2)
      - clip_by_global_norm(first, 20)
      - warmup(arange(7), 2, 4)
      - cosine_decay(arange(7), 2, 6, final=0.5)
      - cosine_decay(arange(7), 2, 6, warmup_steps=2)
      - step_decay(arange(7), 2, 3)
    default: exponential_decay(arange(7), 2, gamma=0.9)
outputs: [result]
# The expected values come from torch.optim, clip_grad_norm_ and Transformers' warm-ups.
tests:
  - name: sgd
    params: {_case: 0}
    expect:
      result.weights.w: [0.8, -1.65]
      result.weights.b: -0.9
  - name: sgd with momentum
    params: {_case: 1}
    expect:
      result.weights.w: [0.53, -1.29]
      result.weights.b: -1.98
  - name: sgd with Nesterov's momentum and weight decay
    params: {_case: 2}
    expect:
      result.weights.w: [0.209675, -0.64025]
      result.weights.b: -3.026138
  - name: adam
    params: {_case: 3}
    expect:
      result.weights.w: [0.859978, -1.842747]
      result.weights.b: 0.321667
      result.state.m.w: [0.17, -0.31]
      result.state.v.w: [0.009991, 0.016234]
      result.state.step: 2
  - name: adam with weight decay
    params: {_case: 4}
    expect:
      result.weights.w: [0.767478, -1.652747]
      result.weights.b: 0.277917
  - name: adam with other settings
    params: {_case: 5}
    expect:
      result.weights.w: [0.953885, -1.925149]
      result.weights.b: 0.374897
  - name: global_norm
    params: {_case: 6}
    expect:
      result: 13.0
  - name: a long gradient is clipped
    params: {_case: 7}
    expect:
      result.w: [0.461538, -0.615385]
      result.b: 1.846154
  - name: a short one is not
    params: {_case: 8}
    expect:
      result.w: [3.0, -4.0]
      result.b: 12.0
  - name: warmup
    params: {_case: 9}
    expect:
      result: [0.0, 0.5, 1.0, 1.5, 2.0, 2.0, 2.0]
  - name: cosine_decay
    params: {_case: 10}
    expect:
      result: [2.0, 1.899519, 1.625, 1.25, 0.875, 0.600481, 0.5]
  - name: cosine_decay after a warm-up
    params: {_case: 11}
    expect:
      result: [0.0, 1.0, 2.0, 1.707107, 1.0, 0.292893, 0.0]
  - name: step_decay
    params: {_case: 12}
    expect:
      result: [2.0, 2.0, 2.0, 0.2, 0.2, 0.2, 0.02]
  - name: exponential_decay
    params: {_case: 13}
    expect:
      result: [2.0, 1.8, 1.62, 1.458, 1.3122, 1.18098, 1.062882]
