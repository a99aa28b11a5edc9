"""Our back ends pass the conformance tests, and faulty ones do not."""

import numpy as np
import pytest

from graphc.backends import Backend, Checked, Interpreter, conformance, flatten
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
@pytest.mark.parametrize(
    ("backend", "some", "refused"),
    [
        ("numpy", ["*"], set()),
        ("onnxruntime", ["*/f32", "*/* *"], set()),
        ("native", ["*/u8", "state/*"], set()),
    ],
)
def test_our_own(backend, some, refused, request):
    for only in ["*"] if request.config.getoption("--all-targets") else some:
        found = not_passed(backend, only)
        assert {name: x for name, x in found.items() if not x.startswith("refused")} == {}
        assert found.keys() <= {*refused, *["replicas/collectives"] * (backend == "onnxruntime")}


@pytest.mark.slow
def test_every_primitive_is_met():
    met = set()

    def compile(ir):
        met.update(op.definition for graph in flatten(ir).graphs for op in graph.ops)
        return Walker(ir)

    assert not_passed(Backend(lambda: compile, takes_sizes=False), "*/[!iubf]*") == {}
    for only in "*/f32", "*/i32", "*/bool", "failure/*":
        assert not_passed(Backend(lambda: compile), only) == {}
    assert [op.name for op in KERNELS if op not in met] == []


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
        return self.run_graph(
            self.ir.main, zip([*self.ir.main.inputs, *self.ir.variables], arguments)
        )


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
