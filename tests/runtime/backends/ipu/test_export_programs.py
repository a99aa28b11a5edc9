"""Whole programs: check and export agree, and the stand-in gives the interpreter's results."""

import itertools
import random
import re

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.ipu.export import export_for_popart
from graphc_runtime.backends.ipu.transforms.ranges import truncated_results
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.ipu_support import overflow_on_ipu
from tests.corpus import EXAMPLES, VALID, case_name
from tests.runtime.backends import random_specs
from tests.runtime.backends.ipu.exported import (
    WithoutRunner,
    errors_of,
    loaded,
    model_or_none,
    narrowed,
)
from tests.runtime.backends.ipu.refused import REFUSED


class WithinLimits(random_specs.Writer):
    """Writes programs whose inputs fit 32 bits, some only just, and whose constants are small."""

    is_small = False

    def constant(self, scope, type):
        self.is_small = True
        name = super().constant(scope, type)
        self.is_small = False
        return name

    def data(self, type):
        array = super().data(type)
        if type.is_float or type.dtype == "i64" or (self.is_small and type.dtype != "bool"):
            limit = 9 if self.is_small or type.is_float else 2**31 - 1
            return np.asarray(np.nan_to_num(array).astype(float).clip(-limit, limit), array.dtype)
        return array


def random_programs(count, wanted):
    cases = ((seed, WithinLimits(random.Random(seed), 16).case()) for seed in itertools.count())
    chosen = (
        pytest.param(seed, case, id=str(seed))
        for seed, case in cases
        if wanted(case.spec) and "large arrays" not in case.features
    )
    return list(itertools.islice(chosen, count))


class In32Bits(Interpreter):
    """Computes in 64 bits, and stops at a result that needs them."""

    def run_op(self, op, operands):
        results = super().run_op(op, operands)
        for tensor, array in zip(op.outputs, results, strict=True):
            is_wide = array.dtype == np.int64 and (narrowed(array) != array).any()
            if is_wide and tensor not in truncated_results(op.graph):
                raise overflow_on_ipu(op.definition.name, "i64", "i32").at(op.span)
        return results


def assert_agrees(ir, feeds):
    device, live = WithoutRunner(ir), remove_dead_code(ir)
    for feed in feeds:
        arguments = [np.asarray(feed[t.id], t.info.dtype.numpy) for t in ir.main.inputs]
        arguments += [variable.data for variable in ir.variables]
        try:
            expected = In32Bits().run_main(live, arguments)
        except Fault as fault:
            wanted = fault.diagnostic
        else:
            for array, value in zip(device.run(arguments), expected, strict=True):
                np.testing.assert_array_equal(array, value, strict=True)
            continue
        with pytest.raises(Fault) as stop:
            device.run(arguments)
        assert (stop.value.diagnostic.message, stop.value.diagnostic.span) == (
            wanted.message,
            wanted.span,
        )


@pytest.mark.parametrize(
    ("seed", "case"), random_programs(12, lambda spec: not re.search("[fu]64|bf16", str(spec)))
)
def test_random_programs_give_the_interpreters_results_and_failures(seed, case):
    assert_agrees(graphc.compile(case.spec, optimize=seed % 2 == 0).ir, case.feeds)


@pytest.mark.parametrize(
    ("seed", "case"),
    random_programs(4, lambda spec: "f64" in str(spec["inputs"]) and "u64" not in str(spec)),
)
def test_a_random_program_with_f64_is_refused_for_that_alone(seed, case):
    errors = errors_of(graphc.compile(case.spec, optimize=seed % 2 == 0).ir)
    assert {(error.code, bool(error.span)) for error in errors} == {("G1201", True)}


@pytest.mark.parametrize("path", VALID, ids=case_name)
def test_each_case_is_exported_without_optimisation_too(path):
    ir = graphc.load(path, optimize=False).ir
    ir = graphc.load(path, ir.sizes.least(), optimize=False).ir if ir.sizes.bounds else ir
    model = model_or_none(ir)
    if case_name(path) in REFUSED:
        assert errors_of(ir)[0].code == REFUSED[case_name(path)][0]
    else:
        assert loaded(model)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["resnet18", "distilgpt2"])
def test_a_real_model_holds_each_weight_once(name):
    sizes = {"batch": 1, "height": 224, "width": 224} if name == "resnet18" else {"n": 8}
    ir = graphc.load(EXAMPLES / f"{name}.yaml", sizes).ir
    stored = {t.stored for graph in ir.graphs for t in graph.tensors.values() if t.stored}
    written = sum(weight.data.info.nbytes for weight in export_for_popart(ir).weights)
    assert written == pytest.approx(sum(data.info.nbytes for data in stored), rel=0.01)
