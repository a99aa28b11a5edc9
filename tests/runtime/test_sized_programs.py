"""Both directions of the proof, on random programs: what passes runs, and a witness fails."""

import pytest

from tests.runtime.sized_programs import check_accepted, check_refused, random_case, witness_of


@pytest.mark.parametrize("seed", range(12))
def test_what_passes_the_check_equals_the_pinned_build(seed, tmp_path):
    backends = ["interpreter", "numpy", "onnxruntime"]
    check_accepted(random_case(seed), backends, tmp_path, optimize=seed % 3 > 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24, 27))
def test_native_code_for_all_sizes_equals_the_pinned_build(seed, tmp_path):
    check_accepted(random_case(seed), ["native"], tmp_path)


@pytest.mark.parametrize("first", range(100, 120, 10))
def test_each_witness_fails_when_it_is_pinned(first):
    refusals = [each for seed in range(first, first + 10) for each in random_case(seed).refusals]
    assert sum(bool(witness_of(refusal.error)) for refusal in refusals) >= 10
    for refusal in refusals:
        check_refused(refusal)
