"""Small ONNX models for tests, and their comparison with an independent implementation."""

from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

import graphc


def parsed(text, opset=21):
    """A model from the graph and functions in ONNX's text form. `local` is the functions'
    domain."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header}\n{text}")


def node_model(op, inputs, *, constants=None, outputs=1, opset=21, **attributes):
    """A model of one node. `inputs` maps each of its inputs, in order, to `(dtype, dims)`, where a
    dimension may be a name; or to None, for one of the `constants` or for one that is omitted."""
    constants = constants or {}
    names = [name if declared or name in constants else "" for name, declared in inputs.items()]
    results = [f"y{number}" for number in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, results, **attributes)],
        "model",
        [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(declared[0])), declared[1]
            )
            for name, declared in inputs.items()
            if declared
        ],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    return onnx.helper.make_model(
        graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)]
    )


def random_feeds(model, **sizes):
    """Floats are standard normal, and integers from 0 to 3."""
    random, feeds = np.random.default_rng(0), {}
    for value in model.graph.input:
        declared = value.type.tensor_type
        shape = [
            sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in declared.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        values = (
            random.integers(4, size=shape) if dtype.kind in "biu" else random.normal(size=shape)
        )
        feeds[value.name] = np.asarray(values).astype(dtype)
    return feeds


def run_on_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_on_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def assert_matches_runtime(model, *feeds, reference=run_on_onnxruntime, rtol=1e-4, atol=1e-5):
    """Imports the model once, and runs it on each of the feeds, whose sizes may differ."""
    program = graphc.compile(graphc.from_onnx(model))
    for feed in feeds or [random_feeds(model)]:
        assert_same(model, program.run(feed), reference(model, feed), rtol, atol)


def assert_same(model, results, wanted, rtol=1e-4, atol=1e-5):
    for value, expected in zip(model.graph.output, wanted, strict=True):
        found = results[value.name]
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), value.name
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(found, expected, value.name)
        else:
            wide = found.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol, atol, err_msg=value.name)


def sizes_taken(model, run, choices):
    """Those of the choices of sizes that `run` does not refuse. At each it must be right."""
    taken = []
    for sizes in choices:
        feeds = random_feeds(model, **sizes)
        with suppress(graphc.InputError, graphc.RunError, graphc.SpecError):
            assert_same(model, run(feeds), run_on_onnxruntime(model, feeds))
            taken.append(sizes)
    return taken
