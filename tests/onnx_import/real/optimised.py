"""A published quantised MiniLM, and what ONNX Runtime's tools make of it and of a CNN."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.onnx_import.real.resetting import reset

Feeds = list[dict[str, np.ndarray]]
Maker = Callable[[Path], tuple[Path, Feeds]]


def minilm(folder, file="model"):
    from huggingface_hub import hf_hub_download

    random, feeds = np.random.default_rng(0), []
    for shape, lengths in ((1, 9), [9]), ((3, 24), [24, 5, 17]):
        feeds.append(
            {
                "input_ids": random.integers(1000, 30522, size=shape),
                "attention_mask": (np.arange(shape[1]) < np.c_[lengths]).astype(np.int64),
                "token_type_ids": random.integers(2, size=shape),
            }
        )
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")), feeds


def _cnn(folder):
    """With a residual sum, a gate, two branches, pools and a classifier."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        cnn (float[n, 3, height, width] image) => (float[n, 10] logits, float[n, 10] p) {
            a = Conv<pads=[1, 1, 1, 1]>(image, stem, stem_bias)
            b = Relu(a)
            c = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)
            d = Conv<pads=[1, 1, 1, 1]>(c, inner, inner_bias)
            e = LeakyRelu<alpha=0.1>(d)
            f = Add(c, e)
            g = Conv(f, gate)
            h = Sigmoid(g)
            i = Mul(f, h)
            j = Concat<axis=1>(i, c)
            k = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(j)
            l = GlobalAveragePool(k)
            m = Flatten(l)
            n = Gemm<transB=1>(m, hidden, hidden_bias)
            o = Relu(n)
            logits = MatMul(o, classes)
            p = Softmax(logits)
        }""")
    random = np.random.default_rng(0)
    shapes = {
        "stem": (16, 3, 3, 3),
        "inner": (16, 16, 3, 3),
        "gate": (16, 16, 1, 1),
        "stem_bias": (16,),
        "inner_bias": (16,),
        "hidden_bias": (64,),
        "hidden": (64, 32),
        "classes": (64, 10),
    }
    for name, shape in shapes.items():
        values = random.normal(size=shape) / np.sqrt(max(np.prod(shape[1:]), 16))
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f"), name))
    onnx.save(model, folder / "cnn.onnx")
    images = (random.normal(size=shape).astype("f") for shape in [(1, 3, 16, 16), (4, 3, 30, 21)])
    return folder / "cnn.onnx", [{"image": image} for image in images]


def _extended(source, target, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.intra_op_num_threads = str(target), 1
    onnxruntime.InferenceSession(source, options)


def _bert(source, target, feeds, multi_head=False):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    model = optimizer.optimize_model(str(source), "bert", 12, 384, options, opt_level=0)
    model.save_model_to_file(str(target))


def dynamic(source, target, feeds, weights="QUInt8"):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # Shape inference does not know the fused ops.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(source, target, weight_type=QuantType[weights], extra_options=options)


def _static(source, target, feeds, form, activations, weights, **options):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        get_next = partial(next, iter(feeds), None)

    quantization.quantize_static(
        source,
        target,
        Reader(),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        **options,
    )


def _four_bits(source, target, feeds, form, **options):
    from onnxruntime.quantization import QuantFormat, matmul_nbits_quantizer

    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, quant_format=QuantFormat[form], **options
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def _bnb4(source, target, feeds):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def _halves(source, target, feeds):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def _opset_21(source, target, feeds):
    """The quantisers write nodes that need it, and do not convert the others."""
    model = onnx.version_converter.convert_version(onnx.load(source), 21)
    model.ir_version = 10
    onnx.save(model, target)


def made(base, *steps) -> Maker:
    def make(folder):
        path, feeds = base(folder)
        for number, step in enumerate(steps):
            step(path, path := folder / f"step{number}.onnx", feeds)
        return path, feeds

    return make


_qdq = partial(_static, form="QDQ", activations="QInt8", weights="QInt8", per_channel=True)
_q4 = partial(_four_bits, form="QOperator", is_symmetric=True)
_STEPS = {
    "extended": [_extended],
    "dynamic": [dynamic, reset],
    "dynamic-extended": [dynamic, _extended, reset],
    "qoperator": [partial(_static, form="QOperator", activations="QUInt8", weights="QUInt8")],
    "qdq": [_opset_21, _qdq, reset],
    "nbits": [
        _opset_21,
        partial(_four_bits, form="QOperator", op_types_to_quantize=("MatMul", "Gather")),
    ],
    "qdq4": [_opset_21, partial(_four_bits, form="QDQ", is_symmetric=True)],
}

MODELS: dict[str, Maker] = {
    "minilm-published-quantized": made(partial(minilm, file="model_quantized"), reset),
    "minilm-dynamic-int8": made(minilm, partial(dynamic, weights="QInt8"), reset),
    "minilm-q4": made(minilm, _opset_21, _q4),
    "minilm-q4f16": made(minilm, _opset_21, _q4, _halves),
    "minilm-bnb4": made(minilm, _bnb4),
    "minilm-fp16": made(minilm, _halves),
    **{f"minilm-{name}": made(minilm, *steps) for name, steps in _STEPS.items()},
    "minilm-bert": made(minilm, _bert),
    "minilm-bert-multi-head": made(minilm, partial(_bert, multi_head=True)),
    "minilm-bert-dynamic": made(minilm, _bert, dynamic, reset),
    **{f"cnn-{name}": made(_cnn, *steps) for name, steps in _STEPS.items()},
}
TOLERANCES = dict.fromkeys(("minilm-fp16", "minilm-q4f16"), 5e-3)
NOTES = {
    name: "reset at quantisers" for name in MODELS if re.search("dynamic|published|qdq$", name)
}
