"""Derivatives of a whole program."""

from collections.abc import Iterable, Sequence

from graphc.transforms.jacobians import Between
from graphc.transforms.state import Tape, Transforms
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ops.creation import ZEROS


def differentiate(
    ir: Ir, shared: Transforms, chain: Iterable[tuple[bool, Sequence[int], Sequence[int]]]
) -> None:
    """Makes the program compute the last derivative of a chain, and update nothing. Each says
    whether it goes forwards, and has the positions of its arguments and its results among those of
    the one before. Its seeds become more inputs, and count as the last arguments."""
    main = ir.main
    arguments, results = [*main.inputs, *ir.variables], main.results
    place = Op(ir.next_op_id(), ZEROS, main, (), {})
    for is_forward, by, of in chain:
        xs, ys = [arguments[at] for at in by], [results[at] for at in of]
        seeds = [main.add_derived_input("d.", tensor) for tensor in (xs if is_forward else ys)]
        between = Between(shared, Tape(main), xs, ys, place)
        results = between.jvp(seeds) if is_forward else between.vjp(seeds)
        arguments += seeds
    main.outputs, main.updates = results, {}
    ir.output_labels = [f"d{number}" for number in range(len(results))]
