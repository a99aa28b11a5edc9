"""Drives PopART for graphc, in a process of its own: `python runner.py CHANNEL LIFELINE`.

The Poplar SDK is tied to Python 3.8 and numpy 1.22, so this file is run by path, imports nothing of
graphc, and must stay valid for those versions. Its arguments are inherited descriptors: a socket
for messages, and a pipe whose other end closes when the parent ends.

A message is the length of a JSON header, that header, and the blocks of bytes whose `sizes` it
lists. The runner speaks first, with its versions, and then answers each request once. An answer
with an `error` is its last. When the parent hangs up, it detaches and ends.
"""

from __future__ import annotations

import importlib
import json
import os
import platform
import signal
import socket
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_HEADER_LENGTH = struct.Struct("<I")
_LONGEST_HEADER = 1 << 26


class Channel:
    """Both sides use this. On a socket with a timeout it wakes that often, and raises `EOFError` if
    the other side `is_gone`."""

    def __init__(self, end: socket.socket, is_gone: Callable[[], bool] = lambda: False) -> None:
        self._end = end
        self._is_gone = is_gone

    def send(self, header: dict[str, Any], blocks: Sequence[memoryview] = ()) -> None:
        text = json.dumps({**header, "sizes": [block.nbytes for block in blocks]}).encode()
        for block in (memoryview(_HEADER_LENGTH.pack(len(text)) + text), *blocks):
            self._move(self._end.send, block)

    def receive(self) -> tuple[dict[str, Any], list[bytearray]]:
        [length] = _HEADER_LENGTH.unpack(self._read(_HEADER_LENGTH.size))
        if length > _LONGEST_HEADER:
            raise ValueError("this is not a message")
        header = json.loads(self._read(length))
        return header, [self._read(size) for size in header.pop("sizes")]

    def _read(self, size: int) -> bytearray:
        block = bytearray(size)
        self._move(self._end.recv_into, memoryview(block))
        return block

    def _move(self, transfer: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest.nbytes:
            # Asked first, so that the last words of a side that has gone are still read.
            was_gone = self._is_gone()
            try:
                count = transfer(rest)
            except TimeoutError:
                if not was_gone:
                    continue
                count = 0
            if not count:
                raise EOFError
            rest = rest[count:]


def packed(arrays: Sequence[Any]) -> tuple[dict[str, Any], list[memoryview]]:
    """Contiguous arrays as a message, without a copy."""
    header = {"types": [(array.dtype.name, array.shape) for array in arrays]}
    return header, [memoryview(array.reshape(-1).view("uint8")) for array in arrays]


def unpacked(numpy: Any, header: dict[str, Any], blocks: Sequence[Any]) -> list[Any]:
    types = enumerate(header["types"])
    return [numpy.frombuffer(blocks[at], dtype).reshape(shape) for at, (dtype, shape) in types]


class Refusal(Exception):
    """A failure that the parent has words of its own for."""

    def __init__(self, kind: str, **facts: object) -> None:
        super().__init__(kind)
        self.header = {"error": kind, **facts}


class Driver:
    """`stage` names the error that any other exception is reported as."""

    def __init__(self, load_module: Callable[[str], Any] = importlib.import_module) -> None:
        self.stage, self._load_module = "import", load_module
        self._device: Any = None

    def answer(
        self, request: dict[str, Any], blocks: list[Any]
    ) -> tuple[dict[str, Any], list[memoryview]]:
        if request["do"] == "load":
            return self.load(request, blocks.pop()), []
        if request["do"] in ("greet", "survey"):
            return self.greet() if request["do"] == "greet" else self.survey(), []
        self.stage = "run"
        names = [self._names[id] for id in request["ids"]]
        if request["do"] == "read":
            return packed(self._read(names))
        arrays = {names[at]: x for at, x in enumerate(unpacked(self._numpy, request, blocks))}
        return packed(self._run(arrays) if request["do"] == "run" else self._write(arrays))

    def greet(self) -> dict[str, Any]:
        self._popart, self._numpy = map(self._load_module, ("popart", "numpy"))
        return {"popart": self._popart.versionString(), "python": platform.python_version()}

    def survey(self) -> dict[str, Any]:
        """The chip of each IPU, free or not. Attaches to none."""
        self.stage = "device"
        devices = self._popart.DeviceManager().enumerateDevices(numIpus=1)
        return {"chips": [device.ipuVersion for device in devices]}

    def load(self, request: dict[str, Any], model: bytearray) -> dict[str, Any]:
        self._attach(**request["device"])
        self._names, self._outputs = request["names"], list(request["anchors"])
        self._compile(bytes(model), request)
        return {}

    def _attach(self, is_hardware: bool, ipus: int, tiles: int, chip: str) -> None:
        self.stage = "device"
        manager = self._popart.DeviceManager()
        if not is_hardware:
            settings = {"numIPUs": ipus, "tilesPerIPU": tiles, "ipuVersion": chip}
            self._device = manager.createIpuModelDevice(settings)
            return
        self._device = manager.tryAcquireAvailableDevice(numIpus=ipus)
        if self._device is None:
            raise Refusal("busy")
        if self._device.ipuVersion != chip:
            raise Refusal("chip", found=self._device.ipuVersion)

    def _options(self, request: dict[str, Any]) -> Any:
        # Phased execution stays off: it expects the phases to take turns on the IPUs, as a spec
        # need not.
        popart = self._popart
        options = popart.SessionOptions()
        options.enableEngineCaching = True
        options.cachePath = request["cache"]
        options.enablePipelining = request["is_pipelined"]
        options.constantWeights = not request["has_variables"]
        # Writes that all wait for the end would keep every remote variable on the chip until then.
        options.delayVarUpdates = False
        options.tensorLocationSettingsOverride = {
            name: popart.TensorLocation(popart.TensorStorage.OffChip) for name in request["remote"]
        }
        if request["is_placed"]:
            options.virtualGraphMode = popart.VirtualGraphMode.Manual
        if request["replicas"] > 1:
            options.enableReplicatedGraphs = True
            options.replicatedGraphCount = request["replicas"]
        return options

    def _compile(self, model: bytes, request: dict[str, Any]) -> None:
        self.stage = "compile"
        popart, batches = self._popart, request["batches"]
        anchors = {
            name: popart.AnchorReturnType("All" if is_streamed or batches == 1 else "Final")
            for name, is_streamed in request["anchors"].items()
        }
        self._session = popart.InferenceSession(
            fnModel=model,
            dataFlow=popart.DataFlow(batches, anchors),
            deviceInfo=self._device,
            userOptions=self._options(request),
        )
        try:
            self._session.prepareDevice()
        except popart.OutOfMemoryException as error:
            raise Refusal("memory", reason=str(error), summary=_summary_of(error)) from None
        self._anchors = self._session.initAnchorArrays()

    def _run(self, feeds: dict[str, Any]) -> list[Any]:
        self._session.run(self._popart.PyStepIO(feeds, self._anchors))
        return [self._anchors[name] for name in self._outputs]

    def _write(self, weights: dict[str, Any]) -> list[Any]:
        self._types = {name: (array.shape, array.dtype) for name, array in weights.items()}
        if weights:
            self._session.writeWeights(self._popart.PyWeightsIO(weights))
        self._session.weightsFromHost()
        return []

    def _read(self, names: list[str]) -> list[Any]:
        weights = {name: self._numpy.empty(*self._types[name]) for name in names}
        self._session.weightsToHost()
        self._session.readWeights(self._popart.PyWeightsIO(weights))
        return list(weights.values())

    def detach(self) -> None:
        if self._device is not None:
            self._device.detach()


def _summary_of(error: Any) -> str:
    """Poplar can give one only where the compile got far enough to leave a profile."""
    try:
        return str(error.getSummaryReport())
    except Exception:
        return ""


def _serve(channel: Channel, driver: Driver) -> None:
    request: dict[str, Any] = {"do": "greet"}
    blocks: list[bytearray] = []
    while True:
        results: list[memoryview] = []
        try:
            answer, results = driver.answer(request, blocks)
        except Refusal as refusal:
            answer = refusal.header
        except Exception as error:
            answer = {"error": driver.stage, "reason": str(error) or type(error).__name__}
        channel.send(answer, results)
        if "error" in answer:
            return
        request, blocks = channel.receive()


def _end_with_parent(lifeline: int) -> None:
    """Has the kernel end this process with a signal when the pipe closes. A thread could not watch
    it, since PopART holds Python's lock throughout a compile."""
    import fcntl

    signal.signal(signal.SIGIO, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    # Python puts a script's folder first on the path, where its files would hide the SDK's.
    if sys.path and Path(sys.path[0]).resolve() == Path(__file__).resolve().parent:
        del sys.path[0]
    end, lifeline = map(int, sys.argv[1:])
    for descriptor in (end, lifeline):
        os.set_inheritable(descriptor, False)
    _end_with_parent(lifeline)
    connection, driver = socket.socket(fileno=end), Driver()
    connection.settimeout(None)
    try:
        _serve(Channel(connection), driver)
    except (EOFError, ConnectionError):
        pass
    finally:
        driver.detach()


if __name__ == "__main__":
    main()
