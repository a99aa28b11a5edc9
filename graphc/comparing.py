"""`graphc.diff`: finds and builds the two versions that a caller means, and compares them."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from graphc.api import Params, is_compiled, load_lazily
from graphc.authoring.spec import Spec, file_of
from graphc.compilation import BuildRequest, Compilation
from graphc.compiler.queries.resolved import ResolvedSpec, StrPath
from graphc.program import Program
from graphc.sources.files import Files
from graphc.sources.git import Repository
from graphc.sources.revisions import RevisionFiles, files_at
from graphc.tools.diff import Diff, Version, compare
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.specs.comparing import no_file_to_compare
from graphc_schema.spec.readers.text import SPEC_SUFFIXES

Comparable: TypeAlias = Program | Spec | Mapping[str, Any] | StrPath

_SUFFIXES = (*SPEC_SUFFIXES, ".gcir", ".onnx")
# A date in braces, as in `main@{2 days ago 12:00}`, may hold a colon.
_REVISION_AND_PATH = re.compile(r"((?:[^:{]|\{[^}]*\})+):(.+)", re.DOTALL)


def diff(
    old: Comparable,
    new: Comparable,
    params: Params = None,
    *,
    optimize: bool = True,
    root: StrPath | None = None,
) -> Diff:
    """What has changed from `old` to `new`, and whether that breaks callers. Raises `SpecError`.

    Each is a `Program`, a `Spec`, a file, or a string `REVISION:PATH`. A git revision alone stands
    for the other's file as it was then. Each of the `params` goes to the specs that have its name.
    """
    given = {unicodedata.normalize("NFKC", str(key)): x for key, x in (params or {}).items()}
    with raising(SpecError), ExitStack() as held:

        def opened(side: Comparable, address: _Address) -> Program | _InPython | _File:
            if address[0] or isinstance(side, str | os.PathLike):
                return _File(*address, root, held)
            return side if isinstance(side, Program) else _InPython(side, root)

        sides = [*map(opened, (old, new), _addresses(old, new))]
        unbuilt = [side for side in sides if not isinstance(side, Program)]
        # One that neither has goes to both, which refuse it.
        unknown = {key for key in given if not any(key in side.settable for side in unbuilt)}

        def version(side: Program | _InPython | _File) -> Version:
            if isinstance(side, Program):
                return Version(str(side.compilation.path or side.name), side.compilation)
            own = {key: x for key, x in given.items() if key in unknown or key in side.settable}
            return side.version(own, optimize)

        return compare(*map(version, sides))


_Address: TypeAlias = tuple[str | None, Path | str]
"""A revision, or None for the working tree, and a path. A string is one as git reads it."""


def _addresses(old: Comparable, new: Comparable) -> list[_Address]:
    (first, old_path), (second, new_path) = _split(old), _split(new)
    if first and not (old_path or second) and new_path and re.search(r"\.\.(?!/)", first):
        # As for `git diff`, `A...B` starts at the commit where the two parted.
        start, dots, end = re.split(r"(\.\.\.?)", first, maxsplit=1)
        return [(first if dots == "..." else start or "HEAD", new_path), (end or "HEAD", new_path)]
    if not (path := old_path or new_path) and (first or second):
        raise no_file_to_compare(str(old), str(new))
    return [(first, old_path or path), (second, new_path or path)]


def _split(side: Comparable) -> _Address:
    """A file that exists comes before a revision of the same name."""
    if isinstance(side, Program):
        return None, side.compilation.path or ""
    if isinstance(side, Spec | Mapping):
        return None, file_of(side) or ""
    if not isinstance(side, str) or (os.path.exists(side) and not os.path.isdir(side)):  # noqa: PTH110, PTH112
        return None, Path(side)
    if found := _REVISION_AND_PATH.fullmatch(side):
        return found[1], found[2]
    return (None, Path(side)) if not side or side.lower().endswith(_SUFFIXES) else (side, "")


class _InPython:
    def __init__(self, spec: object, root: StrPath | None) -> None:
        self._spec, self._path = ResolvedSpec.from_data(spec, root), file_of(spec)
        self.settable = self._spec.param_names

    def version(self, params: Mapping[str, object], optimize: bool) -> Version:
        compilation = BuildRequest(self._spec, params, optimize).compile()
        compilation.path = self._path
        return Version(str(self._path or "<spec>"), compilation)


class _File:
    """A spec, an ONNX model or a `.gcir` file, in the working tree or in a commit."""

    def __init__(
        self, revision: str | None, path: Path | str, root: StrPath | None, held: ExitStack
    ) -> None:
        self._files, self._path, self._name = Files(root), Path(path), str(path)
        if revision:
            absolute = self._path.absolute()
            folder = Path.cwd() if isinstance(path, str) else absolute.parent
            repository = Repository.around(folder, revision)
            self._files = files = held.enter_context(files_at(repository, self._files.root))
            # git reads a path from the top, unless it starts with a dot.
            if isinstance(path, str) and not path.startswith(("./", "../")):
                from_top = repository.top / path
                absolute = from_top if files.has(from_top) or not files.has(absolute) else absolute
            self._path = files.copy_of(absolute)
            self._name = files.named(str(self._path))

    @cached_property
    def settable(self) -> set[str]:
        if is_compiled(self._path):
            return set(self._compiled({}, False).ir.sizes)
        return ResolvedSpec.from_files(self._path, self._files, {}).param_names

    def version(self, params: Mapping[str, object], optimize: bool) -> Version:
        if is_compiled(self._path):
            return Version(self._name, self._compiled(params, optimize))
        spec = ResolvedSpec.from_files(self._path, self._files, params)
        compilation = BuildRequest(spec, params, optimize).compile()
        compilation.path = self._path
        files = self._files
        warnings = [*files.warnings.values()] if isinstance(files, RevisionFiles) else []
        return Version(self._name, compilation, warnings)

    def _compiled(self, params: Mapping[str, object], optimize: bool) -> Compilation:
        return load_lazily(self._files.admit(self._path), params, optimize=optimize).compilation
