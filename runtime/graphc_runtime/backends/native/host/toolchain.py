"""The system's C compiler: finding it, choosing its flags, and learning what it builds for."""

import ctypes
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from graphc_runtime.backends.native.host.commands import run_command, run_commands
from graphc_runtime.files.cache_entries import digest, recall, remember
from graphc_runtime.files.fingerprints import this_machine
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.compiling import compile_failed, no_compiler, unusable_flags
from graphc_schema.diagnostics.specs.files import system_reason

_FOLDER = "compilers"
_COMPILERS = ("cc", "gcc", "clang")
_OLDEST_GCC = 10
_FLAGS = (
    *("-std=gnu11", "-O2", "-w", "-pipe", "-shared", "-fPIC", "-pthread"),
    *("-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math"),
)
_PROBE = ("-dM", "-E", "-x", "c", os.devnull)
_DEFINITION = re.compile(r"^#define (\S+) ?(.*)$", re.MULTILINE)
# Not every compiler owns up to these with a macro. Some also link in code that has the whole
# process flush subnormal numbers to zero, even if a later flag takes them back.
_UNSAFE_FLAGS = frozenset(
    "-Ofast -ffast-math -ffinite-math-only -funsafe-math-optimizations -fassociative-math "
    "-freciprocal-math -fno-signed-zeros -fno-honor-nans -fno-honor-infinities "
    "-ffp-model=fast".split()
)
_UNSAFE_MACROS = ("__FAST_MATH__", "__FINITE_MATH_ONLY__", "__ASSOCIATIVE_MATH__")
_VECTOR_UNITS = (
    ("__AVX512F__", "AVX-512", 64),
    ("__AVX2__", "AVX2", 32),
    ("__SSE2__", "SSE2", 16),
    ("__ARM_NEON", "NEON", 16),
)


class File(NamedTuple):
    text: str
    level: str = "-O2"
    """Of optimisation, unless the user's flags have one."""


Source: TypeAlias = str | Sequence[File]
"""Of one library."""


def files_of(source: Source) -> Sequence[File]:
    return [File(source)] if isinstance(source, str) else source


@dataclass(frozen=True, slots=True)
class Toolchain:
    command: tuple[str, ...]
    flags: tuple[str, ...]
    version: str
    """Such as `gcc 12.2.0`."""
    vector_unit: str
    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    has_bf16_products: bool
    identity: str
    """A digest of all that decides what a source compiles to, and where that can run."""
    is_recalled: bool = False
    """Whether it is known only from an earlier process, and so may be gone."""

    @property
    def description(self) -> dict[str, str]:
        return {
            "compiler": f"{self.version} ({shlex.join(self.command)})",
            "vectors": f"{self.vector_unit}, {self.vector_bytes} bytes",
            "flags": shlex.join(self.flags),
        }

    def compile(self, sources: Sequence[Source], scratch: Path) -> list[Path]:
        """Builds a shared library of each source, side by side, and writes only in `scratch`.
        Raises `BackendError`, or `OSError` if that folder is at fault."""
        if self.is_recalled:
            find_toolchain()
        libraries = [scratch / f"program{number}.so" for number in range(len(sources))]
        compiling, linking = [], []
        for library, files in zip(libraries, map(files_of, sources), strict=True):
            if len(files) == 1:
                compiling.append(self._command_for(files[0], library))
                continue
            objects = [library.with_name(f"{library.stem}_{at}.o") for at in range(len(files))]
            compiling += [[*command, "-c"] for command in map(self._command_for, files, objects)]
            linking.append([*self.command, *map(str, objects), "-o", str(library), *self.flags])
        self._run(compiling, scratch)
        if linking:
            self._run(linking, scratch)
        return libraries

    def _command_for(self, file: File, output: Path) -> list[str]:
        (path := output.with_suffix(".c")).write_text(file.text, encoding="utf-8")
        flags = [*self.flags]
        flags[_FLAGS.index("-O2")] = file.level
        return [*self.command, str(path), "-o", str(output), *flags]

    def _run(self, commands: Sequence[Sequence[str]], scratch: Path) -> None:
        name = Path(self.command[0]).name
        if not shutil.which(self.command[0]):
            raise BackendError(no_compiler([(name, "is no longer there")]).diagnostics)
        for outcome in run_commands(commands, scratch):
            if outcome.status:
                output = outcome.output.replace(f"{scratch}{os.sep}", "")
                raise BackendError(compile_failed(name, outcome.ending, output).diagnostics)


class _Unfit(Exception):
    """Why a command is not a compiler that will do. It reads on from the command's name."""


def find_toolchain() -> Toolchain:
    """The compiler that `CC` names, or else the first that will do, with the flags of
    `GRAPHC_CFLAGS` after our own. Raises `BackendError`."""
    with raising(BackendError):
        return _find(*_settings())


def recall_toolchain() -> Toolchain:
    """What `find_toolchain` last gave on such a machine, if the compilers are as they were or none
    works. That starts no process, and is enough to load what was built. Raises `BackendError`."""
    with raising(BackendError):
        return _recall(*_settings())


def _settings() -> tuple[str, str, str]:
    named, extra = os.environ.get("CC", ""), os.environ.get("GRAPHC_CFLAGS", "")
    if os.name != "posix":
        raise no_compiler([(named or "cc", "would need a POSIX system, such as WSL")])
    return named, extra, os.environ.get("PATH", os.defpath)


def _recall(named: str, extra: str, search_path: str) -> Toolchain:
    files, remembered = _remembered(named, extra)
    if remembered and _files_of(_candidates(named, extra)[0], search_path) == files:
        return remembered
    try:
        return _find(named, extra, search_path)
    except Fault:
        # Whatever has to be compiled meets this fault again.
        if remembered := remembered or _remembered("", extra)[1]:
            return remembered
        raise


def _remembered(named: str, extra: str) -> tuple[object, Toolchain | None]:
    """With the compilers' files as they were then."""
    if not (record := recall(_FOLDER, _key(named, extra))):
        return None, None
    files, (command, flags, *others, _) = json.loads(record)
    return files, replace(Toolchain(tuple(command), tuple(flags), *others), is_recalled=True)


@cache
def _find(named: str, extra: str, search_path: str) -> Toolchain:
    commands, extra_flags = _candidates(named, extra)
    files = _files_of(commands, search_path)
    toolchain = _first_fit(commands, extra_flags, search_path)
    remember(_FOLDER, _key(named, extra), json.dumps([files, astuple(toolchain)]).encode())
    return toolchain


def _key(named: str, extra: str) -> str:
    """This file has the flags, and the rules for what will do."""
    return digest(ascii((named, extra, this_machine())).encode() + Path(__file__).read_bytes())


def _candidates(named: str, extra: str) -> tuple[list[list[str]], list[str]]:
    """The commands to try, and the user's flags."""
    command, extra_flags = _words("CC", named), _words("GRAPHC_CFLAGS", extra)
    _check_flags([*command, *extra_flags])
    return [command] if command else [[name] for name in _COMPILERS], extra_flags


def _files_of(commands: Sequence[Sequence[str]], search_path: str) -> list[object]:
    files: list[object] = []
    for name, *_ in commands:
        with suppress(OSError):
            if found := shutil.which(name, path=search_path):
                status = Path(found).stat()
                files.append([str(Path(found).absolute()), status.st_size, status.st_mtime_ns])
    return files


def _first_fit(
    commands: Sequence[Sequence[str]], extra_flags: Sequence[str], search_path: str
) -> Toolchain:
    attempts = []
    for name, *arguments in commands:
        try:
            if not (found := shutil.which(name, path=search_path)):
                raise _Unfit("was not found")
            return _examine((str(Path(found).absolute()), *arguments), extra_flags)
        except _Unfit as reason:
            attempts.append((shlex.join([name, *arguments]), str(reason)))
        except OSError as error:
            attempts.append((name, f"cannot be run: {system_reason(error)}"))
    raise no_compiler(attempts)


def _words(variable: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise unusable_flags(f"{variable} has {str(error).lower()}") from None


def _check_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if flag in _UNSAFE_FLAGS:
            raise unusable_flags(f"`{flag}` changes the results of arithmetic")
        if flag.startswith("-fsanitize=") and "address" in flag and not _can_load_asan():
            raise unusable_flags(f"`{flag}` needs the sanitizer's library in LD_PRELOAD")


def _can_load_asan() -> bool:
    """AddressSanitizer ends a process that loads it late, unless it is told not to."""
    is_lenient = re.search("verify_asan_link_order=(0|false)", os.environ.get("ASAN_OPTIONS", ""))
    return bool(is_lenient) or hasattr(ctypes.CDLL(None), "__asan_init")


def _examine(command: tuple[str, ...], extra_flags: Sequence[str]) -> Toolchain:
    flags, macros = _probe(command, extra_flags)
    version = _version(macros)
    for macro in _UNSAFE_MACROS:
        if macros.get(macro, "0") != "0":
            raise unusable_flags(f"they define {macro}, which changes the results of arithmetic")
    unit, vector_bytes = next(
        ((unit, size) for macro, unit, size in _VECTOR_UNITS if macro in macros), ("generic", 16)
    )
    registers = 32 if "__AVX512F__" in macros or "__aarch64__" in macros else 16
    # The macros hold the compiler's version and every feature of the CPU that it may use. The
    # file's size and time tell apart two builds of one version.
    file = Path(command[0]).stat()
    system = platform.system(), platform.machine(), platform.libc_ver()
    facts = command, file.st_size, file.st_mtime_ns, flags, sorted(macros.items()), system
    identity = hashlib.sha256(ascii(facts).encode()).hexdigest()
    has_bf16 = "__AVX512BF16__" in macros
    return Toolchain(command, flags, version, unit, vector_bytes, registers, has_bf16, identity)


def _probe(
    command: Sequence[str], extra_flags: Sequence[str]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The best flags that the compiler accepts, and the macros that it defines under them."""
    choices: list[list[str]] = [[]]
    if not any(flag.startswith(("-march=", "-mcpu=")) for flag in (*command, *extra_flags)):
        has_mcpu = platform.machine().lower().startswith(("arm", "aarch", "ppc"))
        choices.insert(0, ["-mcpu=native" if has_mcpu else "-march=native"])
    for tuning in choices:
        flags = (*_FLAGS, *tuning, "-lm", *extra_flags)
        outcome = run_command([*command, *flags, *_PROBE])
        if outcome.status == 0:
            return flags, dict(_DEFINITION.findall(outcome.output))
    if extra_flags and run_command([*command, *_FLAGS, *_PROBE]).status == 0:
        raise unusable_flags("the compiler does not accept them", outcome.output)
    raise _Unfit(f"{outcome.ending}\n{outcome.output}")


def _version(macros: Mapping[str, str]) -> str:
    def number(*names: str) -> str:
        return ".".join(macros.get(name, "0") for name in names)

    if "__clang__" in macros:
        return f"clang {number('__clang_major__', '__clang_minor__', '__clang_patchlevel__')}"
    if not macros.get("__GNUC__", "").isdecimal():
        raise _Unfit("is neither gcc nor clang")
    version = f"gcc {number('__GNUC__', '__GNUC_MINOR__', '__GNUC_PATCHLEVEL__')}"
    if int(macros["__GNUC__"]) < _OLDEST_GCC:
        raise _Unfit(f"is {version}, which is too old")
    return version
