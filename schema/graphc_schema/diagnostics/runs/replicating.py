"""G16: replicas, their collectives, and the MPI ranks that run them."""

from collections.abc import Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import counted


@problem("G1601")
def uneven_scatter(found: object, replicas: int) -> Words:
    return Words(
        f"`reduce_scatter` cannot share {found} equally among {counted(replicas, 'replica')}",
        help=f"give it a first axis whose length is a multiple of {replicas}",
    )


@problem("G1602")
def replicas_too_early(name: str, what: str) -> Words:
    return Words(
        f"`{name}` cannot be used in {what}, which is computed before the replicas start",
        help="use it in a node, an output or an update; `replica_index` may also start a variable",
    )


@problem("G1603")
def replicas_diverged(whereabouts: Sequence[str]) -> Words:
    return Words(
        "not every replica reached this collective",
        help="let all replicas decide alike, as with a condition that comes from `all_reduce`",
        notes=tuple(whereabouts),
    )


@problem("G1604")
def too_many_replicas(count: int, reason: str) -> Words:
    return Words(
        f"cannot run {counted(count, 'replica')} in one process: {reason}",
        help="use fewer, or share them among more ranks with `--mpi`",
    )


@problem("G1605")
def uneven_groups(replicas: int, size: int | None, stride: int) -> Words:
    groups = f"groups of {size}" if size else "groups"
    apart = f" whose members are {stride} apart" * (stride > 1)
    return Words(
        f"cannot divide {counted(replicas, 'replica')} into {groups}{apart}",
        help="`group_size` times `stride` must divide `target.replicas`",
    )


@problem("G1610")
def mpi_unusable(reason: str, fix: str | None = None) -> Words:
    return Words(f"cannot use MPI: {reason}", help=fix)


@problem("G1611")
def uneven_ranks(replicas: int, ranks: int) -> Words:
    return Words(
        f"cannot share {counted(replicas, 'replica')} equally among {counted(ranks, 'rank')}",
        help="`target.replicas` must be a multiple of the number of ranks",
    )


@problem("G1612")
def ranks_differ(whereabouts: Sequence[str]) -> Words:
    return Words(
        "the ranks are not doing the same thing",
        help="give each the same spec, params and back end, and make the same calls on each",
        notes=tuple(whereabouts),
    )


@problem("G1613")
def rank_lost(rank: int, how: str) -> Words:
    return Words(f"rank {rank} {how}")
