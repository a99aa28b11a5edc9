"""Orthogonal factors of matrices."""

from graphc_runtime.backends.native.emit.builder import Emitter
from graphc_schema.ops.definition import OpDef

EMITTERS: dict[OpDef, Emitter] = {}
