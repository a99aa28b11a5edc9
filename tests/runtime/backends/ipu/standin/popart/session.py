"""InferenceSession: load, prepare, run, in that order."""

import copy
import hashlib
from pathlib import Path

import numpy as np

from . import checks, device_run, faults, rewrites
from .collectives import on_each_replica
from .devices import DeviceInfo, DeviceType
from .errors import OutOfMemoryException, popart_exception, popart_runtime_error
from .graph import garbage
from .loader import Loader, parse
from .options import SessionOptions, TensorStorage, replicas
from .streams import AnchorReturnTypeId, DataFlow, buffer


class _TensorInfo:
    def __init__(self, tensor):
        self._tensor = tensor

    def shape(self):
        return list(self._tensor.shape)

    def data_type_lcase(self):
        return self._tensor.dtype.name


def _record_transfer(way, name, array, times=1):
    faults.note("transfer", way=way, name=name, nbytes=array.nbytes, times=times)


class InferenceSession:
    def __init__(
        self,
        fnModel,
        dataFlow,
        deviceInfo,
        inputShapeInfo=None,
        patterns=None,
        userOptions=None,
        name="inference",
    ):
        if not isinstance(fnModel, (bytes, str)) or not isinstance(dataFlow, DataFlow):
            raise TypeError("InferenceSession takes bytes or a path as str, then a DataFlow")
        if not isinstance(deviceInfo, DeviceInfo):
            raise popart_exception("Must pass a valid deviceInfo to InferenceSession")
        self._options = options = copy.deepcopy(userOptions or SessionOptions())
        self._device = deviceInfo
        self.dataFlow = dataFlow
        self.replicationFactor = replicas(options)
        self.accumulationFactor = 1

        model = parse(fnModel)
        loader = Loader(model, dataFlow.anchors(), options)
        self._graph, self._metadata = loader.main, loader.metadata
        checks.check_replicas(options, deviceInfo)
        checks.check_placement(self._graph, options)
        if options.enablePipelining:
            checks.check_pipeline(self._graph)
        # The patterns come first, so they also meet what is pruned.
        rewrites.apply_patterns(self._graph)
        checks.prune(self._graph)
        rewrites.merge(self._graph, options.enableOutlining)
        self._stages = checks.stages(self._graph, options, dataFlow.batchesPerStep())
        checks.check_updates(self._graph, self._stages)

        setting = (options, deviceInfo.numIpus, dataFlow.batchesPerStep(), dataFlow.anchors())
        # The IPU Model and the CPU device have no engine to keep.
        on_hardware = deviceInfo.type in (DeviceType.Ipu, DeviceType.OfflineIpu)
        caching = options.enableEngineCaching and options.cachePath and on_hardware
        self._engine = None
        if caching:
            digest = hashlib.sha256(model.SerializeToString() + repr(setting).encode()).hexdigest()
            self._engine = Path(options.cachePath, f"{digest}.popef")
        self._cached = caching and self._engine.exists()
        self._host_weights = checks.variables(self._graph)
        self._read_back = {
            name: garbage(x.shape, x.dtype) for name, x in self._host_weights.items()
        }
        self._put_on_device(self._read_back)
        self._prepared = False

    def _remote(self):
        """An override for a constant, or for no tensor, is passed over in silence."""
        places = self._options.tensorLocationSettingsOverride.items()
        off_chip = {name for name, place in places if place.storage is TensorStorage.OffChip}
        return sorted(off_chip.intersection(self._host_weights))

    def _has_rows(self, name):
        return self._host_weights[name].shape != self._graph.get(name).shape

    def _put_on_device(self, weights):
        self._device_weights = [
            {name: x[replica, ...] if self._has_rows(name) else x for name, x in weights.items()}
            for replica in range(self.replicationFactor)
        ]

    def prepareDevice(self, loadEngine=True):
        faults.enter("prepareDevice")
        if self._cached:
            faults.record("cache_hit")
        else:
            checks.check_lowering(self._graph, self._options, self._device)
            if faults.out_of_memory():
                raise OutOfMemoryException("Out of memory on tile 0")
            faults.record(
                "compile",
                ipus=self._device.numIpus,
                stages=len(self._stages),
                remote=self._remote(),
            )
            if self._engine:
                self._engine.parent.mkdir(parents=True, exist_ok=True)
                self._engine.touch()
        self._prepared = True
        if loadEngine and self._device.type is not DeviceType.OfflineIpu:
            self.loadEngineAndConnectStreams()

    def loadEngineAndConnectStreams(self):
        if not self._device.attach():
            raise popart_runtime_error("Failed to attach to device")

    def getInfo(self, name):
        if self._cached and not self._prepared:
            raise popart_runtime_error("There is no executable. Call prepareDevice first.")
        return _TensorInfo(self._graph.get(name))

    def setRandomSeed(self, seedValue):
        """Does nothing, as for any model without a random op."""

    def _leading(self, anchor):
        kind = self.dataFlow.art(anchor)
        once = kind.id() in (AnchorReturnTypeId.Final, AnchorReturnTypeId.Sum)
        returns = 1 if once else self.dataFlow.batchesPerStep() // (kind.rp() or 1)
        return returns, self.replicationFactor

    def initAnchorArrays(self):
        arrays = {}
        for name in self.dataFlow.anchors():
            info = self.getInfo(name)
            leading = [size for size in self._leading(name) if size != 1]
            arrays[name] = garbage((*leading, *info.shape()), info.data_type_lcase())
        return arrays

    def _require_device(self, call):
        if self._device.type is DeviceType.OfflineIpu:
            raise popart_runtime_error("Offline IPU device is not configured for execution")
        if not self._prepared:
            raise popart_runtime_error(f"prepareDevice must be called before {call}")
        if not self._device.isAttached:
            raise popart_runtime_error(f"The device must be attached before {call}")

    def run(self, stepio, debugName=""):
        self._require_device("run")
        faults.enter("run")
        graph, batches = self._graph, self.dataFlow.batchesPerStep()
        inputs = {name: self._input(stepio, name) for name in graph.inputs}
        outputs = {
            name: buffer(stepio, "outputs", name, graph.get(name), self._leading(name))
            for name in graph.outputs
        }

        def run_replica(replica):
            """In each cycle, a stage has the batch that the one before had in the last."""
            under_way, last = {}, len(self._stages) - 1
            for cycle in range(batches + last):
                if cycle < batches:
                    given = {name: x[cycle, replica, ...].copy() for name, x in inputs.items()}
                    under_way[cycle] = device_run.begin(graph, given)
                for batch, values in reversed(under_way.items()):
                    steps = self._stages[cycle - batch]
                    device_run.advance(steps, values, self._device_weights[replica])
                if cycle >= last:
                    send(cycle - last, replica, under_way.pop(cycle - last))

        def send(batch, replica, values):
            for name, array in outputs.items():
                result = self._device_weights[replica].get(name, values.get(name))
                if batch and self.dataFlow.art(name).id() is AnchorReturnTypeId.Sum:
                    array[0, replica] += result
                else:
                    array[batch * len(array) // batches, replica] = result

        on_each_replica(self.replicationFactor, run_replica)
        for way, arrays in ("to_device", inputs), ("to_host", outputs):
            for name, array in arrays.items():
                _record_transfer(way, name, array[0], times=len(array))
        faults.record("run")

    def _input(self, stepio, name):
        tensor, batches = self._graph.get(name), self.dataFlow.batchesPerStep()
        broadcast = self._metadata.get(f"__replicated_stream_mode/{name}") == "0"
        copies = 1 if broadcast else self.replicationFactor
        array = buffer(stepio, "inputs", name, tensor, (batches, copies))
        return np.broadcast_to(array, (batches, self.replicationFactor, *tensor.shape))

    def weightsFromHost(self):
        self._require_device("weightsFromHost")
        self._put_on_device(self._host_weights)
        for name, array in self._host_weights.items():
            _record_transfer("to_device", name, array)

    def weightsToHost(self):
        """Of a weight that the replicas share, only the first one's comes back."""
        self._require_device("weightsToHost")
        faults.enter("weightsToHost")
        for name in self._host_weights:
            rows = [weights[name] for weights in self._device_weights]
            self._read_back[name] = np.stack(rows) if self._has_rows(name) else rows[0]
            _record_transfer("to_host", name, self._read_back[name])

    def readWeights(self, weightsIo, /):
        for name, array in self._known(weightsIo):
            array[...] = self._read_back[name].reshape(array.shape)

    def writeWeights(self, weightsIo, /):
        if self._options.constantWeights:
            raise popart_runtime_error("Cannot call writeWeights when constantWeights is set")
        for name, array in self._known(weightsIo):
            if array.shape != self._host_weights[name].shape:
                raise popart_runtime_error(f"The shape of {name} is not that of its write region")
            self._host_weights[name] = array.copy()

    def _known(self, weights):
        """A name that is no variable is passed over in silence."""
        for name, array in weights._arrays.items():
            held = self._host_weights.get(name)
            if held is None:
                continue
            if (array.dtype, array.size) != (held.dtype, held.size):
                raise popart_runtime_error(f"The array for {name} has another type or size")
            yield name, array
