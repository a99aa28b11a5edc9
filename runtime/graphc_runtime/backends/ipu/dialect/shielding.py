"""Keeps PopART's constant folding from the nodes that it would get wrong."""

from graphc_runtime.backends.ipu.dialect.operators import DOMAIN
from graphc_runtime.backends.onnx.draft import Block, Node, Value


def shield_constant_results(main: Block) -> None:
    """PopART folds nodes on constants away, and then has no node for a subgraph's result. Its first
    pass also folds a `Gather` as if the indices were a vector, so that the next node may not suit
    the result. It does not fold `Nop`."""
    constants: set[Value] = set()
    seen: set[Block] = set()

    def visit(block: Block) -> None:
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            block.nodes.append(node)
            if all(value.data or value in constants for value in filter(None, node.inputs)):
                if _gathers_to_another_rank(node):
                    gathered = Value(node.outputs[0].dtype, "", made_in=block)
                    block.nodes[-1] = node._replace(outputs=[gathered])
                    block.nodes.append(_nop(gathered, node.outputs[0], node))
                elif not node.blocks:
                    constants.update(node.outputs)
            for inner in node.blocks:
                if inner not in seen:
                    seen.add(inner)
                    visit(inner)
                    shield(inner, node)

    def shield(block: Block, site: Node) -> None:
        for at, value in enumerate(block.outputs):
            if value in constants:
                block.outputs[at] = Value(value.dtype, "", value.shape, made_in=block)
                block.nodes.append(_nop(value, block.outputs[at], site))

    visit(main)


def _gathers_to_another_rank(node: Node) -> bool:
    indices = node.inputs[1] if node.type == "Gather" else None
    return indices is not None and len(indices.shape or ()) != 1


def _nop(value: Value, result: Value, beside: Node) -> Node:
    return Node(f"{DOMAIN}.Nop", [value], [result], {}, beside.origin)
