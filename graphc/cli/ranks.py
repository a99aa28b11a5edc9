"""`--mpi`: a command as one of several ranks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from graphc.cli.options import Running
from graphc.cli.terminal import status_of
from graphc_schema.diagnostics.errors import Error, IrError

if TYPE_CHECKING:
    from graphc_runtime.replicas.ranks import Ranks


class Rank(NamedTuple):
    communicator: object
    ranks: Ranks

    @property
    def is_first(self) -> bool:
        """Whether this rank is the one that writes files."""
        return self.ranks.index == 0


@contextmanager
def joined_ranks(running: Running) -> Iterator[Rank]:
    """An error on one rank is raised on all, which end with one status. Only the first speaks."""
    from graphc_runtime.backends.registry import find_backend
    from graphc_runtime.replicas.launch import ranks_of, world

    communicator = world() if running.mpi else None
    rank = Rank(communicator, ranks_of(communicator))
    with ExitStack() as stack:
        if not rank.is_first:
            stack.enter_context(_silence())
        with rank.ranks.together("ended the command"):
            # A back end that cannot run is reported before anything is read.
            find_backend(running.backend, running.options)
            yield rank


@contextmanager
def _silence() -> Iterator[None]:
    """A fault in graphc itself still shows its traceback."""
    with (
        Path(os.devnull).open("w", encoding="utf-8", errors="replace") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
    ):
        try:
            yield
        except Error as error:
            if isinstance(error, IrError):
                raise
            raise click.exceptions.Exit(status_of(error)) from None
