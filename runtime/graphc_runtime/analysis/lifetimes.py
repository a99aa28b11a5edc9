"""For how long each tensor of a graph is needed, when its ops run in a given order."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor


class Lifetimes:
    """Times are positions in `ops`. The `kept` tensors, such as results, outlive every op.

    `is_view` says whether an op's outputs may lie in the memory of its first operand, which is
    for each back end to know.
    """

    def __init__(
        self,
        ops: Sequence[Op],
        kept: Iterable[Tensor],
        is_view: Callable[[Op], bool] = lambda op: False,
    ) -> None:
        self._ops = ops
        self._is_view = is_view
        self.last_use = {tensor: time for time, op in enumerate(ops) for tensor in op.operands}
        """Has no entry for a tensor that is neither read nor kept."""
        self.last_use.update(dict.fromkeys(kept, len(ops)))
        self.dying = {
            op: [tensor for tensor in dict.fromkeys(op.operands) if self.last_use[tensor] == time]
            for time, op in enumerate(ops)
        }
        """For each op, the operands that nothing needs after it."""

    @cached_property
    def last_seen(self) -> dict[Tensor, int]:
        """When a tensor's memory is last touched, also through views of it."""
        seen = dict(self.last_use)
        for time, op in reversed(list(enumerate(self._ops))):
            ends = [seen.setdefault(tensor, time) for tensor in op.outputs]
            if self._is_view(op):
                seen[op.operands[0]] = max([seen[op.operands[0]], *ends])
        return seen

    def bytes_held(self, sizes: Mapping[Tensor, int]) -> dict[Op, int]:
        """At each op, the sum of the `sizes` of the tensors that are made and still to be seen."""
        made = {op: time for time, op in enumerate(self._ops)}
        changes = [0] * (len(self._ops) + 2)
        for tensor, size in sizes.items():
            changes[made[tensor.producer] if tensor.producer else 0] += size
            changes[self.last_seen.get(tensor, -1) + 1] -= size
        return dict(zip(self._ops, itertools.accumulate(changes), strict=False))
