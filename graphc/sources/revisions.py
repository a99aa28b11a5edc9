"""The files of a spec as a commit has them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from graphc.sources.files import HUB_SCHEME, Files
from graphc.sources.git import LINK, Entry, Repository
from graphc_runtime.files.root import check_inside
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import Error, IrError
from graphc_schema.diagnostics.span import Source
from graphc_schema.diagnostics.specs.comparing import not_in_revision, not_versioned
from graphc_schema.diagnostics.specs.files import outside_root

_MOST_LINKS = 40


class RevisionFiles(Files):
    """Each file that a build admits is copied into `scratch`, under its whole path. What lies
    beside a copy so stands for what lay beside the file."""

    def __init__(self, repository: Repository, scratch: Path, root: Path | None) -> None:
        super().__init__(root)
        self._repository, self._scratch = repository, scratch
        self._top = repository.root()
        self._children = cache(Entry.children)
        self.warnings: dict[Path, Diagnostic] = {}

    def has(self, path: Path) -> bool:
        return self._entry(self._resolved(path)) is not None

    def copy_of(self, path: Path) -> Path:
        """Of a file that the commit must have, by its absolute path."""
        target = self._resolved(path)
        if self.root and not target.is_relative_to(self.root.resolve()):
            raise outside_root(self._relative(path), self.root)
        entry = self._entry(target)
        if entry is None or entry.is_folder:
            folder = self._entry(target.parent)
            siblings = self._children(folder) if folder and folder.is_folder else ()
            reason = "it is a folder" if entry else "that commit has no such file"
            raise not_in_revision(self._relative(path), self._repository.revision, reason, siblings)
        # A link's imports start at its own folder, and not at its target's.
        copy = self._copy_path(self._resolved(path.parent) / path.name)
        if not copy.exists():
            with write_atomically(copy) as stream:
                entry.write_to(stream)
        return copy

    def admit(self, path: Path) -> Path:
        check_inside(path, None)
        if path.is_relative_to(self._scratch):
            path = self._scratch.anchor / path.relative_to(self._scratch)
        path = path.absolute()
        target, repository = self._resolved(path), self._repository
        is_inside = target.is_relative_to(repository.top)
        if self._entry(target) or (is_inside and not repository.ignores(target)):
            return self.copy_of(path)
        self.warnings[target] = not_versioned(self._relative(path), repository.revision).diagnostic
        return super().admit(target)

    def locate(self, written: str, folder: Path) -> Path:
        if written.startswith(HUB_SCHEME):
            return self._hub_file(written).download()
        return super().locate(written, folder)

    def source(self, path: Path) -> Source:
        source = super().source(path)
        source.name = self.named(source.name)
        return source

    def named(self, text: str) -> str:
        """With `REVISION:PATH` for the path of each copy."""
        copies = f"{self._copy_path(self._repository.top)}{os.sep}"
        return text.replace(copies, f"{self._repository.revision}:")

    def _copy_path(self, path: Path) -> Path:
        return self._scratch.joinpath(*path.parts[1:])

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._repository.top)).as_posix()

    def _entry(self, resolved: Path) -> Entry | None:
        if not resolved.is_relative_to(self._repository.top):
            return None
        entry: Entry | None = self._top
        for name in resolved.relative_to(self._repository.top).parts:
            entry = self._children(entry).get(name) if entry and entry.is_folder else None
        return entry

    def _resolved(self, path: Path) -> Path:
        """Without `..` and links: in the repository those of the commit, elsewhere the disk's."""
        reached, ahead, links = Path(), list(path.parts), 0
        while ahead:
            name = ahead.pop(0)
            reached = reached.parent if name == ".." else reached / name
            if not reached.is_relative_to(self._repository.top):
                reached = Path(os.path.realpath(reached))
            elif (entry := self._entry(reached)) and entry.mode == LINK:
                if (links := links + 1) > _MOST_LINKS:
                    reason = "its links lead in a circle"
                    raise not_in_revision(self._relative(path), self._repository.revision, reason)
                reached, ahead = reached.parent, [*Path(entry.link_target()).parts, *ahead]
        return reached


@contextmanager
def files_at(repository: Repository, root: Path | None) -> Iterator[RevisionFiles]:
    """The copies last as long as the block. An error that leaves it names none of them."""
    with TemporaryDirectory(prefix="graphc-") as scratch:
        files = RevisionFiles(repository, Path(scratch), root)
        try:
            yield files
        except Error as error:
            if not isinstance(error, IrError):
                error.diagnostics[:] = [_renamed(found, files) for found in error.diagnostics]
            raise


def _renamed(found: Diagnostic, files: RevisionFiles) -> Diagnostic:
    if found.span:
        found.span.source.name = files.named(found.span.file)
    notes = tuple(map(files.named, found.notes))
    help = found.help and files.named(found.help)
    return replace(found, message=files.named(found.message), notes=notes, help=help)
