"""An op by which a run hands values to Python, on the thread that started it."""

from graphc_schema.ops.definition import Arity, OpDef, Operand, Trait

CALL_BACK = OpDef(
    "call_back",
    (Operand("values", shared=False, arity=Arity.REST),),
    lambda *infos, **attrs: (),
    "Calls its `function` with the arrays, which last only until that returns, and the sizes.",
    traits={Trait.SIDE_EFFECT, Trait.PER_REPLICA},
)
