"""Linear models and support vector machines, and what classifiers give."""

import numpy as np
import onnx
import pytest

import graphc
from graphc.compiler.queries.models import import_model
from tests.onnx_import.classical.models import (
    TRANSFORMS,
    assert_matches_at_two_sizes,
    ml_model,
    numbers,
)
from tests.onnx_import.models import assert_matches_runtime, random_feeds, run_on_onnxruntime


def linear(op, count, **attributes):
    return ml_model(op, coefficients=numbers(4 * count), intercepts=numbers(count, 1), **attributes)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("count", "labels"), [(1, [3, 8]), (2, [0, 1]), (3, [5, 1, 2])])
def test_linear_classifier(transform, count, labels):
    options = {"classlabels_ints": labels, "post_transform": transform}
    assert_matches_at_two_sizes(linear("LinearClassifier", count, outputs=2, **options))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("count", [1, 3])
def test_linear_regressor(transform, count):
    model = linear("LinearRegressor", count, targets=count, post_transform=transform)
    assert_matches_at_two_sizes(model)


def test_a_vector_is_one_example():
    inputs = {"x": ("int64", [4])}
    model = linear("LinearClassifier", 3, inputs=inputs, outputs=2, classlabels_ints=[0, 1, 2])
    assert_matches_runtime(model)


def kernel(kind, count):
    vectors = numbers(4 * count, 2)
    return {"kernel_type": kind, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": vectors}


@pytest.mark.parametrize("kind", ["LINEAR", "POLY", "RBF", "SIGMOID", None])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kind, one_class):
    options = kernel(kind, 6) | {"n_supports": 6} if kind else {"kernel_params": [0.0] * 3}
    options |= {"coefficients": numbers(6 if kind else 4), "rho": [0.2], "one_class": one_class}
    assert_matches_at_two_sizes(ml_model("SVMRegressor", **options))


def test_rbf_kernel_far_from_the_origin():
    options = kernel("RBF", 6) | {"n_supports": 6, "coefficients": numbers(6), "rho": [0.0]}
    options["support_vectors"] = np.add(options["support_vectors"], 3000).tolist()
    model = ml_model("SVMRegressor", **options)
    assert_matches_runtime(model, {"x": random_feeds(model, batch=9)["x"] + 3000})


@pytest.mark.parametrize("counts", [[2, 3], [1, 2, 3, 1]])
@pytest.mark.parametrize("scores", ["NONE", "LOGISTIC", "probabilities"])
def test_svm_classifier(counts, scores):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    calibration = {"prob_a": numbers(pairs, 4), "prob_b": numbers(pairs, 5)}
    model = ml_model(
        "SVMClassifier",
        outputs=2,
        **kernel("RBF", sum(counts)),
        **calibration if scores == "probabilities" else {"post_transform": scores},
        vectors_per_class=counts,
        coefficients=numbers((classes - 1) * sum(counts), 6),
        rho=np.divide(numbers(pairs, 3), 10).tolist(),
        classlabels_ints=list(range(10, 10 + classes)),
    )
    assert_matches_at_two_sizes(model)


def test_svm_classifier_without_vectors():
    options = {"coefficients": numbers(12), "rho": [0.5], "classlabels_ints": [3, 2, 1]}
    model = ml_model("SVMClassifier", outputs=2, kernel_params=[0.0] * 3, **options)
    assert_matches_at_two_sizes(model)


def zipped(label_node="Identity", **attributes):
    """A classifier of strings, with the ending that skl2onnx gives it."""
    names = {"classlabels_strings": ["cat", "ant", "bee"]}
    model, make = linear("LinearClassifier", 3, outputs=2, **names), onnx.helper
    model.graph.node.append(make.make_node(label_node, ["y0"], ["label"], **attributes))
    model.graph.node.append(
        make.make_node("ZipMap", ["y1"], ["maps"], domain="ai.onnx.ml", **names)
    )
    string, score = onnx.TensorProto.STRING, make.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    maps = make.make_sequence_type_proto(make.make_map_type_proto(string, score))
    model.graph.output[0].CopyFrom(make.make_empty_tensor_value_info("label"))
    model.graph.output[1].CopyFrom(make.make_value_info("maps", maps))
    if label_node == "Identity":
        model.graph.output[0].type.tensor_type.elem_type = string
    return model


def test_strings_become_positions_and_maps_columns():
    model, names = zipped(), ["cat", "ant", "bee"]
    spec, feeds = graphc.from_onnx(model), random_feeds(model, batch=20)
    found, (labels, maps) = graphc.compile(spec).run(feeds), run_on_onnxruntime(model, feeds)
    assert [names[at] for at in found["label"]] == labels.tolist()
    np.testing.assert_allclose(found["maps"], [[*map(row.get, names)] for row in maps], atol=1e-5)
    assert spec.doc.splitlines() == [
        '`label` is the class\'s position in ["cat", "ant", "bee"].',
        '`maps` has a column for each class, in the order ["cat", "ant", "bee"].',
    ]


def test_no_node_takes_a_position_for_its_string():
    with pytest.raises(graphc.SpecError, match=r"Cast.*works on strings"):
        graphc.from_onnx(zipped("Cast", to=onnx.TensorProto.INT64))


def test_coefficients_are_weights_and_so_is_what_comes_before():
    model = zipped()
    model.graph.node[0].input[0] = "mixed"
    model.graph.node.insert(0, onnx.helper.make_node("MatMul", ["x", "mix"], ["mixed"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype="f4"), "mix"))
    names = {"weights.mix", "weights.coefficients", "weights.intercepts"}
    assert import_model(model).weights.keys() == names


def test_coefficients_that_do_not_fit():
    with pytest.raises(graphc.SpecError, match="7 numbers of its `coefficients`"):
        graphc.from_onnx(ml_model("LinearRegressor", coefficients=numbers(7), targets=2))
