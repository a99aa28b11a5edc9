"""`fails`, `matrix` and sections from files, and what the other tools make of them."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file

from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.formatting.rewriting import format_text
from graphc.tools.testing import Options, run_tests
from tests.cli.harness import graphc

SPEC = """\
graphc: 1
params: {n: 2, width: 1, T: f32}
inputs: {x: "T[n]", at: {type: i64, default: 0}}
variables: {runs: 0}
updates: {runs: runs + 1}
assert: [width > 0, runs < 2]
outputs: {y: "x[at] * width", file: x + 1}
external_names: {outputs: {y: "out:y"}}
tests:
  - {%s}
"""

CASES = {
    "inputs: {x: 1, at: 2}, fails: G0803": [],
    "inputs: {x: 1, at: 2}, fails: index 2 is out of range": [],
    "inputs: {x: 1, at: 2}, fails: [G0803, length of 2]": [],
    "inputs: {x: 1}, runs: 3, fails: runs < 2": [],
    "params: {width: 0}, fails: width > 0": [],
    "inputs: {x: [1, 2, 3]}, params: {n: 2}, fails: G0703": [],
    "inputs: {x: 1, at: 2}, fails: [G0803, length of 3]": ["G0841", "G0803"],
    "inputs: {x: 1, at: 2}, fails: G080": ["G0841", "G0803"],
    "inputs: {x: 1, at: 2}, fails: spec.yaml": ["G0841", "G0803"],
    "inputs: {x: 1}, fails: G0803": ["G0841"],
    "inputs: {x: [1, 2]}, expect: {file: out.npz}": [],
    "inputs: {x: [1, 2]}, expect: {file: [2, 3]}": [],
    "inputs: {x: [1, 2]}, expect: {file: '[2, 3]'}": [],
    "inputs: {x: [5, 2]}, expect: {file: out.npz}": ["G0830", "G0830"],
    "inputs: {file: all.safetensors, key: in}, expect: {file: all.safetensors, key: out}": [],
    "inputs: {x: 1}, variables: {file: one.npy}": [],
    "inputs: {x: {file: t.csv, column: a}}, expect: {file: {file: t.csv, column: b}}": [],
    "inputs: {x: {file: t.csv, column: b}}, expect: {file: {file: t.csv, column: b}}": ["G0830"],
    "inputs: {x: 1}, expect: {file: all.safetensors}": ["G0208"],
    "inputs: {x: 1}, expect: {file: empty.npz}": ["G0310"],
    "inputs: {x: 1}, expect: {file: text.npz}": ["G0505"],
    "inputs: {x: 1}, expect: {file: absent.npz}": ["G0501"],
    "inputs: {x: 1}, expect: {y: null, file: [0, 0]}": ["G0830", "G0840"],
}
WRONG = {
    "fails: true": "an error's code",
    "fails: ' '": "an error's code",
    "fails: []": "an error's code",
    "fails: G0801, variables: {runs: 1}": "contradict",
    "matrix: {n: []}": "one or more values",
    "matrix: {n: 2}": "one or more values",
    "matrix: {m: [2]}": "no param `m`",
    "matrix: {n: [2]}, params: {n: 2}": "both set `n`",
    "matrix: {width: [1, 0]}": "the test `test 1 [width=0]`",
    "params: {width: 0}, fails: G0803": "width > 0",
    "params: {width: 0}, fails: G0801}\n  - {params: {width: 0}": "the test `test 2`",
    "expect: {file: one.npy}": "say which output",
    "expect: {file: out.npz, kye: a}": "did you mean `key`",
    "expect: out.npz": "`{file: PATH}`",
    "inputs: {x: null}": "found nothing",
}


def spec_with(test):
    Path("spec.yaml").write_text(SPEC % test)
    return ResolvedSpec.from_path("spec.yaml")


@pytest.mark.parametrize("test", CASES)
def test_failures(test):
    graphc("run", spec_with("").source.name, "--input", "x=[1, 2]", "-o", "out.npz")
    save_file({"in.x": np.arange(3.0), "out.file": np.arange(1.0, 4)}, "all.safetensors")
    np.save("one.npy", 1)
    Path("t.csv").write_text("a,b\n1,2\n5,6\n7,8\n")
    np.savez("empty.npz")
    np.savez("text.npz", **{"out:y": "one"})
    [outcome] = run_tests(spec_with(test), Options())
    assert [x.code for x in outcome.failures] == CASES[test], [*map(str, outcome.failures)]


@pytest.mark.parametrize("test", WRONG)
def test_what_check_refuses(test):
    [error] = spec_with(test).check({})
    assert WRONG[test] in str(error)


def test_check_accepts_a_build_that_fails_as_its_test_expects():
    spec_with("matrix: {width: [0, -1]}, fails: G0801")
    assert graphc("check", "spec.yaml").status == 0
    assert graphc("check", "spec.yaml", "--target", "ipu").status == 0


def test_each_case_of_a_matrix_is_reported_by_its_values():
    spec_with("name: t, matrix: {width: [1, 3], T: [f16, i8]}, inputs: {x: 1}, expect: {y: 1}")
    status, printed, _ = graphc("test", "spec.yaml", "--junit", "report.xml")
    assert (status, printed.splitlines()[-1]) == (1, "2 passed, 2 failed")
    cases = ElementTree.parse("report.xml").iter("testcase")
    assert {case.get("name"): case.find("failure") is None for case in cases} == {
        "t [T=f16, width=1]": True,
        "t [T=f16, width=3]": False,
        "t [T=i8, width=1]": True,
        "t [T=i8, width=3]": False,
    }


def test_the_formatter_spaces_data_and_leaves_words_alone():
    test = "{fails: a+b, matrix: {T: [a+b]}, inputs: {x: 1%s1}}, {expect: {file: a-b/c.npz}}"
    text = "graphc: 1\ntests: [" + test + ", {expect: {y: null}}]\n"
    assert format_text(text % "+", "spec.yaml") == text % " + "


def test_exported_c_has_the_tests_that_run_the_program_to_its_end():
    tests = "name: stops, inputs: {x: 1, at: 2}, fails: G0803", "name: passes, inputs: {x: 1}"
    spec_with("}\n  - {".join(tests))
    assert graphc("export", "spec.yaml", "--target", "c", "--with-tests", "-o", "out").status == 0
    source = Path("out/spec_test.c").read_text()
    assert ('"passes"' in source, '"stops"' in source) == (True, False)


def test_a_record_is_not_updated_as_a_whole():
    text = "{graphc: 1, outputs: {q: 'record(a=1)'}, tests: [expect: {q: null}]}"
    Path("spec.yaml").write_text(text)
    assert "list its fields" in graphc("test", "spec.yaml", "--update").stdout
