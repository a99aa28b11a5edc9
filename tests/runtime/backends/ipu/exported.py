"""Runs what the exporter writes for PopART on the stand-in, in this process."""

import numpy as np
import onnx

from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.ipu.device.process import Runner
from graphc_runtime.backends.ipu.device.runner import Driver
from graphc_runtime.backends.ipu.export import export_for_popart
from graphc_runtime.backends.ipu.program import IpuProgram
from graphc_runtime.backends.ipu.support import prepare_for_ipu
from graphc_schema.diagnostics.errors import SpecError
from tests.runtime.backends.ipu.standin import popart
from tests.runtime.backends.ipu.standin_models import prepare, step

NARROW = {np.dtype(np.int64): np.dtype(np.int32), np.dtype(np.uint64): np.dtype(np.uint32)}


def narrowed(array):
    return array.astype(NARROW.get(array.dtype, array.dtype), order="C")


def errors_of(ir):
    try:
        prepare_for_ipu(ir)
    except SpecError as refusal:
        return list(refusal.diagnostics)
    return []


def model_or_none(ir):
    """Holds the export to the check: it is refused exactly when that has errors, and with those."""
    errors = errors_of(ir)
    try:
        model = export_for_popart(ir, initial_values=False).with_weights_inside()
    except SpecError as refusal:
        assert list(refusal.diagnostics) == errors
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


class _RunnerInProcess(Runner):
    def __init__(self):
        self._driver = Driver({"popart": popart, "numpy": np}.get)
        self._driver.greet()

    def ask(self, request, blocks=()):
        answer, results = self._driver.answer(request, list(map(bytearray, blocks)))
        return answer, list(map(bytearray, results))

    def close(self):
        self._driver.detach()

    kill = close


class WithoutRunner(IpuProgram):
    """The back end with the runner's work in this process, since a runner takes far longer to start
    than a small program to run."""

    def __init__(self, ir):
        super().__init__(ir, sdk=None, is_hardware=ir.target.replicas > 1)

    def new_runner(self):
        return _RunnerInProcess()


IN_PROCESS = Backend(lambda: WithoutRunner, replicates=True)


def run_exported(program, inputs, checked=False):
    """The outputs by their labels. With `checked`, of the model that the back end would run."""
    ir = program.ir
    arguments = [np.asarray(inputs[t.id], t.info.dtype.numpy) for t in ir.main.inputs]
    arguments += [variable.data for variable in ir.variables]
    if checked:
        results = WithoutRunner(ir).run(arguments)
    else:
        model = model_or_none(ir)
        assert model, errors_of(ir)
        results = runner(ir, model)(arguments)
    return dict(zip(ir.output_labels, results, strict=False))
