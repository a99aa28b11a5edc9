"""The operators that PopART has, and what it asks of their operands while loading."""

import numpy as np

from .errors import popart_exception

GRAPHCORE = "ai.graphcore"

# The first opset in which PopART has each operator.
_SINCE = {
    1: """And ArgMax ArgMin AveragePool Ceil Concat Conv ConvTranspose DepthToSpace Elu Equal
        Flatten Floor Gather Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity If
        LRN LSTM LeakyRelu LogSoftmax Loop MatMul MaxPool Not Or Pow RandomNormal RandomNormalLike
        RandomUniform RandomUniformLike ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
        ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Selu Slice Softmax Softplus
        Softsign SpaceToDepth Squeeze Tile TopK Transpose Unsqueeze
        Acos Acosh Asinh Atanh Mod Tan""",
    6: """Abs Add BatchNormalization Cast Clip Div Dropout Exp GRU InstanceNormalization Log Max
        Mean Min Mul Neg Pad Reciprocal Relu Reshape Sigmoid Split Sqrt Sub Sum Tanh""",
    7: "Asin Atan Cos Less RNN Sin",
    8: "Expand",
    9: "Cosh Erf IsNaN OneHot PRelu Scan Scatter Shrink Sign Sinh Upsample Where",
    10: "IsInf Resize RoiAlign ThresholdedRelu",
    11: "CumSum Round ScatterElements",
}
_STANDARD = {op: since for since, ops in _SINCE.items() for op in ops.split()}
_EXTENSIONS = """
    Abort AllReduce Atan2 BatchNormalization BitwiseAnd BitwiseNot BitwiseOr BitwiseXnor BitwiseXor
    Bucketize Call CastThenPow2Scale CopyVarUpdate Ctc CtcBeamSearchDecoder Detach DynamicAdd
    DynamicSlice DynamicUpdate DynamicZero Expm1 Fmod Gelu GeluErf GroupNormalization GroupedGather
    Histogram HostLoad HostStore IdentityLoss IncrementMod Init L1 LSTM Log1p MultiConv NearbyInt
    Nll Nop NormalizeImage PackedDataBlock Pow2ScaleThenCast PrintTensor ReduceMedian RemoteCodeLoad
    RemoteLoad RemoteStore ReplicatedAllGather ReplicatedAllReduce ReplicatedReduceScatter Reshape
    Reverse Round Scale ScaledAdd ScatterReduce SequenceSlice ShapedDropout Slice Sort SplineBasis
    SplineWeighting Square Subsample Swish TensorRemap""".split()

# By type alone, whatever the domain.
FOLDED = """Add Cast Concat Detach Div Flatten Floor Fmod Gather Identity Mul ReduceProd Reshape
    Scale Slice Squeeze Sub Transpose Unsqueeze""".split()


def resolve(node, opsets):
    """The operator's name, with the domain in front if it is one of Graphcore's."""
    domain = node.domain or "ai.onnx"
    if domain == GRAPHCORE and node.op_type in _EXTENSIONS:
        return f"{GRAPHCORE}.{node.op_type}"
    opset = opsets.get("ai.onnx", 10)
    if domain != "ai.onnx" or _STANDARD.get(node.op_type, opset + 1) > opset:
        raise popart_exception(f"No class for {domain}.{node.op_type}:0")
    if opset != 11:
        raise NotImplementedError("the stand-in computes in opset 11 only")
    return node.op_type


_INDEX = (np.int32, np.int64)
# Operator -> position -> (the field of Tensor that must hold the value, the dtypes accepted).
_READ_AT_LOAD = {
    "Clip": {1: ("data", (np.float32,)), 2: ("data", (np.float32,))},
    "CumSum": {1: ("data", _INDEX)},
    "Expand": {1: ("traced", _INDEX)},
    "Loop": {0: ("traced", (*_INDEX, np.uint32, np.uint64))},
    "OneHot": {1: ("data", (*_INDEX, np.uint32, np.float32))},
    "Pad": {1: ("data", (np.int64,)), 2: ("data", (np.float32,))},
    "Reshape": {1: ("traced", (np.int64,))},
    "Resize": {1: ("data", (np.float32,)), 2: ("data", (np.float32,)), 3: ("data", (np.int64,))},
    "Slice": dict.fromkeys((1, 2, 3, 4), ("traced", _INDEX)),
    "Tile": {1: ("data", (np.int64,))},
    "TopK": {1: ("data", (np.int64,))},
}


def read_at_load(op, names, graph):
    fixed = {}
    for position, (source, dtypes) in _READ_AT_LOAD.get(op, {}).items():
        if position >= len(names) or not names[position]:
            continue
        name = names[position]
        tensor = graph.get(name)
        value = getattr(tensor, source)
        if value is None and source == "traced":
            raise popart_exception(f"{op}: Could not work out tensor data for {name}.")
        if value is None or (op == "Tile" and not tensor.constant):
            raise popart_exception(f"{op}: The tensor `{name}` does not have data")
        if value.dtype not in dtypes or value.ndim > 1:
            raise popart_exception(f"{op}: `{name}` is not the correct type, it is {tensor.info}")
        if op == "Tile" and (value < 1).any():
            raise popart_exception(f"'Repeats' tensor `{name}` has an invalid value")
        fixed[position] = value
    return fixed


def check_attributes(op, attributes, tensors):
    if op == "AveragePool" and attributes.get("count_include_pad"):
        raise popart_exception("`count_include_pad` is not supported")
    if op == "MaxPool" and set(attributes.get("dilations", ())) - {1}:
        raise popart_exception("MaxPool: dilations other than 1 are not supported")
    if op == "BatchNormalization" and len(tensors[0].shape) < 3:
        raise popart_exception("batch norm requires X to have a rank >= 3")
    if op == "Expand" and len(tensors[0].shape) > len(tensors[1].traced):
        raise popart_exception("Expand would write before the start of a shape that is too short")


_SAME_DTYPE = """Add And Atan2 BitwiseAnd BitwiseOr BitwiseXnor BitwiseXor Concat Div Equal Fmod
    Greater Less MatMul Max Mean Min Mod Mul Or Pow Sub Sum""".split()


def check_dtypes_agree(op, tensors):
    kind = op.rpartition(".")[2]
    if kind == "Where":
        tensors = tensors[1:]
    elif kind in ("DynamicUpdate", "DynamicAdd", "ScatterElements", "ScatterReduce"):
        tensors = tensors[::2]
    elif kind not in _SAME_DTYPE:
        return
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise popart_exception(f"{op}: incompatible types {[each.info for each in tensors]}")
