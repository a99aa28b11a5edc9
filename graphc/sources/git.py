"""One commit of a git repository. It is read through git, which alone knows a user's filters, such
as LFS. Neither the working tree nor the index is touched."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from graphc_schema.diagnostics.specs.comparing import git_failed, unknown_revision

FOLDER, LINK, SUBMODULE = "040000", "120000", "160000"

# A hook is given these, and they would hold for a submodule too.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Entry(NamedTuple):
    """A file or a folder of a commit. Its `path` starts at the top of its own `repository`."""

    repository: Repository
    path: PurePosixPath
    mode: str
    id: str

    @property
    def is_folder(self) -> bool:
        return self.mode in (FOLDER, SUBMODULE)

    def children(self) -> dict[str, Entry]:
        repository, path = self.repository, self.path
        if self.mode == SUBMODULE:
            repository, path = repository._replace(top=repository.top / path), PurePosixPath()
            if not (repository.top / ".git").exists():
                reason = f"the submodule `{self.path}` is not checked out"
                raise git_failed(repository.revision, reason)
        entries = {}
        for line in filter(None, repository.ask("ls-tree", "-z", self.id).split("\0")):
            facts, _, name = line.partition("\t")
            mode, _, id = facts.split()
            entries[name] = Entry(repository, path / name, mode, id)
        return entries

    def link_target(self) -> str:
        return self.repository.ask("cat-file", "blob", self.id)

    def write_to(self, stream: IO[bytes]) -> None:
        """As a checkout would write it."""
        self.repository.ask("cat-file", "--filters", f"--path={self.path}", self.id, into=stream)


class Repository(NamedTuple):
    """`revision` is what the user typed, which a failure names."""

    top: Path
    revision: str

    @staticmethod
    def around(folder: Path, revision: str) -> Repository:
        existing = next(x for x in (folder, *folder.parents) if os.path.isdir(x))  # noqa: PTH112
        top = Repository(existing, revision).ask("rev-parse", "--show-toplevel")
        return Repository(Path(top.removesuffix("\n")).resolve(), revision)

    def root(self) -> Entry:
        """`A...B` is the commit at which the two parted."""
        commits = [self._commit(name or "HEAD") for name in self.revision.split("...", 1)]
        if len(commits) > 1:
            commits = self.ask("merge-base", *commits, may_fail=True).split()
        if not commits:
            fault = git_failed(self.revision, "this clone has no commit that both come from")
            raise fault.helping("if it is shallow, fetch the rest with `git fetch --unshallow`")
        return Entry(self, PurePosixPath(), FOLDER, commits[0])

    def ignores(self, path: Path) -> bool:
        return bool(self.ask("check-ignore", "--", str(path), may_fail=True))

    def _commit(self, name: str) -> str:
        verify = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        if commit := self.ask(*verify, may_fail=True).strip():
            return commit
        is_shallow = self.ask("rev-parse", "--is-shallow-repository").strip() == "true"
        refs = self.ask("for-each-ref", "--format=%(refname:short)").split()
        raise unknown_revision(name, is_shallow, refs)

    def ask(self, *arguments: str, into: IO[bytes] | None = None, may_fail: bool = False) -> str:
        try:
            done = subprocess.run(
                ["git", "-C", self.top, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={key: x for key, x in os.environ.items() if key not in _OF_ONE_REPOSITORY},
            )
        except (OSError, ValueError) as error:
            reason = "git is not installed" if isinstance(error, FileNotFoundError) else str(error)
            raise git_failed(self.revision, reason) from None
        if done.returncode and not may_fail:
            first, *rest = os.fsdecode(done.stderr).strip().splitlines() or ["it failed"]
            raise git_failed(self.revision, first.removeprefix("fatal: ")).noting(
                *filter(None, rest)
            )
        return "" if done.returncode else os.fsdecode(done.stdout or b"")
