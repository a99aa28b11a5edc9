import json
import random

import pytest

import graphc
from tests.corpus import VALID, case_name, data_of
from tests.schema.spec.mutations import prepare_folder

pytestmark = pytest.mark.slow


def shuffled(data, rng):
    if isinstance(data, dict):
        return {key: shuffled(data[key], rng) for key in rng.sample(list(data), len(data))}
    return [shuffled(item, rng) for item in data] if isinstance(data, list) else data


@pytest.mark.parametrize("path", VALID, ids=case_name)
@pytest.mark.sampled(2)
def test_the_order_of_keys_does_not_change_the_ir(path, tmp_path):
    prepare_folder(tmp_path)
    data = {key: value for key, value in data_of(path).items() if key != "tests"}
    twin = tmp_path / f"{path.stem}.json"
    for optimize in (False, True):
        printed = str(graphc.load(path, optimize=optimize).ir)
        for seed in range(3):
            twin.write_text(json.dumps(shuffled(data, random.Random(seed))))
            assert str(graphc.load(twin, optimize=optimize).ir) == printed
