"""Ops whose results depend on the replica that runs them, or on the others."""

from graphc_schema.diagnostics.runs.replicating import uneven_scatter
from graphc_schema.diagnostics.specs.typing_rules import wrong_dtype
from graphc_schema.ops.attributes import one_of, read_count
from graphc_schema.ops.axes import broadcasting, inserting, resizing
from graphc_schema.ops.definition import NUMBERS, Attribute, Misfit, OpDef, Operand, Trait, X
from graphc_schema.types import INDEX_SCALAR, TensorInfo
from graphc_schema.types.sizes import equal
from graphc_schema.types.sizes.proofs import granted

_REPLICAS = (Attribute("replicas", read_count),)
_REDUCING = (
    Operand("x", NUMBERS),
    Attribute("op", one_of("sum", "mean", "max", "min", "prod"), "sum"),
)


def _check_reduction(name: str, x: TensorInfo, op: str) -> None:
    if op == "mean" and not x.dtype.is_float:
        fix = "a mean needs floats: convert it, as in `cast(x, f32)`"
        raise Misfit(wrong_dtype(name, "x", "a float", x, fix), "x")


def _all_reduce(x: TensorInfo, *, op: str, replicas: int) -> TensorInfo:
    _check_reduction("all_reduce", x, op)
    return x


def _reduce_scatter(x: TensorInfo, *, op: str, replicas: int) -> TensorInfo:
    _check_reduction("reduce_scatter", x, op)
    if not x.shape or not replicas or not granted(equal(x.shape[0] % replicas, 0)):
        raise uneven_scatter(x, replicas)
    return TensorInfo(x.dtype, (x.shape[0] // replicas, *x.shape[1:]))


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
    '`"min"` or `"prod"`.',
    "ai.graphcore.ReplicatedAllReduce:1",
    {Trait.PER_REPLICA, Trait.COLLECTIVE, Trait.FIELDWISE},
    axes=broadcasting,
    implied=_REPLICAS,
)

ALL_GATHER = OpDef(
    "all_gather",
    (X,),
    lambda x, replicas: TensorInfo(x.dtype, (replicas, *x.shape)),
    "The `x` of each replica, along a new first axis.",
    traits={Trait.PER_REPLICA, Trait.COLLECTIVE, Trait.UNBATCHED},
    axes=lambda x, replicas: inserting({0: replicas}, x),
    implied=_REPLICAS,
)

REDUCE_SCATTER = OpDef(
    "reduce_scatter",
    _REDUCING,
    _reduce_scatter,
    "As `all_reduce`, but each replica keeps only its equal part of the first axis.",
    traits={Trait.PER_REPLICA, Trait.COLLECTIVE, Trait.UNBATCHED},
    axes=lambda x, op, replicas: resizing(x, {0: x[0] // replicas}),
    implied=_REPLICAS,
)
