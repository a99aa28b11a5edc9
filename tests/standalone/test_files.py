"""The files of an export, and what compilers and linkers make of them."""

import json

import pytest

import graphc
from tests import ROOT
from tests.cli.harness import graphc_process
from tests.needs import need
from tests.standalone.targets import HERE, PLAIN, STRICT, Target, run
from tests.test_docs import blocks

DOUBLE = """\
graphc: 1
params: {factor: 2}
inputs:
  x: {type: "f32[2]", doc: What is scaled}
outputs:
  y: factor * x
tests:
  - inputs: {x: [1, 2]}
    expect: {y: [2, 4]}
  - params: {factor: 3}
    inputs: {x: [1, 2]}
    expect: {y: [3, 6]}
"""
# Many kinds of kernel, and all that a session can have.
RICH = """\
graphc: 1
sizes: [n]
inputs: {a: "f64[n, n]", k: "i64[n]", h: "bf16[n]"}
variables:
  seed: {type: i64, value: 1}
nodes:
  re, im: rfft(solve(a, a.T) @ a)
updates: {seed: seed + sum(k % 7 ** 2)}
outputs:
  y: sort(re) + lgamma(im) * sum(grad(sum(tanh(a @ a)), a))
  z: exp(h)[argsort(k)]
  r: random_normal(seed, [n])
"""


def load(folder, text, name="double.yaml"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return graphc.load(folder / name)


@pytest.mark.parametrize("target", ["gcc-avx2", "clang-none"])
def test_the_object_needs_only_libm_and_has_nothing_that_changes(target, tmp_path):
    load(tmp_path, RICH, "rich.yaml").to_c(tmp_path, vectors=HERE[target].vectors)
    HERE[target].compile("-c", "-O1", "-fno-pic", "-fno-stack-protector", "rich.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in run(["nm", "rich.o"], tmp_path).stdout.splitlines()]
    libm = run(["gcc", "-print-file-name=libm.so.6"]).stdout.strip()
    exported = run(["nm", "-D", "--defined-only", "--without-symbol-versions", libm]).stdout.split()
    needed = {name for kind, name in symbols if kind == "U"}
    assert needed <= {*exported, "memcpy", "memmove", "memset"}
    assert {kind for kind, _ in symbols} <= {*"UTtr"}
    assert {name for kind, name in symbols if kind == "T"} == {
        f"rich_{name}" for name in ("memory", "open", "run", "state", "error")
    }


def test_the_same_spec_gives_the_same_bytes_anywhere(tmp_path):
    def exported(folder, seed):
        load(folder, RICH, "rich.yaml")
        options = "--target", "c", "--vectors", "avx2", "--weights", "file"
        graphc_process(
            "export", folder / "rich.yaml", *options, cwd=folder, env={"PYTHONHASHSEED": seed}
        )
        return {path.name: path.read_bytes() for path in (folder / "build" / "rich").iterdir()}

    assert exported(tmp_path / "one", "1") == exported(tmp_path / "other", "2")


def test_the_code_names_the_lines_of_the_spec(tmp_path):
    load(tmp_path, DOUBLE).to_c(tmp_path)
    assert "/* double.yaml:6: y: factor * x */" in (tmp_path / "double.c").read_text()
    assert "/* `x`: f32[2]. What is scaled */" in (tmp_path / "double.h").read_text()


def test_a_users_text_stays_text(tmp_path):
    text = '*/ #error "out" /* ??/ %n \\'
    names = ["int", "NULL", "größe", "_x", "x", "run", "INLINE", "double", "f32_", "M_PI"]
    tests = [
        {
            "name": text,
            "inputs": {name: at for at, name in enumerate(names)},
            "expect": {name: at + 1 for at, name in enumerate(names)},
        },
        {"inputs": dict.fromkeys(names, 0), "expect": {"x": 1}},
    ]
    lines = [
        *("graphc: 1", "doc: " + json.dumps(f"{text}\n#error again\r#error"), "inputs:"),
        *(f"  '{name}': {{type: f32, doc: {json.dumps(text)}}}" for name in names),
        *("assert: [x > 0]", "outputs:", *(f"  '{name}': {name} + 1 # {text}" for name in names)),
        f"tests: {json.dumps(tests)}",
    ]
    load(tmp_path, "\n".join(lines), file := '1 "??=%s\\*.yaml').to_c(tmp_path, with_tests=True)
    done = PLAIN.run(tmp_path, "-std=gnu11", "-trigraphs")
    assert done.stdout.splitlines() == [
        f"ok     {text}",
        f"{file}:14: assertion failed: x > 0",
        "FAILED test 2",
        "1 passed, 1 failed",
    ]


def test_two_exports_link_into_a_cpp_program(tmp_path):
    program = load(tmp_path, DOUBLE)
    for name in ("first", "second"):
        program.to_c(tmp_path, name=name)
        HERE["gcc-sse2"].compile("-c", f"{name}.c", cwd=tmp_path)
    (tmp_path / "main.cpp").write_text("""
        #include "first.h"
        #include "second.h"
        static char one[first_MEMORY], other[second_MEMORY];
        int main() {
            float x[] = {1, 2}, y[2], z[2];
            first_inputs a = {x}; first_outputs b = {y};
            second_inputs c = {y}; second_outputs d = {z};
            if (first_run(first_open(one, sizeof one, nullptr), &a, &b)) return 1;
            if (second_run(second_open(other, sizeof other, nullptr), &c, &d)) return 1;
            return z[0] + z[1];
        }""")
    cpp = Target(f"g++ {STRICT.replace('c11', 'c++11')}", "")
    cpp.compile("main.cpp", "first.o", "second.o", cwd=tmp_path)
    assert run(["./a.out"], tmp_path).returncode == 12


def test_the_manuals_program_runs(tmp_path):
    page = ROOT / "docs" / "c-export.md"
    load(tmp_path, *blocks(page, "yaml"), "smooth.yaml").to_c(tmp_path)
    (tmp_path / "main.c").write_text(*blocks(page, "c"))
    assert HERE["gcc-sse2"].output(tmp_path) == ""


def test_make_runs_the_tests_of_each_set_of_params(tmp_path):
    load(tmp_path, DOUBLE).to_c(tmp_path, with_tests=True, weights="file")
    assert run(["make", "libdouble.a", "test"], tmp_path).stdout.count("2 passed, 0 failed") == 1


def test_a_wrong_expectation_fails_on_the_target(tmp_path):
    load(tmp_path, DOUBLE.replace("[3, 6]", "[3, 7]")).to_c(tmp_path, with_tests=True)
    done = PLAIN.run(tmp_path)
    assert done.returncode == 1
    assert "output `y` is 6 at 1, and the test expects 7" in done.stdout


def test_cmake_builds_it_within_a_project(tmp_path):
    need("cmake")
    load(tmp_path, DOUBLE).to_c(tmp_path / "made", with_tests=True)
    (tmp_path / "main.c").write_text(
        '#include "double.h"\nint main(void) { return double_memory(0) != double_MEMORY; }'
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_subdirectory(made)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app graphc::double)\n"
    )
    for step in (
        "cmake -B b",
        "cmake --build b",
        "b/app",
        "ctest --no-tests=error --test-dir b/made",
    ):
        done = run(step.split(), tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr


def test_no_file_of_the_user_is_replaced(tmp_path):
    program = load(tmp_path, DOUBLE)
    (tmp_path / "Makefile").write_text("mine")
    for _ in range(2):
        assert tmp_path / "double.mk" in program.to_c(tmp_path).files
    assert (tmp_path / "Makefile").read_text() == "mine"
    (tmp_path / "main.c").write_text("mine")
    with pytest.raises(graphc.InputError, match="a file that graphc did not write"):
        program.to_c(tmp_path, name="main")
    assert [path.read_text() for path in tmp_path.glob("main.*")] == ["mine"]
