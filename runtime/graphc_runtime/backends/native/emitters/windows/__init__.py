"""Convolution and pooling."""

from graphc_runtime.backends.native.emit.builder import Emitter
from graphc_runtime.backends.native.emitters.windows import convolution, pooling
from graphc_schema.ops.definition import OpDef

EMITTERS: dict[OpDef, Emitter] = convolution.EMITTERS | pooling.EMITTERS
