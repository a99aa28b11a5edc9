"""An order of ops that lets updates happen in place."""

import heapq

from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait


def is_update(op: Op) -> bool:
    return Trait.UPDATE in op.definition.traits


def schedule(graph: Graph) -> list[Op]:
    """The graph's order, but an update waits for the other readers of the tensor that it changes,
    unless they need its result. No op may pass one that finds or checks its sizes."""
    if not any(map(is_update, graph.ops)) or any(map(Findings().involve, graph.ops)):
        return graph.ops
    position = {op: index for index, op in enumerate(graph.ops)}
    blockers = {op: len({t for t in op.operands if t.producer}) for op in graph.ops}
    readers = {tensor: len(tensor.consumers) for tensor in graph.tensors.values()}
    ready = [position[op] for op in graph.ops if not blockers[op]]
    waiting: dict[Tensor, list[Op]] = {}
    order = []
    while ready or waiting:
        if ready:
            op = graph.ops[heapq.heappop(ready)]
            if is_update(op) and readers[op.operands[0]] > 1:
                waiting.setdefault(op.operands[0], []).append(op)
                continue
        else:
            tensor = next(iter(waiting))
            op = waiting[tensor].pop()
            if not waiting[tensor]:
                del waiting[tensor]
        order.append(op)
        for tensor in dict.fromkeys(op.operands):
            readers[tensor] -= 1
            if readers[tensor] == 1 and tensor in waiting:
                heapq.heappush(ready, position[waiting.pop(tensor)[0]])
        for tensor in op.outputs:
            for consumer in tensor.consumers:
                blockers[consumer] -= 1
                if not blockers[consumer]:
                    heapq.heappush(ready, position[consumer])
    return order
