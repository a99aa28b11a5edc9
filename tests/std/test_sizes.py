"""Each public graph takes open sizes, and gives what a build that pins them gives."""

import itertools
import re

import numpy as np
import pytest

import graphc
from graphc.compiler.queries.library import describe_library

SPEC = {
    "graphc": 1,
    "imports": {"nn": "std:nn", "optim": "std:optim"},
    "sizes": {"b": {"min": 0}, "t": {"min": 0}, "s": {}, "d": {"multiple_of": 2}},
    "inputs": {"x": "f64[b, t, d]", "y": "f64[b, s, d]", "w": "f64[s, d]", "real": "bool[b, s]"},
}
LEAST = {"b": 0, "t": 0, "s": 1, "d": 2}
SIZES = [LEAST, LEAST | {"b": 1, "t": 1}, {"b": 2, "t": 3, "s": 5, "d": 4}]
CALLS = [
    "nn.dense(x, w, w[:, 0])",
    "nn.dense(x, nn.dense_init(1, d, s, dtype=f64))",
    "nn.attention(x, y, y)",
    "nn.attention(x, y, y, real[:, None, None], heads=2, causal=true)",
    "nn.attention(y, x, x, causal=true)",
    "nn.multi_head_attention(x, y, y, nn.multi_head_attention_init(2, d, dtype=f64), heads=2)",
    "nn.lstm_cell(x, nn.lstm_init(3, d, d, dtype=f64), x, cos(x))",
    "nn.lstm(x, nn.lstm_init(3, d, s, dtype=f64))",
    "nn.lstm(x, nn.lstm_init(3, d, d, dtype=f64), w[0], sum(x, axis=0), reverse=true)",
    "nn.gru_cell(x, nn.gru_init(4, d, d, dtype=f64), x)",
    "nn.gru(x, nn.gru_init(4, d, 3, dtype=f64))",
    "nn.gru(x, nn.gru_init(4, d, s, dtype=f64), w[:, 0], reverse=true)",
    "nn.attention(x, y[..., : d // 2], y, real[:, None, None], heads=2, kv_heads=1)",
    "nn.cached_attention(x, x, x, concat([y, x], 1), concat([x, y], 1), s, heads=2)",
    "nn.rotary(x, sum(real, 1))",
    "nn.rms_norm(x, w[0])",
    "nn.group_norm(moveaxis(x, 2, 1), w[0], cos(w[0]), groups=2)",
    "nn.batch_norm_train(w[None] + sum(x), w[:, 0], w[:, 1], w[:, 0], w[:, 1])",
    "nn.binary_cross_entropy(x, x > 0, exp(w[0]))",
    "nn.weighted_cross_entropy(x, argmin(x, -1), exp(w[0]))",
    'nn.weighted_cross_entropy(x, softmax(-x), exp(w[0]), reduction="none")',
    "nn.sample(x, [1, t], 0.5, 0.9)",
    "nn.conv_init(5, d, 2 * s, [3, s], groups=2, dtype=f64)",
    "optim.warmup(t, 0.1, s)",
    "optim.cosine_decay(t, w, s + d, warmup_steps=d, dtype=f64)",
    "optim.step_decay(d, 0.1, s)",
    "optim.exponential_decay(t, 0.1, gamma=0.5)",
    "optim.sgd(x, cos(x), optim.sgd_init(x), 1 / s, momentum=0.9, nesterov=true)",
    "optim.adam(record(x=x, y=y), record(x=x, y=y), optim.adam_init(record(x=x, y=y)), 1 / s)",
    "optim.global_norm(record(x=x, y=y))",
    "optim.clip_by_global_norm(record(x=x, y=y), sqrt(s))",
]


def test_every_public_graph_is_called():
    called = set(re.findall(r"(\w+)\.(\w+)\(", " ".join(CALLS)))
    for name, address in SPEC["imports"].items():
        graphs = {signature.partition("(")[0] for signature in describe_library(address).graphs}
        assert set(itertools.product([name], graphs)) <= called


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.sampled(2)
def test_values_and_gradients_equal_those_of_a_pinned_build(call):
    nodes = {"out": call, "loss": "sum(stack(leaves(sum(sin(cast(out, f64)))))) + sum(x)"}
    spec = SPEC | {"nodes": nodes, "outputs": {"out": "out", "dx": "grad(loss, x)"}}
    session, random = graphc.compile(spec).session(), np.random.default_rng(0)
    for sizes in SIZES:
        pinned = graphc.compile(spec, sizes, optimize=False)
        feeds = {name: random.normal(size=info.shape) for name, info in pinned.inputs.items()}
        feeds["real"] = feeds["real"] > 0
        found, expected = session.run(feeds), pinned.run(feeds, "interpreter")
        assert found.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, 1e-9, 1e-12, strict=True)


def test_a_width_that_the_heads_may_not_divide_has_a_witness_at_the_call():
    [found] = graphc.check(SPEC | {"outputs": {"out": "nn.attention(x, x, x, heads=4)"}})
    assert found.span.text == "nn.attention(x, x, x, heads=4)"
    assert any(note.startswith("fails for") and "d = 2" in note for note in found.notes)
    assert "give the size `d` `multiple_of: 4`" in str(found)
