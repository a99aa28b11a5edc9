import ctypes
import platform

import pytest

from graphc import BackendError
from graphc_runtime.backends.native.host.toolchain import find_toolchain
from tests.needs import need
from tests.runtime.backends.native.compilers import GCC_12, REAL, defining, on_x86, script, wrapping

CLANG = {"__GNUC__": 4, "__clang__": 1, "__clang_major__": 17, "__clang_minor__": 1}


@pytest.fixture(autouse=True)
def find(monkeypatch):
    for name in ("CC", "GRAPHC_CFLAGS"):
        monkeypatch.delenv(name, raising=False)

    def find(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return find_toolchain()

    return find


def refusal(work, *arguments, **variables):
    with pytest.raises(BackendError) as caught:
        work(*arguments, **variables)
    [diagnostic] = caught.value.diagnostics
    return diagnostic


@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_builds_a_library_that_wraps_and_does_not_contract(find, tmp_path, name):
    source = """#include <math.h>
    int grows(int x) { return x + 1 > x; }
    double residue(double x, double y) { return x * x - y; }
    double angle(double x) { return atan(x); }"""
    [path] = find(CC=need(name)).compile([source], tmp_path)
    library = ctypes.CDLL(str(path))
    library.residue.restype = library.angle.restype = ctypes.c_double
    assert library.grows(2**31 - 1) == 0
    assert library.residue(ctypes.c_double(0.1), ctypes.c_double(0.1 * 0.1)) == 0
    assert library.angle(ctypes.c_double(1)) == pytest.approx(0.7853981633974483)


def test_no_compiler_says_what_to_install(find, tmp_path):
    problem = refusal(find, PATH=tmp_path)
    assert problem.code == "G1501"
    assert problem.notes == tuple(f"`{name}` was not found" for name in ("cc", "gcc", "clang"))
    assert "install gcc" in problem.help


def test_a_named_compiler_has_no_substitute(find):
    assert refusal(find, CC="no-such-cc -m64").notes == ("`no-such-cc -m64` was not found",)


def test_an_unfit_default_is_passed_over(find, tmp_path):
    defining(tmp_path / "cc", {"__TINYC__": 1})
    defining(tmp_path / "gcc", {"__GNUC__": 9, "__GNUC_MINOR__": 5})
    assert refusal(find, PATH=tmp_path).notes[:2] == (
        "`cc` is neither gcc nor clang",
        "`gcc` is gcc 9.5.0, which is too old",
    )
    defining(tmp_path / "clang", CLANG)
    assert find().description["compiler"] == f"clang 17.1.0 ({tmp_path / 'clang'})"


def test_a_compiler_that_cannot_run(find, tmp_path):
    broken = script(tmp_path / "broken", "echo no licence >&2; exit 3")
    assert refusal(find, CC=broken).notes == (f"`{broken}` exited with status 3", "no licence")
    (tmp_path / "broken").write_bytes(b"\0\1\2")
    assert "cannot be run" in refusal(find, CC=broken).notes[0]


def test_cc_holds_arguments_and_our_flags_come_before_the_users(find, tmp_path):
    cc = defining(tmp_path / "my cc", GCC_12)
    toolchain = find(CC=f"'{cc}' -m64", GRAPHC_CFLAGS="-O1 '-DA=b c'")
    assert toolchain.command == (cc, "-m64")
    assert toolchain.flags[-2:] == ("-O1", "-DA=b c")


def test_one_probe_for_each_setting(find, tmp_path):
    cc = defining(tmp_path / "cc", GCC_12, f"echo probe >> {tmp_path}/log")
    assert find(CC=cc) is find()
    assert (tmp_path / "log").read_text() == "probe\n"
    assert "-g" in find(GRAPHC_CFLAGS="-g").flags


@pytest.mark.parametrize(
    ("machine", "flags", "expected"),
    [
        ("x86_64", "", ["-march=native"]),
        ("x86_64", "-mno-avx512f", ["-march=native"]),
        ("x86_64", "-march=x86-64-v2", ["-march=x86-64-v2"]),
        ("aarch64", "", ["-mcpu=native"]),
        ("arm64", "-march=armv8-a", ["-march=armv8-a"]),
    ],
)
def test_the_flag_for_the_cpu(find, tmp_path, monkeypatch, machine, flags, expected):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    toolchain = find(CC=defining(tmp_path / "cc", GCC_12), GRAPHC_CFLAGS=flags)
    assert [flag for flag in toolchain.flags if flag.startswith(("-march", "-mcpu"))] == expected


def test_a_compiler_without_the_native_flag(find, tmp_path):
    cc = defining(tmp_path / "cc", GCC_12, 'case "$*" in *=native*) exit 1;; esac')
    assert not any("native" in flag for flag in find(CC=cc).flags)


@pytest.mark.parametrize(
    ("features", "vector_bytes", "registers"),
    [
        ("__SSE2__ __AVX2__ __AVX512F__", 64, 32),
        ("__SSE2__ __AVX2__", 32, 16),
        ("__SSE2__ __AVX__", 16, 16),
        ("__aarch64__ __ARM_NEON", 16, 32),
        ("", 16, 16),
    ],
)
def test_vectors_follow_the_macros(find, tmp_path, features, vector_bytes, registers):
    toolchain = find(CC=defining(tmp_path / "cc", GCC_12 | dict.fromkeys(features.split(), 1)))
    assert (toolchain.vector_bytes, toolchain.registers) == (vector_bytes, registers)


@on_x86
@pytest.mark.parametrize(
    ("flags", "size"), [("-march=skylake-avx512", 64), ("-march=haswell", 32), ("-mno-avx2", 16)]
)
def test_vectors_follow_the_flags(find, flags, size):
    assert find(GRAPHC_CFLAGS=flags).vector_bytes == size


def test_identity_follows_version_features_and_flags(find, tmp_path):
    cc = defining(tmp_path / "cc", GCC_12, 'echo "#define $FEATURE 1"')
    # A new PATH has the same compiler probed again.
    first = find(CC=cc, FEATURE="__AVX2__", PATH="/a").identity
    assert find(PATH="/b").identity == first
    others = [find(PATH="/c", FEATURE="__FMA__").identity, find(GRAPHC_CFLAGS="-g").identity]
    defining(tmp_path / "cc", GCC_12 | {"__GNUC__": 13}, 'echo "#define $FEATURE 1"')
    assert len({first, *others, find(PATH="/d").identity}) == 4


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-ffast-math", "changes the results"),
        ("-Ofast -fno-fast-math", "changes the results"),
        ("-ffinite-math-only", "changes the results"),
        ("-D__FAST_MATH__", "define __FAST_MATH__"),
        ("-fno-such-flag", "does not accept"),
        ("'-O2", "no closing quotation"),
    ],
)
def test_refused_flags(find, flags, reason):
    problem = refusal(find, GRAPHC_CFLAGS=flags)
    assert problem.code == "G1502"
    assert reason in problem.message


def test_fast_math_that_a_wrapper_adds(find, tmp_path):
    cc = script(tmp_path / "cc", f'exec {REAL} "$@" -ffinite-math-only')
    assert "__FINITE_MATH_ONLY__" in refusal(find, CC=cc).message


@pytest.mark.skipif(hasattr(ctypes.CDLL(None), "__asan_init"), reason="it is loaded")
def test_address_sanitizer_must_be_preloaded(find):
    problem = refusal(find, GRAPHC_CFLAGS="-fsanitize=undefined,address", ASAN_OPTIONS="")
    assert "LD_PRELOAD" in problem.message


def test_a_failed_compile_shows_its_first_lines(find, tmp_path):
    source = "".join(f"#error mistake{number}\n" for number in range(18))
    problem = refusal(find().compile, ["int fine;", source], tmp_path)
    assert problem.code == "G1503"
    assert problem.notes[0].startswith("program1.c:1:")
    assert "mistake0" in problem.notes[0]
    assert "mistake17" not in str(problem)
    assert problem.notes[-1].endswith("more lines")


def test_a_compiler_that_is_killed_or_removed(find, tmp_path):
    toolchain = find(CC=wrapping(tmp_path / "cc", "kill -9 $$"))
    assert "signal 9" in refusal(toolchain.compile, ["int x;"], tmp_path).message
    (tmp_path / "cc").unlink()
    assert refusal(toolchain.compile, ["int x;"], tmp_path).code == "G1501"
