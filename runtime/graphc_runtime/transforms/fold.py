"""Replaces small computations on constants by their values, and takes branches that are decided.

Needs nothing. Guarantees that only small constants are read or made, and that an op which would
fail stays where it is.
"""

from collections import Counter
from functools import cached_property

from graphc_runtime.transforms.folding import Folder
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir, count_uses
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import Site
from graphc_schema.ir.tensor import Tensor

_LARGEST_FOLDED_BYTES = 16 << 10
_MOST_WORK = 1 << 20


def fold_constants(ir: Ir) -> Ir:
    return _SmallFolder(ir).run()


def _is_small(tensor: Tensor) -> bool:
    return tensor.info.nbytes <= _LARGEST_FOLDED_BYTES


class _SmallFolder(Folder):
    def should_fold(self, op: Op) -> bool:
        return all(map(_is_small, (*op.operands, *op.outputs))) and op.work <= _MOST_WORK

    def should_build_in(self, constant: Tensor, site: Site, formal: Tensor) -> bool:
        # Building a constant into a shared graph would split it.
        return _is_small(constant) and self._uses[formal.graph] == 1

    @cached_property
    def _uses(self) -> Counter[Graph]:
        return count_uses(self.source)
