import pytest

from tests.schema.spec.mutations import prepare_folder, try_mutant

BATCH = 250


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(8))
@pytest.mark.sampled(2)
def test_a_damaged_spec_gives_diagnostics_and_no_traceback(batch, tmp_path):
    prepare_folder(tmp_path)
    refused = [
        bool(try_mutant(seed, tmp_path)) for seed in range(batch * BATCH, (batch + 1) * BATCH)
    ]
    assert BATCH / 2 < sum(refused) < BATCH
