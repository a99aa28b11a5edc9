"""What has changed between two programs: their interface, structure, weights and cost."""

from __future__ import annotations

from collections import Counter
from itertools import starmap

from graphc.compilation import Compilation
from graphc.compiler.queries.written import Written
from graphc.tools.diff.built import built_parts
from graphc.tools.diff.changes import Change, Side, Version
from graphc.tools.diff.cost import costs
from graphc.tools.diff.interface import interface_changes, source_changes
from graphc.tools.diff.report import Diff
from graphc.tools.diff.structure import structure_changes
from graphc.tools.diff.weights import file_changes, weight_changes
from graphc.tools.diff.written import written_parts
from graphc.tools.inspection.weights import weights_of
from graphc.tools.outlines import outlined
from graphc_schema.ir.formats.digest import digest_of

__all__ = ["Diff", "Version", "compare"]

_IN_THE_INTERFACE = {"input", "size", "param"}


def compare(old: Version, new: Version) -> Diff:
    programs = old.compilation, new.compilation
    before, after = (Side(x.name, digest_of(x.compilation.verified_ir())) for x in (old, new))
    is_same = before.digest == after.digest
    # The digest of a library says nothing, since it has no results.
    is_library = not new.compilation.ir.main.results
    if specs := _specs(*programs):
        structure = structure_changes(*map(written_parts, specs))
        structure = [change for change in structure if not _repeats_the_interface(change)]
    else:
        structure = [] if is_same else structure_changes(*(built_parts(x.ir) for x in programs))
    # Beside a `.gcir` file, a spec is seen as one too: optimisation changes the constants.
    outlines = (outlined(x if specs else Compilation(x.ir)) for x in programs)
    weights = [] if is_same and not is_library else weight_changes(*starmap(weights_of, outlines))
    interface = [*interface_changes(*programs), *(source_changes(*specs) if specs else ())]
    interface.sort(key=lambda change: ["callers", "states", None].index(change.breaks))
    if is_library:
        if specs and not weights:
            weights = [x for x in file_changes(*specs) if x.action == "changed"]
        is_same &= not interface and all(x.action == "renamed" for x in (*structure, *weights))
    return Diff(
        before,
        after,
        is_same,
        interface,
        structure,
        ops=_op_changes(*programs),
        weights=weights,
        cost=costs(*programs),
        warnings=[*old.warnings, *new.warnings],
    )


def _specs(old: Compilation, new: Compilation) -> tuple[Written, Written] | None:
    return old.request and new.request and (old.request.spec.written, new.request.spec.written)


def _repeats_the_interface(change: Change) -> bool:
    if change.kind == "order of":
        return change.name in ("inputs", "outputs")
    return change.kind in _IN_THE_INTERFACE and "/" not in change.name and not change.former_name


def _op_changes(old: Compilation, new: Compilation) -> dict[str, tuple[int, int]]:
    before, after = (
        Counter(op.definition.name for graph in side.ir.graphs for op in graph.ops)
        for side in (old, new)
    )
    return {x: (before[x], after[x]) for x in sorted(before | after) if before[x] != after[x]}
