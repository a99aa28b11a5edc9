"""Our back ends pass the conformance tests, and faulty ones do not."""

import numpy as np
import pytest

from graphc.backends import Backend, Checked, Interpreter, conformance, flatten
from graphc_runtime.backends.registry import backend_named
from graphc_runtime.semantics.kernels import KERNELS


class Walker(Interpreter):
    def __init__(self, ir):
        super().__init__()
        self.ir = flatten(ir)

    def run(self, arguments):
        return self.run_main(self.ir, arguments)

    def close(self):
        pass


def not_passed(backend, only="*", **options):
    backend = Backend(lambda kind=backend: kind) if isinstance(backend, type) else backend
    verdicts = conformance(backend, only, **options)
    assert verdicts
    return {name: f"{status}: {reason}" for name, status, reason in verdicts if status != "passed"}


@pytest.mark.slow
def test_the_simulator_passes_and_meets_every_primitive():
    simulator, met = backend_named("numpy"), set()

    def compile(ir):
        met.update(op.definition for graph in flatten(ir).graphs for op in graph.ops)
        return simulator.prepare()(ir)

    assert not_passed(simulator._replace(prepare=lambda: compile)) == {}
    assert {op.name for op in KERNELS if op not in met} == {"lu", "substitute"}, "only fallbacks'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "some", "refused"),
    [
        ("onnxruntime", ["*/f32", "failure/*", "replicas/*"], {"replicas/collectives"}),
        ("native", ["*/u8", "results/*"], set()),
        ("jax", ["*/i8", "results/*"], set()),
    ],
)
def test_our_others_pass(backend, some, refused, request):
    """Compiling for all cases takes half a minute."""
    patterns = ["*"] if request.config.getoption("--all-targets") else some
    found = {name: x[:7] for only in patterns for name, x in not_passed(backend, only).items()}
    assert found == dict.fromkeys(refused, "refused")


class WithoutStops(Walker):
    def __init__(self, ir):
        self.checked = Checked(ir)
        super().__init__(self.checked.ir)

    def run(self, arguments):
        return self.checked.results_of(super().run(arguments))


def test_a_device_that_cannot_stop():
    assert not_passed(WithoutStops, "failure/*") == {}


class Deaf(WithoutStops):
    def run(self, arguments):
        return Walker.run(self, arguments)[len(self.checked.status_labels) :]


class Sharing(Walker):
    def run(self, arguments):
        results = super().run(arguments)
        return [next(x for x in results if np.array_equal(x, result)) for result in results]


class Scribbling(Walker):
    def run(self, arguments):
        results = super().run(arguments)
        arguments[0].fill(9)
        return results


def with_kernel(name, kernel):
    class Faulty(Walker):
        def kernel_for(self, op):
            return (
                (lambda x: [kernel(*x)]) if op.definition.name == name else super().kernel_for(op)
            )

    return Faulty


@pytest.mark.parametrize(
    ("backend", "only", "case", "words"),
    [
        (Deaf, "failure/ind*", "failure/indices", "run 1 gives no error, not G08"),
        (Sharing, "results/each*", "results/each has memory of its own", "memory"),
        (Scribbling, "add/i8", "add/i8", "the input `edges` is changed"),
        (with_kernel("maximum", np.fmax), "ma*/f64", "maximum/f64", "not nan"),
        (with_kernel("remainder", np.fmod), "re*/i16", "remainder/i16", "at ["),
        (with_kernel("abs", lambda x: 1 / 0), "a*/u8", "abs/u8", "ZeroDivisionError"),
        (
            with_kernel("matmul", lambda x, y: x.astype("f2").astype("f4") @ y),
            "matmul/f32",
            "matmul/f32",
            "at [",
        ),
    ],
)
def test_a_fault_is_found_and_put_down_to_its_case(backend, only, case, words):
    [(name, verdict)] = not_passed(backend, only).items()
    assert (name, verdict[:6]) == (case, "failed")
    assert words in verdict


def test_a_pattern_that_matches_no_case_cannot_pass():
    with pytest.raises(ValueError, match="no case matches"):
        conformance("numpy", "matmull/*")
