import numpy as np
import pytest

import graphc
from tests.onnx_import.classical.models import (
    assert_matches_at_two_sizes,
    ml_model,
    numbers,
    tensor,
)
from tests.onnx_import.models import assert_matches_runtime, node_model, random_feeds


@pytest.mark.parametrize(
    ("op", "dtype", "attributes"),
    [
        ("Scaler", "f4", {"offset": numbers(4), "scale": numbers(4, 1)}),
        ("Scaler", "f8", {"offset": [0.5], "scale": [3.0]}),
        ("Scaler", "i8", {"offset": [0.5], "scale": [3.0]}),
        ("Binarizer", "f4", {"threshold": 0.3}),
        ("Imputer", "i8", {"imputed_value_int64s": [7, 8, 9, 10], "replaced_value_int64": 2}),
        ("OneHotEncoder", "i8", {"cats_int64s": [3, 0, 1]}),
        ("OneHotEncoder", "f4", {"cats_int64s": [-1, 0, 1]}),
        ("LabelEncoder", "i8", {"keys_int64s": [2, 1], "values_floats": [0.5, 7.0]}),
        (
            "LabelEncoder",
            "i8",
            {"keys_int64s": [0, 9], "values_int64s": [4, 5], "default_int64": 6},
        ),
    ],
)
def test_step(op, dtype, attributes):
    assert_matches_at_two_sizes(ml_model(op, {"x": (dtype, ["batch", 4])}, **attributes))


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    x = np.array([[0, 0, 0, 0], [-4, -1, -2, -3], [-5, 0, 1, 2], [-1, 0, 0, 0]], "f4")
    assert_matches_runtime(ml_model("Normalizer", norm=norm), {"x": x})


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Imputer", {"imputed_value_floats": numbers(4), "replaced_value_float": np.nan}),
        ("Imputer", {"imputed_value_floats": [5.0]}),
        ("LabelEncoder", {"keys_floats": [1.5, np.nan, 0.0], "values_int64s": [1, 2, 3]}),
        (
            "LabelEncoder",
            {
                "keys_floats": [np.inf, 1.5],
                "values_tensor": tensor([1, 2], "i8"),
                "default_tensor": tensor([9], "i8"),
            },
        ),
    ],
)
def test_special_values(op, attributes):
    x = np.array([[np.nan, 0, 1.5, -0.0], [np.inf, np.nan, -1, 2]], "f4")
    assert_matches_runtime(ml_model(op, version=4, **attributes), {"x": x})


@pytest.mark.parametrize("dims", [[4], ["batch", 4], [2, "batch", 4]])
def test_array_feature_extractor(dims):
    inputs = {"x": ("f4", dims), "at": ("i8", ["batch", 2])}
    assert_matches_at_two_sizes(ml_model("ArrayFeatureExtractor", inputs))


def test_feature_vectorizer_cuts_and_pads():
    inputs = {"a": ("i8", ["batch", 3]), "b": ("i8", ["batch", 2, 2]), "c": ("i8", ["batch", 1])}
    assert_matches_at_two_sizes(ml_model("FeatureVectorizer", inputs, inputdimensions=[2, 4, 3]))


def test_an_unknown_category_can_stop_the_run():
    model = ml_model("OneHotEncoder", {"x": ("i8", ["batch"])}, cats_int64s=[1, 2], zeros=0)
    program = graphc.compile(graphc.from_onnx(model))
    assert program.run({"x": [2]})["y0"].tolist() == [[0, 1]]
    with pytest.raises(graphc.RunError):
        program.run({"x": [2, 3]})


def test_strings_are_refused_with_a_fix():
    model = ml_model("LabelEncoder", {"x": ("i8", [2])}, keys_int64s=[1], values_strings=["a"])
    with pytest.raises(graphc.SpecError, match=r"(?s)`values_strings` are strings.*help"):
        graphc.from_onnx(model)


@pytest.mark.parametrize(
    ("mode", "least", "most", "skips", "dims"),
    [
        ("TF", 1, 3, 0, ["batch", "length"]),
        ("TFIDF", 2, 3, 2, ["batch", "length"]),
        ("IDF", 1, 2, 1, ["length"]),
    ],
)
def test_tf_idf(mode, least, most, skips, dims):
    model = node_model(
        "TfIdfVectorizer",
        {"x": ("int32", dims)},
        mode=mode,
        min_gram_length=least,
        max_gram_length=most,
        max_skip_count=skips,
        pool_int64s=[3, 0, *(0, 1, 1, 0, 2, 2), *(0, 1, 2, 0, 1, 0, 3, 3, 3)],
        ngram_counts=[0, 2, 8],
        ngram_indexes=[7, 0, 2, 1, 3, 6, 5, 4],
        weights=numbers(8),
    )
    feeds = [random_feeds(model, batch=3, length=length) for length in (1, 2, 60)]
    assert_matches_runtime(model, *feeds)
