"""Ops that move values between devices."""

from graphc_schema.ops.attributes import read_count
from graphc_schema.ops.axes import broadcasting
from graphc_schema.ops.definition import Attribute, OpDef, Trait, X
from graphc_schema.ops.elementwise import same_type

IPU_COPY = OpDef(
    "ipu_copy",
    (X, Attribute("source", read_count), Attribute("destination", read_count)),
    same_type,
    "`x`, on another IPU.",
    "ai.graphcore.IpuCopy:1",
    {Trait.IPU_COPY, Trait.INTERNAL},
    axes=broadcasting,
)
