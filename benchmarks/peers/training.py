"""The training workloads in JAX. Each gives the loss, and weights or their gradients by name."""

import jax
import jax.numpy as jnp
from jax import Array, lax, nn

Weights = dict[str, Array]


def _mlp_loss(net: Weights, x: Array, labels: Array) -> Array:
    def dense(x, layer):
        return x @ net[f"{layer}.weight"].T + net[f"{layer}.bias"]

    logits = dense(nn.relu(dense(nn.relu(dense(x, "first")), "second")), "last")
    return -jnp.mean(jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], axis=1))


def mlp_gradient(net: Weights, x: Array, labels: Array) -> tuple[Array, Weights]:
    return jax.value_and_grad(_mlp_loss)(net, x, labels)


def mlp_training(net: Weights, xs: Array, labels: Array) -> tuple[Array, Weights]:
    def step(state, batch):
        net, m, v, count = state
        loss, grads = mlp_gradient(net, *batch)
        m = {name: 0.9 * m[name] + 0.1 * grads[name] for name in net}
        v = {name: 0.999 * v[name] + 0.001 * grads[name] ** 2 for name in net}
        rate, v_scale = 1e-3 / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
        net = {n: net[n] - rate * m[n] / (jnp.sqrt(v[n]) * v_scale + 1e-8) for n in net}
        return (net, m, v, count + 1), loss

    zeros = jax.tree.map(jnp.zeros_like, net)
    (net, *_), losses = lax.scan(step, (net, zeros, zeros, jnp.float32(1)), (xs, labels))
    return losses, net


def lstm_gradient(
    net: Weights, xs: Array, targets: Array, *, hoist: bool = False
) -> tuple[Array, Weights]:
    def loss_of(net):
        w, u, bias = net["weight_ih"].T, net["weight_hh"].T, net["bias_ih"] + net["bias_hh"]

        def step(state, x):
            h, c = state
            i, f, g, o = jnp.split((x if hoist else x @ w + bias) + h @ u, 4, axis=1)
            c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
            h = nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        empty = jnp.zeros(targets.shape[1:])
        hs = lax.scan(step, (empty, empty), xs @ w + bias if hoist else xs)[1]
        return jnp.mean((hs - targets) ** 2)

    return jax.value_and_grad(loss_of)(net)
