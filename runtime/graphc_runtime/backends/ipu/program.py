"""A program in a session of PopART, which keeps its variables on the device."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, cast

import numpy as np

from graphc_runtime.backends.ipu.device.attachment import Attachment
from graphc_runtime.backends.ipu.device.model_bytes import engine_folder, model_bytes
from graphc_runtime.backends.ipu.device.process import Died, Refused, Runner
from graphc_runtime.backends.ipu.device.sdk import Sdk, why_unusable
from graphc_runtime.backends.ipu.device.snapshots import History, OnDevice, Snapshot
from graphc_runtime.backends.ipu.device.streams import Streams
from graphc_runtime.backends.ipu.export import write_for_session
from graphc_runtime.backends.ipu.fit import judge
from graphc_runtime.backends.ipu.memory import TILES
from graphc_runtime.transforms.ipu_copies import ipu_of
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.dispatching import (
    ipu_out_of_memory,
    no_ipus,
    no_replicas_on_model,
    no_sdk,
    popart_failed,
    runner_died,
    variables_out_of_reach,
    wrong_chip,
)
from graphc_schema.diagnostics.runs.running import session_closed
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import TensorKind
from graphc_schema.types import Array

_IPU_VERSIONS = {"mk2": "ipu2", "bow": "ipu2", "c600": "ipu21"}


class IpuProgram:
    def __init__(self, ir: Ir, sdk: Sdk, is_hardware: bool) -> None:
        prepared, errors, _ = judge(ir)
        if not prepared:
            raise BackendError(errors)
        if ir.target.replicas > 1 and not is_hardware:
            raise BackendError(no_replicas_on_model(ir.target.replicas).diagnostics)
        self._sdk, self._is_hardware, self._ipus = sdk, is_hardware, _ipus_to_ask_for(ir)
        self._ir, self._prepared, self._streams = ir, prepared, Streams(ir, prepared)
        self._ids = [tensor.id for tensor in (*ir.main.inputs, *ir.variables)]
        self._needs_device = any(tensor.info.size for tensor in prepared.ir.main.results)
        self._attachment, self._owner = Attachment(self._streams), os.getpid()
        self._is_closed = False
        if self._needs_device:
            with raising(BackendError), self._failures_as_faults():
                self._attachment.open(self._start_unless_closed)

    def new_runner(self) -> Runner:
        return Runner(self._sdk.python)

    def _start(self, take: Callable[[Runner], None]) -> None:
        request, model = self._load_request()
        take(runner := self.new_runner())
        runner.ask(request, [memoryview(model)])

    def _start_unless_closed(self, take: Callable[[Runner], None]) -> None:
        def take_or_close(runner: Runner) -> None:
            take(runner)
            if self._is_closed:
                runner.close()
                raise session_closed()

        self._start(take_or_close)

    def _load_request(self) -> tuple[dict[str, Any], bytes]:
        """Made anew for each runner, so that a session does not hold a second copy of its
        constants."""
        ir, _, batches = self._prepared
        exported, names, anchors, is_pipelined = write_for_session(self._prepared)
        graph, folder = exported.model.graph, engine_folder(exported)
        request = {
            "do": "load",
            "device": {
                "is_hardware": self._is_hardware,
                "ipus": self._ipus,
                "tiles": TILES,
                "chip": _IPU_VERSIONS.get(ir.target.chip, ir.target.chip),
            },
            "names": names,
            "anchors": anchors,
            "batches": batches.trips,
            "has_variables": any(tensor.id in names for tensor in ir.variables),
            "remote": [names[id] for id in ir.target.remote if id in names],
            "is_placed": any(a.name == "__ipu_number" for n in graph.node for a in n.attribute),
            "is_pipelined": is_pipelined,
            "replicas": ir.target.replicas,
            "cache": str(folder),
        }
        return request, model_bytes(exported, folder)

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        given = dict(zip(self._ids, arguments, strict=True))
        feeds = self._streams.feeds(given)
        snapshot = self._snapshot_of({id: given[id] for id in self._streams.weights})
        anchors: list[Array] = []
        if self._needs_device:
            with self._failures_as_faults():
                anchors, snapshot = self._attachment.run(self._start_unless_closed, snapshot, feeds)
        updates = [
            OnDevice(tensor.id, given[tensor.id].shape, snapshot, self._read)
            if tensor.info.size
            else np.empty_like(given[tensor.id])
            for tensor in self._ir.main.updates
        ]
        return [*self._streams.outputs(anchors), *cast(list[Array], updates)]

    def _snapshot_of(self, weights: Mapping[str, Any]) -> Snapshot:
        """The one that they stand for, so that nothing is sent that the device has already."""
        on_device = [x for x in weights.values() if isinstance(x, OnDevice)]
        own = [x.snapshot for x in on_device if x.read == self._read]
        known = own[0] if own else self._attachment.latest
        if known and all(self._is_in(known, id, value) for id, value in weights.items()):
            return known
        # The build for other sizes lost its runner, and needs the IPUs to compute them again.
        if any(x.snapshot.history.runs and x.snapshot not in own for x in on_device):
            self._attachment.close()
        arrays = {
            id: np.array(value) if self._is_input(id) else np.asarray(value)
            for id, value in weights.items()
        }
        self._streams.check_range(arrays)
        return Snapshot(History(arrays))

    def _is_input(self, id: str) -> bool:
        """The caller may change its array, while a session never changes a variable's."""
        return self._streams.weights[id].kind is not TensorKind.VARIABLE

    def _is_in(self, snapshot: Snapshot, id: str, value: Any) -> bool:
        weights, runs, *_ = snapshot.history
        if isinstance(value, OnDevice):
            return value.snapshot is snapshot
        if self._is_input(id):
            bits = f"u{value.itemsize}"
            return np.array_equal(value.view(bits), weights[id].view(bits))
        return value is weights[id] and not (runs and id in self._streams.updated)

    def _read(self, snapshot: Snapshot) -> None:
        """Where the session's own runner cannot serve, another computes the values again."""
        attachment = self._attachment
        is_free = os.getpid() == self._owner and not attachment.is_at_work_in_this_thread
        if is_free and not self._is_closed:
            with suppress(Refused, Died, Fault):
                return attachment.read(self._start_unless_closed, snapshot)
        try:
            with (
                closing(Attachment(self._streams)) as spare,
                self._failures_as_faults(ends_on_close=False),
            ):
                spare.read(self._start, snapshot)
        except Fault as fault:
            refusal = variables_out_of_reach(len(snapshot.history.runs), fault.diagnostic)
            raise BackendError(refusal.diagnostics) from None

    def close(self) -> None:
        self._is_closed = True
        self._attachment.close()

    @contextmanager
    def _failures_as_faults(self, ends_on_close: bool = True) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise self._fault_of(refusal) from None
        except Died as death:
            was_closed = ends_on_close and self._is_closed
            fault = session_closed() if was_closed else runner_died(death.how, death.tail)
            raise fault from None

    def _fault_of(self, refusal: Refused) -> Fault:
        answer = refusal.answer
        match answer["error"]:
            case "import":
                return no_sdk([(self._sdk.python, why_unusable(refusal))])
            case "busy":
                return no_ipus(self._ipus, "this machine has too few, or they are in use")
            case "device":
                return no_ipus(self._ipus, answer["reason"])
            case "chip":
                found = [chip for chip, v in _IPU_VERSIONS.items() if v == answer["found"]]
                return wrong_chip(self._ir.target.chip, answer["found"], found)
            case "memory":
                return ipu_out_of_memory(answer["reason"], answer["summary"])
            case stage:
                return popart_failed(stage, answer["reason"])


def _ipus_to_ask_for(ir: Ir) -> int:
    """Devices come in powers of two."""
    needed = max([ir.target.ipus, *(ipu_of(op) + 1 for graph in ir.graphs for op in graph.ops)])
    return 1 << (needed * ir.target.replicas - 1).bit_length()
