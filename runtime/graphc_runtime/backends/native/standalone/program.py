"""One program as `NAME.h` and `NAME.c`, with its weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from graphc_runtime.backends.native.emit.library import Library, c_text
from graphc_runtime.backends.native.generator import prepared
from graphc_runtime.backends.native.standalone.builds import Build, build_variant
from graphc_runtime.backends.native.standalone.header import header
from graphc_runtime.backends.native.standalone.interface import Interface, Origin
from graphc_runtime.backends.native.standalone.needs import need_at
from graphc_runtime.backends.native.standalone.sessions import Sessions, initial_values, unpacking
from graphc_runtime.backends.native.standalone.spelling import FLAGS, MARK, comment
from graphc_runtime.backends.native.standalone.variants import (
    AVX2,
    AVX512,
    PLAIN,
    VECTOR_VARIANTS,
    Variant,
    by_variant,
    selection,
)
from graphc_runtime.backends.native.standalone.weights import Weights
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.exporting import replicas_in_c
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import deep_recursion

_MOST_BUILT_IN_BYTES = 1 << 20
_COST_OF_A_SHORT_RUN = 2000
_LEAST_GAIN_OF_WIDTH = 1.5

Contents: TypeAlias = Iterable[bytes | memoryview]


class Bytes(NamedTuple):
    """On the machine that needs `most`, and on one without vectors."""

    most: int
    plain: int

    @staticmethod
    def of(variants: Iterable[int]) -> Bytes:
        plain, *others = variants
        return Bytes(max([plain, *others]), plain)


class Settings(NamedTuple):
    vectors: Sequence[Variant] = VECTOR_VARIANTS
    threads: int = 1
    has_weights_file: bool | None = None
    """By default, if they are large."""


def _gains_little(wide: Build | None, narrow: Build | None) -> bool:
    """A short run mostly waits for its instructions, and the widest take longest."""
    if not (wide and narrow and isinstance(wide.cost, int) and isinstance(narrow.cost, int)):
        return False
    return narrow.cost < min(_COST_OF_A_SHORT_RUN, _LEAST_GAIN_OF_WIDTH * wide.cost)


class StandaloneProgram:
    def __init__(self, ir: Ir, name: str, origin: Origin, settings: Settings) -> None:
        if ir.target.replicas > 1:
            raise SpecError(replicas_in_c(ir.target.replicas).diagnostics)
        flat = prepared(ir)
        self.interface, self.name = Interface(ir, name, origin, first_findings(flat.graphs)), name
        self.threads, self._weights = settings.threads, Weights()
        variants = [PLAIN, *settings.vectors]
        self._initial = initial_values(self.interface, variants, self._weights)
        self._builds = {
            variant: build_variant(flat, self.interface, variant, settings.threads, self._weights)
            for variant in variants
        }
        if _gains_little(self._builds.get(AVX512), self._builds.get(AVX2)):
            del self._builds[AVX512]
        self.weights_bytes = Bytes.of(map(self._weights.bytes_for, self._builds))
        is_large, has_file = (
            self.weights_bytes.most > _MOST_BUILT_IN_BYTES,
            settings.has_weights_file,
        )
        has_file = is_large if has_file is None else has_file
        self.weights_file_bytes = self._weights.file_bytes if has_file else None

    def memory_at(self, sizes: Mapping[str, int]) -> Bytes:
        """For a run with just these sizes."""
        with deep_recursion():
            builds = self._builds.values()
            return Bytes.of(x.session_bytes + need_at(x.arena_bytes, sizes) for x in builds)

    def files(self) -> dict[str, Contents]:
        with deep_recursion():
            source = self._source()
        files: dict[str, Contents] = {
            f"{self.name}.h": [
                header(self.interface, self._builds, self.weights_file_bytes).encode()
            ],
            f"{self.name}.c": [source.encode()],
        }
        if self.weights_file_bytes:
            files[f"{self.name}.weights"] = self._weights.file()
        return files

    def _source(self) -> str:
        builds, is_built_in = self._builds, not self.weights_file_bytes
        digest = None if is_built_in else self._weights.digest
        sessions = Sessions(self.interface, builds, self._initial, digest)
        functions = [*sessions.definitions()]
        settings = [
            selection(list(builds)),
            *["#define HAS_SIZES"] * bool(builds[PLAIN].measures),
            *[f"#define THREADS {self.threads}"] * (self.threads > 1),
        ]
        title = (
            f"{MARK}. {self.name}.h says how to call it. It needs C11 and libm, and is faster with "
            f"{FLAGS}."
        )
        parts = [
            f'{comment(title)}\n#include "{self.name}.h"',
            *unpacking(self.interface),
            "\n".join(settings),
            c_text("basics.h").strip(),
            sessions.settings(),
            *self._code(functions),
            *(self._weights.definitions(builds) if is_built_in else ()),
            *functions,
        ]
        return "\n\n".join(parts) + "\n"

    def _code(self, functions: Sequence[str]) -> list[str]:
        """What all variants need of the library, and then the plain one and the others, each with
        the rest that it needs."""
        runs = "threads.h" if self.threads > 1 else "one_thread.h"
        files = ["standalone/sessions.h", f"standalone/{runs}"]
        needed = {
            variant: Library(build.machine, files).needed_by([*functions, *build.code])
            for variant, build in self._builds.items()
        }
        plain, *others = needed.values()
        common = Library(self._builds[PLAIN].machine, files).needed_by(functions)
        own = {variant: "\n\n".join(build.code) for variant, build in self._builds.items()}
        if all(library == plain for library in others):
            return [*plain, "/* The program. */", by_variant(own)]

        def section(library: Iterable[str], program: str) -> list[str]:
            rest = (text for text in dict.fromkeys(library) if text not in common)
            return [*rest, "/* The program. */", program]

        return [
            *common,
            "#ifdef USES_PLAIN",
            *section(plain, own.pop(PLAIN)),
            "#else",
            *section((text for library in others for text in library), by_variant(own)),
            "#endif",
        ]
