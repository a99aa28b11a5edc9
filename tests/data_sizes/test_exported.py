"""Sizes that data decides, in stand-alone C."""

import numpy as np
import pytest

import graphc
from tests.data_sizes.programs import EXPRESSIONS, FEEDS, PROGRAMS, spec_of
from tests.standalone.targets import PLAIN, VECTORS

pytestmark = pytest.mark.slow


def exported_tests_pass(spec, expected, target, folder):
    spec["tests"] = [
        {"inputs": feeds, "expect": {k: np.asarray(x) for k, x in expected(feeds).items()}}
        for feeds in FEEDS
    ]
    graphc.compile(spec).to_c(folder, with_tests=True, vectors=target.vectors)
    return target.output(folder).endswith(f"{len(FEEDS)} passed, 0 failed\n")


def test_expressions(tmp_path):
    texts = {f"y{at}": text for at, text in enumerate(EXPRESSIONS)}

    def expected(feeds):
        return {label: eval(text, vars(np) | feeds) for label, text in texts.items()}

    assert exported_tests_pass(spec_of("{}", **texts), expected, VECTORS, tmp_path)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, tmp_path):
    text, reference = PROGRAMS[name]
    spec = spec_of(text, y="y")
    assert exported_tests_pass(spec, lambda feeds: {"y": reference(**feeds)}, PLAIN, tmp_path)


def test_capacities_and_rooms(tmp_path):
    spec = {
        "graphc": 1,
        "inputs": {"k": "i64"},
        "variables": {"runs": 0},
        "updates": {"runs": "runs + 1"},
        "outputs": {"y": "stack([arange(k), -arange(k)], 1)"},
    }
    graphc.compile(spec).to_c(tmp_path, name="it")
    (tmp_path / "main.c").write_text("""
        #include <assert.h>
        #include <stdlib.h>
        #include "it.h"
        int main(void) {
            int64_t k = 3, y[6];
            it_inputs in = {.k = &k, .most_len_arange_k = 3};
            void *memory = malloc(it_memory(&in));
            it_session *session = it_open(memory, it_memory(&in), NULL);
            it_outputs out = {.y = NULL};
            assert(it_run(session, &in, &out) == it_NO_CAPACITY && out.y_length == 6);
            out = (it_outputs){.y = y + 1, .y_capacity = 5};
            assert(it_run(session, &in, &out) == it_NO_CAPACITY);
            out = (it_outputs){.y = y, .y_capacity = 6};
            assert(it_run(session, &in, &out) == it_OK && y[4] == 2 && y[5] == -2);
            assert(out.y_shape[0] == 3 && out.y_shape[1] == 2);
            k = 4;
            assert(it_run(session, &in, &out) == it_NO_MEMORY && *it_state(session).runs == 1);
            free(memory);
        }""")
    assert PLAIN.output(tmp_path) == ""


def test_a_bounded_size_keeps_the_memory_a_constant(tmp_path):
    spec = {"graphc": 1, "inputs": {"x": "f32[500]"}, "outputs": {"y": "sort(x[x > 0])[0]"}}
    spec["tests"] = [{"inputs": {"x": np.arange(500, 0, -1, "f4")}, "expect": {"y": 1}}]
    graphc.compile(spec).to_c(tmp_path, name="it", with_tests=True)
    assert "#define it_MEMORY" in (tmp_path / "it.h").read_text()
    assert VECTORS.output(tmp_path).endswith(" 0 failed\n")
