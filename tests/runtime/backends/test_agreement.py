"""Random programs give the same results, state and failures in every configuration."""

import itertools
import pprint
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import graphc
from graphc_runtime.backends.numpy.buffers import Planner
from graphc_runtime.transforms.flatten import flatten
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite
from tests.runtime.backends.configurations import CONFIGURATIONS, REFERENCE
from tests.runtime.backends.random_specs import FEATURES, random_case
from tests.runtime.backends.sweep import BACKENDS, check_seed

EXAMPLES = 120
SITES = (CallSite, LoopSite, IfSite)


def history(session, feeds):
    """Each run's outputs or error code, and the variables after it. Checks that no run changes an
    array that it was given or that an earlier one handed out."""
    runs, held, copies = [], [], []
    for feed in feeds:
        given = {name: array.copy() for name, array in feed.items()}
        # `session.variables` gives copies, which could not show an alias.
        before = [*given.values(), *session.variables._arrays.values()]
        held += before
        copies += [array.copy() for array in before]
        try:
            outputs, code = session.run(given), None
        except graphc.RunError as error:
            outputs, code = {}, error.diagnostics[0].code
        state = session.variables._arrays.values()
        made = [*outputs.values(), *(new for new in state if all(new is not old for old in before))]
        for first, second in (*itertools.combinations(made, 2), *itertools.product(made, held)):
            assert not np.shares_memory(first, second)
        assert all(array.flags.writeable for array in outputs.values())
        held += outputs.values()
        copies += [array.copy() for array in outputs.values()]
        runs.append((code, outputs | dict(session.variables)))
    assert all(array.tobytes() == copy.tobytes() for array, copy in zip(held, copies, strict=True))
    return runs


def check_agreement(case, number=0):
    """Gives the features that were seen in the program's IR and in its runs."""
    programs = {flag: graphc.compile(case.spec, optimize=flag) for flag in (False, True)}
    expected = history(REFERENCE.session(programs[REFERENCE.optimize]), case.feeds)
    for configuration in (c for c in CONFIGURATIONS if not number % c.stride):
        with configuration.session(programs[configuration.optimize]) as session:
            found = history(session, case.feeds)
        for run, ((code, arrays), (wanted_code, wanted)) in enumerate(
            zip(found, expected, strict=True)
        ):
            where = f"{configuration.name}, run {run}"
            assert (code, arrays.keys()) == (wanted_code, wanted.keys()), where
            for name, array in arrays.items():
                assert type(array) is np.ndarray, f"{where}, {name}"
                np.testing.assert_array_equal(array, wanted[name], f"{where}, {name}", strict=True)
    outcomes = {"a run fails" if code else "a run succeeds" for code, _ in expected}
    return outcomes | nestings(programs[False].ir) | reuses(programs[True].ir)


def nestings(ir):
    return {
        (type(outer), type(inner))
        for graph in ir.graphs
        for outer in graph.sites
        for called in outer.called_graphs
        for inner in called.sites
    }


def reuses(ir):
    found, plans = set(), [Planner().plan(flatten(ir).main)]
    for plan in plans:
        plans += itertools.chain(*plan.inner.values())
        if set(plan.overwrites.values()) & set(plan.graph.inputs):
            found.add("a subgraph overwrites its argument")
        if plan.copied_views:
            found.add("a view outlives an update")
    return found


@pytest.mark.parametrize("seed", range(30))
def test_a_share_of_the_sweep(seed):
    """The test below covers the back ends, so most of these only run the exported file."""
    check_seed(seed, ["file"] if seed % 10 else BACKENDS)


def test_random_programs_agree():
    seen, numbers = Counter(), itertools.count()

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True), st.integers(4, 24))
    def agree(random, size):
        case = random_case(random, size)
        note(pprint.pformat(case, sort_dicts=False))
        seen.update(case.features | check_agreement(case, next(numbers)))

    agree()
    wanted = FEATURES | set(itertools.product(SITES, SITES))
    wanted |= {"a run fails", "a run succeeds"}
    wanted |= {"a subgraph overwrites its argument", "a view outlives an update"}
    assert {feature for feature in wanted if seen[feature] < 2} == set()
