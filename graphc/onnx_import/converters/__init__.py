"""A converter for each ONNX op, by family. An op that has none is expanded from its function body
if the standard gives it one, and refused otherwise."""

from graphc.onnx_import.converters import (
    arithmetic,
    control,
    creation,
    determinant,
    indexing,
    padding,
    reductions,
    shaping,
    signal,
)
from graphc.onnx_import.converters.networks import (
    activations,
    convolution,
    normalisation,
    packed,
    pooling,
    quantisation,
    recurrent,
    resizing,
    sampling,
)
from graphc.onnx_import.nodes import Converter

CONVERTERS: dict[str, Converter] = {
    **activations.CONVERTERS,
    **arithmetic.CONVERTERS,
    **control.CONVERTERS,
    **convolution.CONVERTERS,
    **creation.CONVERTERS,
    **determinant.CONVERTERS,
    **indexing.CONVERTERS,
    **normalisation.CONVERTERS,
    **packed.CONVERTERS,
    **padding.CONVERTERS,
    **pooling.CONVERTERS,
    **quantisation.CONVERTERS,
    **recurrent.CONVERTERS,
    **reductions.CONVERTERS,
    **resizing.CONVERTERS,
    **sampling.CONVERTERS,
    **shaping.CONVERTERS,
    **signal.CONVERTERS,
}

_REASONS = {
    "the shape of its result depends on data": "Compress NonMaxSuppression NonZero Unique",
    "it works on sequences, which a spec does not have": (
        "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
        "SequenceInsert SequenceLength SequenceMap SplitToSequence"
    ),
    "it works on optional values, which a spec does not have": "Optional",
    "it works on strings, which a spec does not have": (
        "RegexFullMatch StringConcat StringNormalizer StringSplit"
    ),
    "it draws new random numbers in each run, and a spec's are a function of a seed": (
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    ),
}
DECLINED: dict[str, str] = {op: reason for reason, ops in _REASONS.items() for op in ops.split()}
