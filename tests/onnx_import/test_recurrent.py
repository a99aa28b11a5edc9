"""RNN, GRU and LSTM against ONNX Runtime, at several lengths and batch sizes."""

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import (
    assert_matches_runtime,
    node_model,
    random_feeds,
    run_on_onnxruntime,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN = 2, 3
SIZES = [{"time": 5, "batch": 6}, {"time": 3, "batch": 1}, {"time": 1, "batch": 2}]
EVERYTHING = ("B", "lengths", "h", "c", "P")


def model_of(op, optional=(), layout=0, **attributes):
    count, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * HIDDEN
    order = slice(None, None, -1 if layout else 1)
    state = ("f4", [*[count, "batch"][order], HIDDEN])
    others = {"B": ("f4", [count, 2 * rows]), "lengths": ("i4", ["batch"]), "h": state}
    if op == "LSTM":
        others |= {"c": state, "P": ("f4", [count, 3 * HIDDEN])}
    inputs = {
        "X": ("f4", [*["time", "batch"][order], FEATURES]),
        "W": ("f4", [count, rows, FEATURES]),
        "R": ("f4", [count, rows, HIDDEN]),
        **{name: declared if name in optional else None for name, declared in others.items()},
    }
    attributes |= {"layout": 1} if layout else {}
    return node_model(op, inputs, outputs=2 + (op == "LSTM"), hidden_size=HIDDEN, **attributes)


def check(model, reference=run_on_onnxruntime):
    feeds = [random_feeds(model, **sizes) for sizes in SIZES]
    for feed, sizes in zip(feeds, SIZES, strict=True):
        if "lengths" in feed:
            feed["lengths"] = (np.arange(sizes["batch"], dtype="i4") + 2) % (sizes["time"] + 1)
    assert_matches_runtime(model, *feeds, reference=reference, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("optional", [(), ("B", "h"), ("lengths",), EVERYTHING], ids=str)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_directions_and_optional_inputs(op, direction, optional):
    check(model_of(op, optional, direction=direction))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *((op, {"clip": 0.4, "opset": 7}) for op in GATES),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu", "Softsign"], "direction": "bidirectional"}),
        ("GRU", {"activations": ["HardSigmoid", "Softplus"]}),
        ("GRU", {"activations": ["Sigmoid", "ThresholdedRelu"], "activation_alpha": [0.3]}),
        (
            "LSTM",
            {
                "direction": "bidirectional",
                "activations": ["HardSigmoid", "Tanh", "ScaledTanh", "Sigmoid", "Elu", "Affine"],
                "activation_alpha": [0.3, 0.9, 0.6, 0.5],
                "activation_beta": [0.4, 0.7, 0.1],
            },
        ),
        ("LSTM", {"activations": ["Sigmoid", "LeakyRelu", "Softsign"]}),
    ],
    ids=str,
)
def test_attributes(op, attributes):
    check(model_of(op, EVERYTHING, **attributes))


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    def reference(model, feeds):
        """ONNX Runtime has only the other layout."""
        swapped = {name: feeds[name].swapaxes(0, 1) for name in "Xhc" if name in feeds}
        time_first = model_of(op, EVERYTHING, direction="bidirectional")
        y, *states = run_on_onnxruntime(time_first, feeds | swapped)
        return [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]

    check(model_of(op, EVERYTHING, layout=1, direction="bidirectional"), reference)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_the_sequence_stops_the_run(length):
    model = model_of("GRU", ["lengths"])
    feeds = random_feeds(model, time=3, batch=1) | {"lengths": np.array([length], "i4")}
    program = graphc.compile(graphc.from_onnx(model))
    with pytest.raises(graphc.RunError, match="assert"):
        program.run(feeds)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"activations": ["Sigmoid", "Swish"]}, "Swish"),
        ({"activations": ["Sigmoid"]}, "2 activations"),
        ({"activations": ["Sigmoid", "ScaledTanh"]}, "an alpha and a beta"),
        ({"direction": "sideways"}, "direction"),
    ],
)
def test_refusals(attributes, reason):
    with pytest.raises(graphc.SpecError, match=reason):
        graphc.from_onnx(model_of("GRU", **attributes))


def test_a_state_that_would_broadcast_is_refused():
    shapes = {"X": [4, 2, 1], "W": [1, 3, 1], "R": [1, 3, 3], "B": 0, "lengths": 0, "h": [1, 1, 3]}
    inputs = {name: ("f4", shape) if shape else None for name, shape in shapes.items()}
    with pytest.raises(graphc.SpecError, match="initial_h"):
        graphc.from_onnx(node_model("RNN", inputs, hidden_size=3))
