"""`if` and `switch`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from graphc.compiler.lower.calls.callees import Builtin, Callee, find_graph
from graphc.compiler.lower.coercion import as_condition, common_dtype, evaluate_integer, to_tensor
from graphc.compiler.lower.context import Context, Frame, sides_of
from graphc.compiler.lower.control.branch_results import Arm, has_positions, settled, unify
from graphc.compiler.lower.results import as_result, evaluate_outputs
from graphc.compiler.lower.state import record_update
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import (
    Computed,
    Open,
    Record,
    Value,
    available,
    children,
    with_tensors,
)
from graphc.compiler.static.weak import weak_result
from graphc.compiler.tree import IfTree, InlineTree, NodeTree, Qualified, Repetition, SwitchTree
from graphc_runtime.analysis.effects import Effects
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import missing_else, unchained_updates
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import GREATER_EQUAL, LESS, LOGICAL_AND, WHERE
from graphc_schema.spec.expressions.syntax import Call, Conditional, Constant, GraphName
from graphc_schema.types import INDEX_SCALAR, Dim, DType, Size
from graphc_schema.types.sizes import Condition, Truth

_Choice: TypeAlias = Conditional | IfTree | SwitchTree


class _Branch(NamedTuple):
    role: Role
    tree: NodeTree | None
    case: int = 0
    guard: Truth = True


def evaluate_choice(cx: Context, node: _Choice, weak_dtype: DType | None = None) -> Value:
    """`weak_dtype` is what weak results become if no branch gives a tensor."""
    try:
        if isinstance(node, SwitchTree):
            return _evaluate_switch(cx, node, weak_dtype)
        return _evaluate_if(cx, IfTree(*node), weak_dtype)
    except Fault as fault:
        raise fault.at(node.span) from None


def _evaluate_branch(cx: Context, branch: NodeTree | None, weak_dtype: DType | None) -> Value:
    if isinstance(branch, _Choice):
        return evaluate_choice(cx, branch, weak_dtype)
    return Record() if branch is None else cx.evaluate(branch)


def _evaluate_if(cx: Context, node: IfTree, weak_dtype: DType | None) -> Value:
    value = cx.evaluate(node.condition)
    if isinstance(value, Computed) and value.kind is bool:
        return _evaluate_by_sizes(cx, node, value, weak_dtype)
    branches = [_Branch(Role.THEN, node.then), _Branch(Role.ELSE, node.otherwise)]
    condition = cx.attempt(partial(as_condition, cx, value, node.condition))
    if isinstance(condition, bool):
        return _chosen(cx, node.then if condition else node.otherwise, node, weak_dtype)
    if isinstance(condition, Condition):
        return _evaluate_by_sizes(cx, node, condition, weak_dtype)
    # However a wrong condition is mended, both branches will be built if it cannot be static.
    if not isinstance(condition, Tensor):
        if isinstance(value, Tensor) and not cx.build.statics.is_static(value):
            _build_arms(cx, branches, node.span, weak_dtype)
        raise Poisoned
    arms = _build_arms(cx, branches, node.span, weak_dtype)
    if node.otherwise is None and children(arms[0].value) != []:
        raise missing_else()
    return _join(
        cx,
        arms,
        node.span,
        lambda then, otherwise: cx.add_if(condition, then, otherwise, node.span),
    )


def _evaluate_by_sizes(
    cx: Context, node: IfTree, condition: Condition | Computed, weak_dtype: DType | None
) -> Value:
    """Each branch knows what chose it. A choice between weak values is one itself."""
    guards = sides_of(condition)
    branches = [_Branch(Role.THEN, node.then, 0, guards[0])]
    branches.append(_Branch(Role.ELSE, node.otherwise, 0, guards[1]))
    arms = _build_arms(cx, branches, node.span, weak_dtype, keep_weak=True)
    if node.otherwise is None and children(arms[0].value) != []:
        raise missing_else()
    acts, frames = Effects().has_side_effect, [arm.cx.frame for arm in arms]
    finds = any(Findings().found_within(frame.graph) for frame in frames)
    if not (finds or any(frame.updates or any(map(acts, frame.graph.ops)) for frame in frames)):
        weak = _weak_choice(cx, condition, arms[0].value, arms[1].value, node.span)
        if weak is not None:
            return weak
    test = to_tensor(cx, condition, node.condition.span)
    return _join(cx, arms, node.span, lambda then, other: cx.add_if(test, then, other, node.span))


def _weak_choice(cx: Context, condition: Open, then: Value, otherwise: Value, span: Span) -> Value:
    """None unless both are weak numbers, or like lists or records of those."""
    if all(isinstance(value, int | float | Open) for value in (then, otherwise)):
        return weak_result(WHERE, [condition, then, otherwise], {}, span, cx.frame.known)
    ours, theirs = dict(children(then) or ()), dict(children(otherwise) or ())
    if not ours or [*ours] != [*theirs] or type(then) is not type(otherwise):
        return None
    parts = {name: _weak_choice(cx, condition, ours[name], theirs[name], span) for name in ours}
    if any(part is None for part in parts.values()):
        return None
    return Record(parts, then.ordered) if isinstance(then, Record) else [*parts.values()]


def _as_guards(node: SwitchTree, selector: Size) -> NodeTree:
    """A `switch` on a size is a tree of guards, so that each case knows its number."""

    def choice(condition: Truth, then: NodeTree, otherwise: NodeTree) -> NodeTree:
        return IfTree(node.span, Constant(node.selector.span, condition), then, otherwise)

    def search(first: int, stop: int) -> NodeTree:
        if (middle := (first + stop) // 2) == first:
            return node.cases[first]
        return choice(selector < middle, search(first, middle), search(middle, stop))

    count = len(node.cases)
    return choice((selector >= 0) & (selector < count), search(0, count), node.default)


def _evaluate_switch(cx: Context, node: SwitchTree, weak_dtype: DType | None) -> Value:
    selector, span = evaluate_integer(cx, node.selector, "the value to switch on"), node.span
    if isinstance(selector, int) and 0 <= selector < len(node.cases):
        return _chosen(cx, node.cases[selector], node, weak_dtype)
    if isinstance(selector, int) or not node.cases:
        return _chosen(cx, node.default, node, weak_dtype)
    if isinstance(selector, Size):
        return _evaluate_branch(cx, _as_guards(node, selector), weak_dtype)
    branches = [_Branch(Role.CASE, case, number) for number, case in enumerate(node.cases)]
    branches.append(_Branch(Role.DEFAULT, node.default))

    def test(at: Context, definition: OpDef, bound: int) -> Tensor:
        return at.emit(definition, [selector, at.frame.literal([bound], INDEX_SCALAR)], span).output

    def search(cases: Sequence[Frame], first: int) -> Frame:
        """Halving keeps the nesting shallow, however many cases there are."""
        if len(cases) == 1:
            return cases[0]
        inner, half = cx.moved(cx.part(Role.SEARCH)), len(cases) // 2
        halves = search(cases[:half], first), search(cases[half:], first + half)
        site = inner.add_if(test(inner, LESS, first + half), *halves, span)
        graph = inner.frame.graph
        results, new_values = site.then_branch.split_outputs(site.outputs)
        graph.outputs += results
        for target, value in new_values.items():
            graph.add_update(site.graph_to_parent(target, 0), value)
        return inner.frame

    def select(*frames: Frame) -> IfSite:
        bounds = [test(cx, GREATER_EQUAL, 0), test(cx, LESS, len(node.cases))]
        return cx.add_if(
            cx.emit(LOGICAL_AND, bounds, span).output, search(frames[:-1], 0), frames[-1], span
        )

    return _join(cx, _build_arms(cx, branches, span, weak_dtype), span, select)


def evaluate_inline(cx: Context, node: InlineTree) -> Value:
    inner = cx.enter(node.body)
    inner.define_all()
    return as_result(node.outputs, evaluate_outputs(inner, node.outputs))


def _chosen(
    cx: Context, branch: NodeTree | None, node: IfTree | SwitchTree, weak_dtype: DType | None
) -> Value:
    """The one branch that is built. Its results are labelled as they would be at run time."""
    cx.build.static_choices += 1
    value = _evaluate_branch(cx, branch, weak_dtype)
    if not has_positions(value):
        return value
    labels, results = _labels(cx, node), dict(children(value) or ())
    if len(labels) < 2 or len(labels) != len(results) or set(labels) == results.keys():
        return value
    return Record(dict(zip(labels, results.values(), strict=True)), ordered=True)


def _labels(cx: Context, node: NodeTree) -> Sequence[str]:
    """The labels of a node's ordered results, where its text shows them."""
    match node:
        case IfTree() | Conditional():
            return _labels(cx, node.then)
        case SwitchTree():
            return _labels(cx, node.cases[0] if node.cases else node.default)
        case Qualified():
            return _labels(cx, node.node)
        case Repetition():
            return _labels(cx, node.call)
        case InlineTree():
            outputs = node.outputs
        case Call() if node.kind != "op" and (found := find_graph(cx, node.callee)):
            graph, home = found
            if graph.is_argument:
                passed = home.graphs.get(graph.name)
                if isinstance(passed, Builtin) and passed.name in SPEC_OPS:
                    return SPEC_OPS[passed.name].results or ()
                graph = passed.graph if isinstance(passed, Callee) else graph
            outputs = graph.outputs
        case Call(_, ("vmap",), _, [GraphName(_, path), *_]):
            return _labels(cx, node._replace(callee=path, kind=None))
        case Call() if node.callee[0] in SPEC_OPS:
            return SPEC_OPS[node.callee[0]].results or ()
        case _:
            return ()
    return list(dict.fromkeys(e.path[0] for e in outputs.entries)) if outputs.ordered else ()


def _build_arms(
    cx: Context,
    branches: Sequence[_Branch],
    span: Span,
    weak_dtype: DType | None,
    keep_weak: bool = False,
) -> list[Arm]:
    """A branch that is itself a choice comes last, so that in `x if a else (1 if b else 2)` its
    weak results can take the others' dtype."""
    arms: dict[int, Arm] = {}
    joined: dict[tuple[Dim, ...], Dim] = {}
    for at in sorted(range(len(branches)), key=lambda at: isinstance(branches[at].tree, _Choice)):
        role, tree, case, guard = branches[at]
        inner = cx.moved(cx.part(role, cx.frame.frozen, case, guard))
        value = inner.attempt(partial(_evaluate_branch, inner, tree, weak_dtype))
        label = inner.frame.graph.origin.keys[-1]
        arms[at] = Arm(label, inner, tree.span if tree else span, value, joined, guard=guard)
        if isinstance(value, Tensor) or (isinstance(value, float) and weak_dtype is None):
            weak_dtype = common_dtype(cx, [value])
    built = [arms[at]._replace(value=available(arms[at].value)) for at in sorted(arms)]
    are_weak = all(isinstance(arm.value, int | float | Open) for arm in built)
    if weak_dtype and are_weak and not keep_weak:
        return [arm._replace(value=settled(arm, weak_dtype)) for arm in built]
    return built


def _join(cx: Context, arms: Sequence[Arm], span: Span, choose: Callable[..., IfSite]) -> Value:
    """Gives all the branches the same outputs: their results, then the variables that any
    updates."""
    results: list[list[Tensor]] = [[] for _ in arms]
    template = unify(arms, results)
    frames = [arm.cx.frame for arm in arms]
    updated = {variable: update for frame in frames for variable, update in frame.updates.items()}
    for frame, tensors in zip(frames, results, strict=True):
        for tensor in tensors:
            frame.graph.add_output(frame.use(tensor))
        for variable, update in updated.items():
            own = frame.updates.get(variable, update._replace(after=update.before))
            if own.before is not update.before:
                last = cx.frame.updates.get(variable, own)
                raise unchained_updates(variable.name, last.node, cx.node, last.span)
            frame.graph.add_update(frame.use(own.before), frame.use(own.after))
    outputs = iter(choose(*frames).outputs)
    value = with_tensors(template, outputs)
    for update, after in zip(updated.values(), outputs, strict=True):
        record_update(cx, update.before, after, span)
    return value
