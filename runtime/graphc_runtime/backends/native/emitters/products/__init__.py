"""Products of matrices: of floats, with quantised weights, and within attention."""

from graphc_runtime.backends.native.emit.builder import Emitter
from graphc_runtime.backends.native.emitters.products import attention, matmul, quantised
from graphc_schema.ops.definition import OpDef

EMITTERS: dict[OpDef, Emitter] = attention.EMITTERS | matmul.EMITTERS | quantised.EMITTERS
