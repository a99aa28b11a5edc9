"""Calls in place of the library's long scalar functions, where inlining them gains nothing. Each
copy takes the C compiler some 10 ms, and more as they add up."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from graphc_runtime.backends.native.emit.library import Library
from graphc_runtime.backends.native.emit.long.cutting import depth_change, starts_loop
from graphc_runtime.backends.native.kernels.kernel import Machine

MOST_INLINED_OUTSIDE_LOOPS = 4
_MOST_INLINED_CONVERSIONS = 64
_LONGEST_SHORT_TEXT = 250
_CALL = re.compile(r"\b[a-z]\w*_b?[fiu]\d\d?(?=\()")
_CONVERSION = re.compile(r"\b(?:widen|narrow|round)_f16(?=\()")
_SCALAR = r"[fiu]\d+ \w+"


@cache
def _wrapper_of(machine: Machine, name: str) -> str | None:
    texts = Library(machine).needed_by([name])
    header = rf"^INLINE ([fiu]\d+) {name}\(({_SCALAR}(?:, {_SCALAR})*)\)"
    if sum(map(len, texts)) <= _LONGEST_SHORT_TEXT:
        return None
    if not (found := re.search(header, texts[-1], re.MULTILINE)):
        return None
    arguments = ", ".join(parameter.split()[1] for parameter in found[2].split(", "))
    return f"KERNEL {found[1]} @({found[2]}) {{ return {name}({arguments}); }}"


def with_helpers_called(
    lines: Iterable[str], machine: Machine, define: Callable[[str, str], str]
) -> Iterator[str]:
    """In a loop, this is only for many conversions of `f16`, which are no formulas."""
    allowances = {_CALL: MOST_INLINED_OUTSIDE_LOOPS, _CONVERSION: _MOST_INLINED_CONVERSIONS}

    def called(found: re.Match[str]) -> str:
        wrapper = _wrapper_of(machine, found[0])
        allowances[found.re] -= bool(wrapper)
        return define(found[0], wrapper) if wrapper and allowances[found.re] < 0 else found[0]

    depth_in_loop = 0
    for line in lines:
        is_in_loop = depth_in_loop or starts_loop(line)
        depth_in_loop += depth_change(line) if is_in_loop else 0
        yield (_CONVERSION if is_in_loop else _CALL).sub(called, line)
