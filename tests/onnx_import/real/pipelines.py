"""scikit-learn pipelines, fitted to the data sets that it ships and exported by skl2onnx.

They are exported with its default options, so a classifier ends in `ZipMap`: ONNX Runtime gives a
list of dictionaries there, and graphc a matrix of their values.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets, ensemble, linear_model, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_TWO_CLASSES, _THREE_CLASSES = datasets.load_breast_cancer, datasets.load_wine
_NUMBERS = datasets.load_diabetes


def exported(name, load, estimator, folder):
    from skl2onnx import to_onnx

    features, targets = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(targets))
    features, targets = features[order].astype(np.float32), targets[order]
    pipeline = make_pipeline(StandardScaler(), estimator())
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model = to_onnx(pipeline.fit(features[40:], targets[40:]), features[:1])
    path = folder / f"{name}.onnx"
    path.write_bytes(model.SerializeToString())
    return path, [{"X": features[:3]}, {"X": features[3:40]}]


def _seeded(estimator, **options):
    return partial(estimator, random_state=0, **options)


_PIPELINES = {
    "logistic_regression": (_THREE_CLASSES, linear_model.LogisticRegression),
    "ridge_regression": (_NUMBERS, linear_model.Ridge),
    "forest_classifier": (_THREE_CLASSES, _seeded(ensemble.RandomForestClassifier)),
    "forest_binary": (_TWO_CLASSES, _seeded(ensemble.RandomForestClassifier)),
    "forest_regressor": (_NUMBERS, _seeded(ensemble.RandomForestRegressor)),
    "boosting_classifier": (_THREE_CLASSES, _seeded(ensemble.GradientBoostingClassifier)),
    "boosting_binary": (_TWO_CLASSES, _seeded(ensemble.GradientBoostingClassifier)),
    "boosting_regressor": (_NUMBERS, _seeded(ensemble.GradientBoostingRegressor)),
    "svm_classifier": (_THREE_CLASSES, _seeded(svm.SVC, probability=True)),
    "svm_regressor": (_NUMBERS, svm.SVR),
}

MODELS: dict[str, Callable[[Path], tuple[Path, list[dict[str, np.ndarray]]]]] = {
    name: partial(exported, name, *recipe) for name, recipe in _PIPELINES.items()
}
