"""What a stand-alone program tells the generator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from graphc_runtime.backends.native.emit.hosts import Host, Place
from graphc_runtime.backends.native.standalone.interface import Interface
from graphc_runtime.backends.native.standalone.spelling import in_comment
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ir.places import found_at, located
from graphc_schema.types import Array
from graphc_schema.types.sizes import Sizes

_LONGEST_QUOTE = 72


class StandaloneHost(Host):
    linkage = "static "
    is_standalone = True

    def __init__(self, interface: Interface, threads: int) -> None:
        super().__init__()
        self._interface = interface
        # One thread's failure is all that stops a run.
        self.polls = threads > 1

    def failing(self, place: Place, value: str) -> str:
        if place.requirement is None:
            return "return 1;"
        fault = reduce(located, place.ops, place.requirement.failure(None))
        if is_in_library(fault.diagnostic.span):
            fault = found_at(fault, place.ops[-1])
        status = self._interface.status(fault.diagnostic.message, fault.diagnostic.span)
        return f"return fail(run, {status});"

    def rooms_for(self, sizes: Sizes, found: Sequence[str]) -> Sequence[str]:
        return list(self._interface.rooms)

    def outgrown(self) -> str:
        return f"return fail(run, {self._interface.name}_NO_MEMORY);"

    def overflowing(self) -> str:
        return f"return fail(run, {self._interface.name}_NO_CAPACITY);"

    def comment_on(self, span: Span) -> str:
        text = " ".join(span.source.line_text(span.line).split())
        place = self._interface.place(span)
        return in_comment(f"{place}: {shorten(text, _LONGEST_QUOTE)}" if text else place)

    def laid_out(self, constant: Array) -> Array:
        """Without gaps, so that none of the weight that it is a part of is written with it."""
        distinct = constant[tuple(slice(None if step else 1) for step in constant.strides)]
        order = np.argsort([-abs(step) for step in constant.strides], kind="stable")
        dense = np.ascontiguousarray(distinct.transpose(order)).transpose(np.argsort(order))
        return np.broadcast_to(dense, constant.shape)
