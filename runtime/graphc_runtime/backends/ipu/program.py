"""A program in a session of PopART. The variables stay with our session and are fed to each run, so
the runner holds nothing that a new one could not be given."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphc_runtime.backends.ipu.device.model_bytes import engine_folder, model_bytes
from graphc_runtime.backends.ipu.device.process import Died, Refused, Runner
from graphc_runtime.backends.ipu.device.sdk import Sdk, why_unusable
from graphc_runtime.backends.ipu.device.streams import (
    from_device,
    streamed,
    streamed_dtype,
    to_device,
)
from graphc_runtime.backends.ipu.export import write_model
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
    wrong_chip,
)
from graphc_schema.diagnostics.runs.running import session_closed
from graphc_schema.ir.module import Ir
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
        self._ir, self._checks = prepared
        self._fed = [*ir.main.inputs, *ir.variables]
        self._results = self._ir.main.results
        self._has_status = len(self._results) > len(ir.main.results)
        self._infos = [ir.replicated(tensor.info) for tensor in self._results]
        self._runner: Runner | None = None
        self._is_closed = self._is_ready = False
        self._lock = threading.Lock()
        if streamed(self._results):
            with raising(BackendError), self._failures_as_faults():
                self._start()
            self._is_ready = True

    def _start(self) -> Runner:
        self._stop()
        request, model = self._load_request()
        runner = self._runner = Runner(self._sdk.python)
        if self._is_closed:
            runner.close()
            raise session_closed()
        runner.ask(request, [memoryview(model)])
        return runner

    def _load_request(self) -> tuple[dict[str, Any], bytes]:
        """Made anew for each runner, so that a session does not hold a second copy of its
        weights."""
        ir, exported = self._ir, write_model(self._ir)
        graph, folder = exported.model.graph, engine_folder(exported)
        inputs = zip(graph.input, streamed(self._fed), strict=True)
        request = {
            "do": "load",
            "device": {
                "is_hardware": self._is_hardware,
                "ipus": self._ipus,
                "tiles": TILES,
                "chip": _IPU_VERSIONS.get(ir.target.chip, ir.target.chip),
            },
            "inputs": [
                (i.name, streamed_dtype(t).numpy_name, ir.fed_info(t).shape) for i, t in inputs
            ],
            "outputs": [output.name for output in graph.output],
            "is_placed": any(a.name == "__ipu_number" for n in graph.node for a in n.attribute),
            "replicas": ir.target.replicas,
            "cache": str(folder),
        }
        return request, model_bytes(exported, folder)

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        blocks = to_device(self._fed, arguments)
        if not streamed(self._results):
            return from_device(self._infos, [], [])
        with self._lock, self._failures_as_faults():
            # Whatever interrupts a run, and wherever, the next one starts afresh.
            was_ready, self._is_ready = self._is_ready, False
            runner = self._runner if self._runner and was_ready else self._start()
            answer, results = runner.ask({"do": "run"}, blocks)
            self._is_ready = True
        arrays = from_device(self._infos, answer["dtypes"], results)
        return self._checked_results(arrays)

    def _checked_results(self, arrays: Sequence[Array]) -> Sequence[Array]:
        replicas = self._ir.target.replicas
        if replicas == 1:
            return self._checks.results_of(arrays, bits=32)
        # One failure may cause another, through a collective. The checks are numbered in the order
        # of the program, so the cause has the least number.
        order = np.argsort(arrays[1], kind="stable") if self._has_status else range(replicas)
        for replica in order:
            try:
                rows = self._checks.results_of([x[replica, ...] for x in arrays], bits=32)
            except Fault as fault:
                raise fault.noting(f"in replica {replica}") from None
        return arrays[len(arrays) - len(rows) :]

    def close(self) -> None:
        self._is_closed = True
        if (runner := self._runner) and not self._is_ready:
            # Another thread may be waiting for it, as in the command line after Ctrl-C.
            runner.kill()
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    @contextmanager
    def _failures_as_faults(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise self._fault_of(refusal) from None
        except Died as death:
            fault = session_closed() if self._is_closed else runner_died(death.how, death.tail)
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
