"""A program whose inputs and results have a row for each replica."""

from collections.abc import Sequence

from graphc_runtime.backends.interface import Backend, Options
from graphc_runtime.backends.registry import backend_named, find_backend
from graphc_runtime.replicas.ranks import Ranks
from graphc_runtime.replicas.team import Team
from graphc_runtime.timeouts import Deadline
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.replicating import mpi_unusable, too_many_replicas, uneven_ranks
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array

_MOST_REPLICAS_IN_A_PROCESS = 1024


class ReplicatedProgram:
    """Compiles one replica's program, and runs this process's share of the replicas with it."""

    def __init__(self, ir: Ir, backend: str | Backend, options: Options, ranks: Ranks) -> None:
        share, left_over = divmod(ir.target.replicas, ranks.size)
        if backend_named(backend).replicates:
            reason = f"the back end `{backend}` runs all the replicas itself"
            raise BackendError(mpi_unusable(reason, "run it as one process").diagnostics)
        if left_over:
            raise BackendError(uneven_ranks(ir.target.replicas, ranks.size).diagnostics)
        if share > _MOST_REPLICAS_IN_A_PROCESS:
            reason = f"the most is {_MOST_REPLICAS_IN_A_PROCESS:,}"
            raise BackendError(too_many_replicas(share, reason).diagnostics)
        self._ir, self._ranks = ir, ranks
        self._replicas = range(ranks.index * share, (ranks.index + 1) * share)
        self._has_rows = [ir.has_replica_axis(t) for t in (*ir.main.inputs, *ir.variables)]
        options = backend_named(backend).divide(options, ranks.cores(), share)
        self._executable = find_backend(backend, options)(ir)

    def run(self, arguments: Sequence[Array], deadline: Deadline) -> Sequence[Array]:
        """The results of all replicas, on every rank. Raises `RunError`."""

        def run_replica(index: int) -> Sequence[Array]:
            pairs = zip(arguments, self._has_rows, strict=True)
            return self._executable.run([x[index, ...] if has_rows else x for x, has_rows in pairs])

        if self._ir.sizes.bounds and self._ranks.size > 1:
            self._agree_on_sizes(arguments, deadline)
        with self._ranks.running(deadline, len(self._replicas)):
            results = Team(self._replicas, self._ranks, deadline).run(run_replica)
            with self._ranks.transferring():
                return [self._ranks.gather(rows) for rows in zip(*results, strict=True)]

    def _agree_on_sizes(self, arguments: Sequence[Array], deadline: Deadline) -> None:
        """Messages carry no shapes: each rank takes the others' arrays to be like its own."""
        sizes = spell_sizes(self._ir.sizes_in([x.shape for x in arguments]))
        with self._ranks.together(f"got inputs with {sizes}", deadline):
            pass

    def close(self) -> None:
        self._executable.close()
