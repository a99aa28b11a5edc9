"""Whole programs: check and export agree, and the stand-in gives the interpreter's results."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import graphc
from graphc_runtime.ipu.export import export_for_popart
from graphc_runtime.lowering.checks import Checked
from tests.backends import random_specs
from tests.corpus import VALID, case_name
from tests.ipu.exported import errors_of, loaded, model_or_none, narrowed, runner


class WithinLimits(random_specs._Writer):
    """Writes programs with static bounds, and with numbers far from the ends of 32 bits."""

    def times(self, scope):
        return self.random.choice([0, 1, 2, 3, 3])

    def data(self, type):
        array = super().data(type)
        if type.is_float or type.dtype == "i64":
            return np.asarray(np.nan_to_num(array).clip(-9, 9), array.dtype)
        return array


def programs_within_limits():
    for seed in range(10_000):
        case = WithinLimits(random.Random(seed), 16).case()
        # A `u64` below zero is beyond 32 bits.
        if not re.search("[fu]64", str(case.spec)) and "large arrays" not in case.features:
            yield seed, case


def assert_agrees(program, feeds):
    ir, checked, session = program.ir, Checked(program.ir), program.session("interpreter")
    assert model_or_none(ir), errors_of(ir)
    run = runner(checked.ir, model_or_none(checked.ir))
    for feed in feeds:
        arguments = [np.asarray(feed[t.id], t.info.dtype.numpy) for t in ir.main.inputs]
        found = run([*arguments, *(session.variables[v.id] for v in ir.variables)])
        try:
            outputs = session.run(feed)
        except graphc.RunError:
            with pytest.raises(graphc.Error):
                checked.results_of(found)
            continue
        expected = [outputs[label] for label in ir.output_labels]
        expected += [session.variables[variable.id] for variable in ir.main.updates]
        for array, wanted in zip(checked.results_of(found), expected, strict=True):
            np.testing.assert_array_equal(narrowed(array), narrowed(wanted), strict=True)


@pytest.mark.parametrize(
    ("seed", "case"),
    [
        pytest.param(*pair, id=str(pair[0]))
        for pair, _ in zip(programs_within_limits(), range(12), strict=False)
    ],
)
def test_random_programs_agree_with_the_interpreter(seed, case):
    assert_agrees(graphc.compile(case.spec, optimize=seed % 2 == 0), case.feeds)


@pytest.mark.parametrize("seed", range(8))
def test_any_random_program_is_exported_or_refused_at_a_place(seed):
    spec = random_specs.random_case(random.Random(seed), 16).spec
    ir = graphc.compile(spec, optimize=seed % 2 == 0).ir
    assert bool(model_or_none(ir)) == bool(model_or_none(Checked(ir).ir))
    assert all(error.span for error in errors_of(ir))


@pytest.mark.parametrize("path", VALID, ids=case_name)
def test_each_plain_case_loads_or_is_refused_at_a_line(path):
    ir = graphc.load(path, optimize=False).ir
    if model := model_or_none(ir):
        assert model_or_none(Checked(ir).ir)
        assert not model.graph.output or loaded(model)
    else:
        assert all(error.line for error in errors_of(ir))
        assert path.parent.name not in ("nested", "control")


@pytest.mark.hub
@pytest.mark.parametrize("name", ["resnet18", "distilgpt2"])
def test_a_real_model_holds_each_weight_once(name):
    ir = graphc.load(Path(__file__).parents[2] / "examples" / f"{name}.yaml").ir
    stored = {t.stored for graph in ir.graphs for t in graph.tensors.values() if t.stored}
    written = sum(weight.data.info.nbytes for weight in export_for_popart(ir).weights)
    assert written == pytest.approx(sum(data.info.nbytes for data in stored), rel=0.01)
