"""Ops whose results depend on the replica that runs them, or on the others."""

from typing import Any, NamedTuple

from graphc_schema.diagnostics.runs.replicating import uneven_groups, uneven_scatter
from graphc_schema.diagnostics.specs.typing_rules import wrong_dtype
from graphc_schema.ops.attributes import integer_within, one_of, optional
from graphc_schema.ops.axes import broadcasting, inserting, resizing
from graphc_schema.ops.definition import NUMBERS, Attribute, Misfit, OpDef, Operand, Trait, X
from graphc_schema.types import INDEX_SCALAR, DType, TensorInfo
from graphc_schema.types.sizes import equal
from graphc_schema.types.sizes.proofs import granted

_POSITIVE = integer_within(1, DType.I64.bounds[1])
_REPLICAS = (Attribute("replicas", _POSITIVE),)
_GROUPS = Attribute("group_size", optional(_POSITIVE), None), Attribute("stride", _POSITIVE, 1)
_REDUCING = (
    Operand("x", NUMBERS),
    Attribute("op", one_of("sum", "mean", "max", "min", "prod"), "sum"),
    *_GROUPS,
)


class Grouping(NamedTuple):
    """The replicas in groups of `size`, whose members are `stride` apart."""

    replicas: int
    stride: int
    size: int

    @staticmethod
    def of(*, replicas: int, stride: int, group_size: int | None, **_: Any) -> "Grouping":
        """From a collective's attributes."""
        size = group_size or max(1, replicas // stride)
        if replicas % (size * stride):
            raise uneven_groups(replicas, group_size, stride)
        return Grouping(replicas, stride, size)

    @property
    def is_whole(self) -> bool:
        return self.size == self.replicas

    @property
    def groups(self) -> list[range]:
        span = self.size * self.stride
        firsts = (replica for replica in range(self.replicas) if replica % span < self.stride)
        return [range(first, first + span, self.stride) for first in firsts]


def _check_reduction(name: str, x: TensorInfo, op: str) -> None:
    if op == "mean" and not x.dtype.is_float:
        fix = "a mean needs floats: convert it, as in `cast(x, f32)`"
        raise Misfit(wrong_dtype(name, "x", "a float", x, fix), "x")


def _all_reduce(x: TensorInfo, *, op: str, **groups: Any) -> TensorInfo:
    _check_reduction("all_reduce", x, op)
    Grouping.of(**groups)
    return x


def _reduce_scatter(x: TensorInfo, *, op: str, **groups: Any) -> TensorInfo:
    _check_reduction("reduce_scatter", x, op)
    members = Grouping.of(**groups).size
    if not x.shape or not granted(equal(x.shape[0] % members, 0)):
        raise uneven_scatter(x, members)
    return TensorInfo(x.dtype, (x.shape[0] // members, *x.shape[1:]))


REPLICA_INDEX = OpDef(
    "replica_index",
    (),
    lambda replicas: INDEX_SCALAR,
    "The number of this [replica](replicas.md), from 0, as an `i64`.",
    traits={Trait.PER_REPLICA},
    implied=_REPLICAS,
)

ALL_REDUCE = OpDef(
    "all_reduce",
    _REDUCING,
    _all_reduce,
    'Combines the `x` of all replicas, element by element. `op` is `"sum"`, `"mean"`, `"max"`, '
    '`"min"` or `"prod"`. `group_size` and `stride` keep it within [groups](replicas.md#groups).',
    "ai.graphcore.ReplicatedAllReduce:1",
    {Trait.PER_REPLICA, Trait.COLLECTIVE, Trait.FIELDWISE},
    axes=broadcasting,
    implied=_REPLICAS,
)

ALL_GATHER = OpDef(
    "all_gather",
    (X, *_GROUPS),
    lambda x, **groups: TensorInfo(x.dtype, (Grouping.of(**groups).size, *x.shape)),
    "The `x` of each replica of the group, along a new first axis.",
    traits={Trait.PER_REPLICA, Trait.COLLECTIVE, Trait.UNBATCHED},
    axes=lambda x, **groups: inserting({0: Grouping.of(**groups).size}, x),
    implied=_REPLICAS,
)

REDUCE_SCATTER = OpDef(
    "reduce_scatter",
    _REDUCING,
    _reduce_scatter,
    "As `all_reduce`, but each replica keeps only its equal part of the first axis.",
    traits={Trait.PER_REPLICA, Trait.COLLECTIVE, Trait.UNBATCHED},
    axes=lambda x, **attrs: resizing(x, {0: x[0] // Grouping.of(**attrs).size}),
    implied=_REPLICAS,
)
