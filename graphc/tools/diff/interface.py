"""What callers and saved states see of a change.

Callers are safe if the new program takes every set of inputs that the old one took, and gives
outputs of the same types for it. That is proved, with the new sizes put in terms of the old.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from graphc.compilation import Compilation
from graphc.compiler.queries.written import Signature, Written
from graphc.tools.diff.changes import Change, changes_between
from graphc_runtime.files.state import can_hold
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.spec.origin import items_of
from graphc_schema.types import Dim, Size, TensorInfo
from graphc_schema.types.sizes import (
    Condition,
    Formula,
    Truth,
    equal,
    fold_formula,
    formula_of,
    negated,
)
from graphc_schema.types.sizes.proofs import witness
from graphc_schema.types.sizes.symbolic import applied


def interface_changes(old: Compilation, new: Compilation) -> Iterator[Change]:
    calls = _Calls(old, new)
    yield from calls.inputs()
    yield from _order("inputs", [*old.inputs], [*new.inputs])
    yield from calls.outputs()
    yield from _order("outputs", [*old.outputs], [*new.outputs])
    yield from calls.sizes()
    yield from calls.premises()
    yield from _variables(old, new)
    yield from _name(old, new)
    targets = (
        {key: spell(x) for key, x in side.ir.target._asdict().items()} for side in (old, new)
    )
    yield from changes_between("target", *targets)


def source_changes(old: Written, new: Written) -> Iterator[Change]:
    """What only two specs show: the params, the lists' places, and the graphs of a library."""
    for name, before in old.places.items():
        yield from _displaced(name, before, new.places[name])
    yield from _params(old, new)
    yield from _graphs(old.offers, new.offers)


def _demanding(change: Change, claim: Truth) -> Change:
    """It breaks callers, unless the claim holds for all the sizes that they could give."""
    if claim is True:
        return change
    sizes = witness(True, claim) if isinstance(claim, Condition) and not claim.found else None
    return change._replace(breaks="callers", note=f"as for {spell_sizes(sizes)}" if sizes else None)


class _Calls:
    def __init__(self, old: Compilation, new: Compilation) -> None:
        self._old, self._new = old, new
        self._dims: dict[str, Dim] = {}
        """What each new size is in a call of the old program."""
        fed = old.inputs
        for name in new.ir.sizes:
            for source, axis in reversed(new.ir.sources_of(name)):
                if source.id in fed and fed[source.id].rank >= source.info.rank:
                    self._dims[name] = fed[source.id].shape[axis - source.info.rank]
                elif source.stored and source.stored.info.shape:
                    self._dims.setdefault(name, source.stored.info.shape[axis])

    def _translated(self, formula: Formula) -> Dim | None:
        """None if the inputs of an old call do not decide it."""

        def apply(symbol: str, left: Dim | None, right: Dim | None) -> Dim | None:
            if left is None or right is None or (symbol in ("//", "%") and right == 0):
                return None
            return applied(symbol, left, right)

        return fold_formula(
            formula, lambda x: x if isinstance(x, int) else self._dims.get(x), apply
        )

    def _is_alike(self, old: TensorInfo, new: TensorInfo) -> Truth:
        same: Truth = (old.dtype, old.rank) == (new.dtype, new.rank)
        for before, after in zip(old.shape, new.shape, strict=False):
            # Callers cannot have relied on a length that data decides.
            if not (isinstance(before, Size) and before.found):
                dim = self._translated(formula_of(after))
                same &= dim is not None and equal(before, dim)
        return same

    def _can_be_left_out(self, tensor: Tensor) -> Truth:
        """A default that is no scalar serves only the runs that it fits."""
        fits: Truth = tensor.has_data
        if tensor.stored and tensor.stored.info.shape:
            for dim, length in zip(tensor.info.shape, tensor.stored.info.shape, strict=True):
                if (wanted := self._translated(formula_of(dim))) is not None:
                    fits &= equal(wanted, length)
        return fits

    def inputs(self) -> Iterator[Change]:
        old, new = ({x.id: x for x in side.ir.main.inputs} for side in (self._old, self._new))
        for name in {**old, **new}:
            before, after = old.get(name), new.get(name)
            change = Change("input", name, _declared(before), _declared(after))
            if before and after:
                claim = self._is_alike(before.ir.fed_info(before), after.ir.fed_info(after))
                if before.stored and not (after.stored and after.stored.info == before.stored.info):
                    claim &= self._serves_as_before(before, after)
            else:
                claim = after is not None and self._can_be_left_out(after)
            if change.old != change.new or claim is not True:
                yield _demanding(change, claim)

    def _serves_as_before(self, before: Tensor, after: Tensor) -> Truth:
        """Whether the new default fits the runs that the old one did."""
        fitted: Truth = True
        for dim, length in zip(before.info.shape, before.require_data().info.shape, strict=False):
            fitted &= equal(dim, length)
        return negated(fitted) | self._can_be_left_out(after)

    def outputs(self) -> Iterator[Change]:
        old, new = self._old.outputs, self._new.outputs
        for name in {**old, **new}:
            before, after = old.get(name), new.get(name)
            change = Change("output", name, _type(before), _type(after))
            claim = before is None or (after is not None and self._is_alike(before, after))
            if change.old != change.new or claim is not True:
                yield _demanding(change, claim)

    def sizes(self) -> Iterator[Change]:
        old, new = self._old.ir.sizes.bounds, self._new.ir.sizes.bounds
        gone = {name: str(bounds) for name, bounds in old.items() if name not in new}
        for name, bounds in new.items():
            dim, claim = self._dims.get(name), cast(Truth, True)
            if dim is not None:
                claim = (dim >= bounds.min) & equal(dim % bounds.multiple_of, 0)
                claim &= bounds.max is None or dim <= bounds.max
            change = Change("size", name, str(old[name]) if name in old else None, str(bounds))
            if name not in old and str(dim) in gone:
                change = change._replace(old=gone.pop(str(dim)), former_name=str(dim))
            if change.old != change.new or change.former_name or claim is not True:
                yield _demanding(change, claim)
        yield from changes_between("size", gone, {})

    def premises(self) -> Iterator[Change]:
        old, new = (
            {premise.margins: premise.text for premise in side.ir.sizes.premises}
            for side in (self._old, self._new)
        )
        yield from (Change("assert", "", text, None) for key, text in old.items() if key not in new)
        for margins, text in new.items():
            claim: Truth = True
            for margin in map(self._translated, margins):
                claim &= margin is not None and margin >= 0
            if margins not in old or claim is not True:
                yield _demanding(Change("assert", "", old.get(margins), text), claim)


def _declared(tensor: Tensor | None) -> str | None:
    return str(tensor.ir.fed_info(tensor)) + ", optional" * tensor.has_data if tensor else None


def _type(info: TensorInfo | None) -> str | None:
    """A size that data decides is named after its text in the spec, which callers do not see."""
    if info is None:
        return None
    dims = ("?" if isinstance(dim, Size) and dim.found else str(dim) for dim in info.shape)
    return f"{info.dtype}[{', '.join(dims)}]"


def _order(name: str, old: Sequence[str], new: Sequence[str]) -> Iterator[Change]:
    """Importers and ONNX runtimes go by position."""
    shared = {*old} & {*new}
    if [x for x in old if x in shared] != [x for x in new if x in shared]:
        yield Change("order of", name, ", ".join(old), ", ".join(new), "callers")


def _displaced(name: str, old: Sequence[str], new: Sequence[str]) -> Iterator[Change]:
    """An entry that is added keeps the order of the others, but may move them. A mapping has no
    places at all."""
    if [x for x in new if x in old] == old != new[: len(old)] or (old[1:] and not new):
        yield Change("order of", name, ", ".join(old), ", ".join(new) or "none", "callers")


def _variables(old: Compilation, new: Compilation) -> Iterator[Change]:
    before, after = old.variables, new.variables
    texts = ({name: str(info) for name, info in side.items()} for side in (before, after))
    for change in changes_between("variable", *texts):
        name = change.name
        loads = name in before and name in after and can_hold(after[name], before[name])
        # A program without variables has saved no state.
        yield change if loads or not before else change._replace(breaks="states")


def _name(old: Compilation, new: Compilation) -> Iterator[Change]:
    """A state belongs to a name. Two files that go by their own are taken for versions of one."""
    follow_files = all(side.path and side.path.stem == side.ir.name for side in (old, new))
    if old.ir.name != new.ir.name and not follow_files:
        yield Change("name", "", old.ir.name, new.ir.name, "states" if old.variables else None)


def _params(old: Written, new: Written) -> Iterator[Change]:
    sizes = {name for name, _, _ in items_of(new.model.sizes, new.origin["sizes"])}
    texts = ({name: spell(x) for name, x in side.params.items()} for side in (old, new))
    for change in changes_between("param", *texts):
        before, after = old.params.get(change.name), new.params.get(change.name)
        kinds = {float if type(x) is int else type(x) for x in (before, after) if x is not None}
        is_fine = change.name in sizes or (after is not None and len(kinds) == 1)
        yield _demanding(change, is_fine)


def _graphs(old: Mapping[str, Signature], new: Mapping[str, Signature]) -> Iterator[Change]:
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if _unspaced(before) != _unspaced(after):
            is_fine = before is None or (after is not None and _takes_all_calls(after, before))
            change = Change("graph", name, before and before.text, after and after.text)
            yield _demanding(change, is_fine)


def _unspaced(signature: Signature | None) -> Signature | None:
    return signature and signature._replace(text=signature.text.replace(" ", ""))


def _takes_all_calls(new: Signature, old: Signature) -> bool:
    keeps_places = new.by_position[: len(old.by_position)] == old.by_position
    keeps_names = new.takes >= old.takes and new.needs <= old.needs
    keeps_types = all(old.types.get(x) == text for x, text in new.types.items() if x in old.takes)
    does_the_same = (new.updates, new.gives) == (old.updates, old.gives)
    return keeps_places and keeps_names and keeps_types and does_the_same
