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


def bytes_of(array: Any) -> memoryview:
    """Of a contiguous array, without a copy."""
    return memoryview(array.reshape(-1).view("uint8"))


class Refusal(Exception):
    """A failure that the parent has words of its own for."""

    def __init__(self, kind: str, **facts: object) -> None:
        super().__init__(kind)
        self.header = {"error": kind, **facts}


class Driver:
    """`stage` names the error that any other exception is reported as."""

    def __init__(self) -> None:
        self.stage = "import"
        self._device: Any = None

    def greet(self) -> dict[str, Any]:
        self._popart = importlib.import_module("popart")
        self._numpy = importlib.import_module("numpy")
        return {"popart": self._popart.versionString(), "python": platform.python_version()}

    def survey(self) -> dict[str, Any]:
        """The chip of each IPU, free or not. Attaches to none."""
        self.stage = "device"
        devices = self._popart.DeviceManager().enumerateDevices(numIpus=1)
        return {"chips": [device.ipuVersion for device in devices]}

    def load(self, request: dict[str, Any], model: bytearray) -> dict[str, Any]:
        self._attach(**request["device"])
        self._inputs, self._outputs = request["inputs"], request["outputs"]
        self._compile(bytes(model), request["is_placed"], request["replicas"], request["cache"])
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

    def _compile(self, model: bytes, is_placed: bool, replicas: int, cache: str) -> None:
        self.stage = "compile"
        popart = self._popart
        # Pipelining stays off: it needs as many batches in a step as there are stages, and a step
        # is one run. So does phased execution, which expects the phases to take turns on the IPUs,
        # as a spec need not. PopART then drops the ops' stages and phases, and keeps their IPUs.
        options = popart.SessionOptions()
        options.enableEngineCaching = True
        options.cachePath = cache
        if is_placed:
            options.virtualGraphMode = popart.VirtualGraphMode.Manual
        if replicas > 1:
            options.enableReplicatedGraphs = True
            options.replicatedGraphCount = replicas
        flow = popart.DataFlow(1, {name: popart.AnchorReturnType("All") for name in self._outputs})
        self._session = popart.InferenceSession(
            fnModel=model, dataFlow=flow, deviceInfo=self._device, userOptions=options
        )
        try:
            self._session.prepareDevice()
        except popart.OutOfMemoryException as error:
            raise Refusal("memory", reason=str(error), summary=_summary_of(error)) from None
        self._session.weightsFromHost()
        self._anchors = self._session.initAnchorArrays()

    def run(self, blocks: list[bytearray]) -> tuple[dict[str, Any], list[memoryview]]:
        self.stage = "run"
        feeds = {
            name: self._numpy.frombuffer(blocks[index], dtype).reshape(shape)
            for index, (name, dtype, shape) in enumerate(self._inputs)
        }
        self._session.run(self._popart.PyStepIO(feeds, self._anchors))
        results = [self._anchors[name] for name in self._outputs]
        return {"dtypes": [array.dtype.name for array in results]}, list(map(bytes_of, results))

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
            if request["do"] == "run":
                answer, results = driver.run(blocks)
            elif request["do"] == "load":
                answer = driver.load(request, blocks.pop())
            else:
                answer = driver.survey() if request["do"] == "survey" else driver.greet()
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
