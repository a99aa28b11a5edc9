"""A program in a session of ONNX Runtime."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import onnxruntime  # type: ignore[import-untyped]

from graphc_runtime.backends.onnx.files import refer_to_file
from graphc_runtime.backends.onnx.limits import check_size
from graphc_runtime.backends.onnx.model import Exported, export_with_status
from graphc_runtime.backends.onnx.profile import Calls
from graphc_runtime.backends.onnx.standard import STANDARD
from graphc_runtime.backends.onnxruntime.providers import CPU, options_of, short_name
from graphc_runtime.backends.onnxruntime.values import from_ort, to_ort
from graphc_runtime.backends.waiting import run_stoppably
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.transforms.checks import Checked
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.fallbacks import with_fallbacks
from graphc_schema.diagnostics.errors import BackendError, SpecError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.running import out_of_memory, provider_unavailable
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.types import Array, Dim
from graphc_schema.types.sizes import found_in, pinned

# ONNX Runtime inlines functions anyway.
_PROFILE = replace(STANDARD, calls=Calls.INLINED)
_MOST_WORK_WITHOUT_A_THREAD = 1 << 22
_FATAL_MESSAGES_ONLY = 4
_NO_MEMORY = re.compile("Failed to allocate|bad_alloc|out of memory")


def _length_test(ops: Sequence[Op]) -> Callable[..., bool]:
    """Tells from the names and values of a run's sizes whether it may take long."""
    if any(isinstance(op.site, LoopSite) for op in ops):
        return lambda *sizes: True
    terms: Counter[Dim] = Counter(term for op in ops for term in op.work_terms)

    @lru_cache
    def test(*sizes: tuple[str, int]) -> bool:
        if found_in(list(terms)):
            return True
        work = sum(count * abs(pinned(term, dict(sizes))) for term, count in terms.items())
        return work > _MOST_WORK_WITHOUT_A_THREAD

    return test


class OrtProgram:
    def __init__(self, ir: Ir, providers: Sequence[str]) -> None:
        self._providers, self._source = providers, ir
        self._session: onnxruntime.InferenceSession | None = None
        try:
            check_size(remove_dead_code(ir), _PROFILE)
            self._checked = Checked(with_fallbacks(ir, _PROFILE.emitters))
            if not self._checked.ir.main.results:
                return
            exported = export_with_status(self._checked, _PROFILE)
        except SpecError as error:
            raise BackendError(error.diagnostics) from None
        main, graphs = self._checked.ir.main, self._checked.ir.graphs
        self._inputs = [(tensor.id, tensor.info.dtype) for tensor in (*main.inputs, *ir.variables)]
        self._output_names = [output.name for output in exported.model.graph.output]
        self._output_dtypes = [tensor.info.dtype for tensor in main.results]
        self._may_take_long = _length_test([op for graph in graphs for op in graph.ops])
        self._weights = {
            t.name: to_ort(data.array, data.info.dtype) for t, data in exported.weights
        }
        self._session = self._start(exported)

    def _start(self, exported: Exported) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_MESSAGES_ONLY
        if CPU not in self._providers:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # The weights are handed over as arrays, so the limit on protobuf's size does not apply.
        for tensor, data in exported.weights:
            refer_to_file(tensor, "memory", 0, data.info.fixed_nbytes)
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        with raising(BackendError):
            try:
                session = onnxruntime.InferenceSession(
                    exported.model.SerializeToString(),
                    options,
                    self._providers,
                    options_of(self._providers),
                    enable_fallback=False,
                )
            except Exception as error:
                raise self._failure(error) from None
            session.disable_fallback()
            for provider in self._providers:
                if provider not in session.get_providers():
                    fix = "check its drivers and libraries; ONNX Runtime may have said more above"
                    raise provider_unavailable(short_name(provider), "it failed to start", fix)
        return session

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        if self._session is None:
            return []
        pairs = zip(self._inputs, arguments, strict=True)
        feeds = {name: to_ort(array, dtype) for (name, dtype), array in pairs}
        options = onnxruntime.RunOptions()
        work = partial(self._session.run_with_ort_values, self._output_names, feeds, options)
        stop = partial(setattr, options, "terminate", True)
        options.log_severity_level = _FATAL_MESSAGES_ONLY
        ir = self._checked.ir
        sizes = ir.sizes_in([array.shape for array in arguments]) if ir.sizes else {}
        may_take_long = self._may_take_long(*sizes.items())
        try:
            values = run_stoppably(work, stop) if may_take_long else work()
        except Exception as error:
            if ir.sizes.found and not _NO_MEMORY.search(str(error)):
                # A model goes on past a failed check of such a size. The interpreter names it.
                Interpreter(sizes).run_main(self._source, arguments)
            raise self._failure(error) from None
        return self._checked.results_of(
            list(map(from_ort, values, self._output_dtypes)), sizes=sizes
        )

    def _failure(self, error: Exception) -> Fault:
        """ONNX Runtime's exceptions have no base of their own."""
        reason = " ".join(str(error).split())
        if isinstance(error, MemoryError) or _NO_MEMORY.search(reason):
            return out_of_memory()
        names, fix = ", ".join(map(short_name, self._providers)), None
        if "fallback to CPU" in reason:
            reason = "it did not start, or it lacks some of the program's operators"
            fix = "to let the CPU run what it lacks, give `cpu` as the last provider"
        return provider_unavailable(names, reason, fix)

    def close(self) -> None:
        self._session, self._weights = None, {}
