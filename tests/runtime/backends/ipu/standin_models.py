"""Builds small models from ONNX text and runs them on the stand-in, in this process."""

import numpy as np
from onnx import parser

from tests.runtime.backends.ipu.standin import popart


def model(inputs, nodes, weights="", opset=11):
    header = f'<ir_version: 6, opset_import: ["" : {opset}, "ai.graphcore" : 1]>'
    weights = f"<{weights}>" if weights else ""
    return parser.parse_model(f"{header} main ({inputs}) => () {weights} {{ {nodes} }}")


def load(proto, anchors=("y",), batches=1, device=None, **settings):
    options = popart.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    return popart.InferenceSession(
        fnModel=proto.SerializeToString(),
        dataFlow=popart.DataFlow(batches, anchors),
        deviceInfo=device or popart.DeviceManager().createIpuModelDevice({"numIPUs": 2}),
        userOptions=options,
    )


def prepare(proto, anchors=("y",), **settings):
    session = load(proto, anchors, **settings)
    session.prepareDevice()
    session.weightsFromHost()
    return session


def step(session, **inputs):
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({name: np.asarray(x) for name, x in inputs.items()}, anchors))
    return anchors
