"""A converter for each ONNX op, by family. An op that has none is expanded from its function body
if the standard gives it one, and refused otherwise."""

import pkgutil
from importlib import import_module

from graphc.onnx_import.nodes import Converter

CONVERTERS: dict[str, Converter] = {
    op: converter
    for family in pkgutil.walk_packages(__path__, f"{__name__}.")
    for op, converter in getattr(import_module(family.name), "CONVERTERS", {}).items()
}
"""Those of every module below this one. An op of another domain has that and a dot before it."""

_REASONS = {
    "the shape of its result depends on data": "Compress NonMaxSuppression NonZero Unique",
    "it works on sequences, which a spec does not have": (
        "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
        "SequenceInsert SequenceLength SequenceMap SplitToSequence"
    ),
    "it works on optional values, which a spec does not have": "Optional",
    "it works on strings, which a spec does not have": (
        "RegexFullMatch StringConcat StringNormalizer StringSplit ai.onnx.ml.CategoryMapper"
    ),
    "it works on maps, which a spec does not have": "ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer",
}
DECLINED: dict[str, str] = {op: reason for reason, ops in _REASONS.items() for op in ops.split()}
