"""Runs what the exporter writes for PopART on the stand-in, in this process."""

import numpy as np
import onnx

from graphc_runtime.ipu.export import export_for_popart
from graphc_runtime.ipu.support import diagnose
from graphc_runtime.lowering.checks import Checked
from graphc_schema.diagnostics.errors import SpecError
from tests.ipu.standin import popart
from tests.ipu.standin_models import prepare, step

NARROW = {np.dtype(np.int64): np.dtype(np.int32), np.dtype(np.uint64): np.dtype(np.uint32)}


def narrowed(array):
    return array.astype(NARROW.get(array.dtype, array.dtype), order="C")


def errors_of(ir):
    return [found for found in diagnose(ir) if found.severity == "error"]


def model_or_none(ir):
    """Holds the export to the check: it is refused exactly when that has errors, and with those."""
    errors = errors_of(ir)
    try:
        model = export_for_popart(ir, initial_values=False).with_weights_inside()
    except SpecError as refusal:
        assert errors
        assert [found for found in refusal.diagnostics if found.severity == "error"] == errors
        return None
    assert not errors
    return model


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def nodes_in(model):
    return [node for graph in graphs_in(model.graph) for node in graph.node]


def setting(node, name):
    return next((attribute.i for attribute in node.attribute if attribute.name == name), None)


def loaded(model, **settings):
    onnx.checker.check_model(model)
    if setting(model.graph.node[0], "__ipu_number") is not None:
        settings["virtualGraphMode"] = popart.VirtualGraphMode.Manual
    device = popart.DeviceManager().createIpuModelDevice({"numIPUs": 4})
    return prepare(model, [output.name for output in model.graph.output], device=device, **settings)


def runner(ir, model):
    """A function from the inputs and variables, in order, to the results in their own dtypes."""
    session = loaded(model) if model.graph.output else None

    def run(arguments):
        streams = zip(model.graph.input, (x for x in arguments if x.size), strict=True)
        anchors = step(session, **{i.name: narrowed(x) for i, x in streams}) if session else {}
        found = (anchors[output.name] for output in model.graph.output)
        results = []
        for info in (tensor.info for tensor in ir.main.results):
            array = next(found) if info.size else narrowed(np.empty(info.shape, info.dtype.numpy))
            assert array.dtype == NARROW.get(info.dtype.numpy, info.dtype.numpy)
            assert array.shape == info.shape
            results.append(array.astype(info.dtype.numpy))
        return results

    return run


def run_exported(program, inputs, checked=False):
    """The outputs by their labels. With `checked`, of the model that the back end would run."""
    ir = program.ir
    arguments = [np.asarray(inputs[t.id], t.info.dtype.numpy) for t in ir.main.inputs]
    arguments += [variable.data for variable in ir.variables]
    checks = Checked(ir)
    exported = checks.ir if checked else ir
    model = model_or_none(exported)
    assert model, errors_of(exported)
    results = runner(exported, model)(arguments)
    results = checks.results_of(results) if checked else results
    return dict(zip(ir.output_labels, results, strict=False))
