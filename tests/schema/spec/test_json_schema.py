import copy

import jsonschema
import pytest

from graphc_schema.spec.json_schema import spec_json_schema
from tests.corpus import CASES, VALID, case_name, data_of

SCHEMA = spec_json_schema()
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
EXAMPLES = sorted((CASES.parent.parent / "examples").glob("*.yaml"))

EVERY_MAPPING = {
    "graphc": 1,
    "target": {"ipus": 1},
    "inputs": {"a": {"dtype": "f32"}, "b": {"type": "f32"}},
    "constants": {"c": {"value": 1}, "d": {"file": "w.npy"}},
    "graphs": {"g": {"outputs": ["a"]}},
    "nodes": {
        "e": {"expr": "a", "place": {"ipu": 0}},
        "o": {"op": "exp", "inputs": ["a"]},
        "k": {"call": "g"},
        "r": {"repeat": "g", "times": 1},
        "l": {"loop": {"times": 1}},
        "i": {"if": True, "then": {"outputs": ["a"]}},
        "s": {"switch": 0, "cases": [], "default": "a"},
    },
    "tests": [{"name": "t"}],
}
PATHS = [
    *([], ["target"], ["graphs", "g"], ["tests", 0]),
    *(["inputs", name] for name in "ab"),
    *(["constants", name] for name in "cd"),
    *(["nodes", name] for name in "eokrlis"),
    *(["nodes", "e", "place"], ["nodes", "l", "loop"], ["nodes", "i", "then"]),
]


def with_key(path, key):
    spec = mapping = copy.deepcopy(EVERY_MAPPING)
    for step in path:
        mapping = mapping[step]
    mapping[key] = 1
    return spec


def test_it_is_valid_draft_7():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert jsonschema.validators.validator_for(SCHEMA) is jsonschema.Draft7Validator


@pytest.mark.parametrize("path", VALID + EXAMPLES, ids=case_name)
def test_it_accepts_a_valid_spec(path):
    VALIDATOR.validate(data_of(path))


@pytest.mark.parametrize("path", PATHS, ids=str)
def test_it_rejects_unknown_keys_and_allows_ignored_ones(path):
    assert not VALIDATOR.is_valid(with_key(path, "unknown"))
    assert VALIDATOR.is_valid(with_key(path, "x-anchor"))
    assert VALIDATOR.is_valid(with_key(path, "$schema"))


@pytest.mark.parametrize(
    ("spec", "valid"),
    [
        ({}, False),
        ({"graphc": 2}, False),
        ({"graphc": 1, "nodes": None}, True),
        ({"graphc": 1, "nodes": {"y": None}}, False),
        ({"graphc": 1, "nodes": {"y": {"loop": {"times": None}}}}, False),
    ],
)
def test_it_agrees_with_the_models_on_what_is_left_out(spec, valid):
    assert VALIDATOR.is_valid(spec) is valid


def test_every_key_has_a_description():
    for definition in (SCHEMA, *SCHEMA["definitions"].values()):
        for key, field in definition.get("properties", {}).items():
            assert field.get("description"), key
