"""Joins the stores of a block once all of it is written, and it is known where each value lies.

Formulas already fuse an op with its only reader. What is left are values that several read, and
those that a reduction stands between.
"""

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.statements import Block
from graphc_runtime.backends.native.fusion.chains import chains_from
from graphc_runtime.backends.native.fusion.groups import regroup
from graphc_runtime.backends.native.fusion.merging import merged_from


def fuse(build: Builder, block: Block) -> None:
    with build.inside(block):
        for part in (part for statement in block.statements for part in statement.parts):
            if isinstance(part, Block):
                fuse(build, part)
        if build.machine.vector_bytes:
            regroup(build, merged_from)
            regroup(build, chains_from)
