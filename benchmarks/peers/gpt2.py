"""Greedy decoding with DistilGPT2 and a KV cache."""

import jax.numpy as jnp
from jax import Array, lax, nn

LAYERS, HEADS, HEAD_WIDTH = 6, 12, 64


def distilgpt2(prompt: Array, weights: dict[str, Array], *, new_tokens: int) -> Array:
    length = len(prompt) + new_tokens

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        centred = x - x.mean(axis=-1, keepdims=True)
        scale = lax.rsqrt(jnp.square(centred).mean(axis=-1, keepdims=True) + 1e-5)
        return centred * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def block(x, start, cache, name):
        packed = dense(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
        q, k, v = packed.reshape(len(x), 3, HEADS, HEAD_WIDTH).transpose(1, 2, 0, 3)
        keys = lax.dynamic_update_slice_in_dim(cache[0], k, start, axis=1)
        values = lax.dynamic_update_slice_in_dim(cache[1], v, start, axis=1)
        scores = jnp.einsum("hqd,hkd->hqk", q, keys) / HEAD_WIDTH**0.5
        is_seen = jnp.arange(length) <= start + jnp.arange(len(x))[:, None]
        mixed = nn.softmax(jnp.where(is_seen, scores, -jnp.inf)) @ values
        x = x + dense(mixed.transpose(1, 0, 2).reshape(x.shape), f"{name}.attn.c_proj")
        hidden = nn.gelu(dense(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc"), approximate=True)
        return x + dense(hidden, f"{name}.mlp.c_proj"), (keys, values)

    def forward(ids, start, caches):
        x = weights["wte.weight"][ids]
        x += lax.dynamic_slice_in_dim(weights["wpe.weight"], start, len(ids))
        filled = []
        for layer, cache in enumerate(caches):
            x, cache = block(x, start, cache, f"h.{layer}")
            filled.append(cache)
        return jnp.argmax(weights["wte.weight"] @ norm(x[-1], "ln_f")), filled

    def step(state, position):
        token, caches = state
        return forward(token[None], position, caches), token

    # Like the spec, this makes a last pass whose token is dropped, so both do the same work.
    empty = jnp.zeros((HEADS, length, HEAD_WIDTH))
    first = forward(prompt, 0, [(empty, empty)] * LAYERS)
    return lax.scan(step, first, jnp.arange(len(prompt), length))[1]
