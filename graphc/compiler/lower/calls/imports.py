"""The scopes of imported files. An alias has one to itself if it has params or variables, or if its
constants are read."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from graphc.compiler.lower.call_stack import OpenCall
from graphc.compiler.lower.coercion import evaluate_type, to_python
from graphc.compiler.lower.context import Context, Frame, pointing_at
from graphc.compiler.lower.tensor_sources import evaluate_varying
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import Record, Value
from graphc.compiler.tree import Alias, Definition, GraphTree, Kind, SpecFile
from graphc_schema.diagnostics.specs.files import not_importable
from graphc_schema.diagnostics.specs.naming import param_not_given
from graphc_schema.ir.provenance import Nesting
from graphc_schema.spec.expressions.syntax import Name, NamePath, Select


def home_of(importer: Context, file: SpecFile, graph: GraphTree, path: NamePath) -> Context:
    """The scope that an imported graph is written in. Its params and constants are built in the
    main graph, when a call first needs them."""
    name, libraries = path[0], importer.build.libraries
    if not ((alias := importer.namespace.aliases.get(name)) and alias.has_scope):
        key = file, file.float_dtype or importer.float_dtype
        home = libraries[key] = libraries.get(key) or _new_home(importer, file, (name,))
    elif name in importer.imports:
        home = importer.imports[name]
    else:
        raise Poisoned
    if graph is not file.main:
        _define_needed(home, file, [graph.definition], f"`{'.'.join(path)}`")
    return home


def _new_home(importer: Context, file: SpecFile, nesting: Nesting) -> Context:
    home = Context(importer.build.main, file.main.body, None, nesting=nesting)
    home.float_dtype = file.float_dtype or importer.float_dtype
    return home


def _define_needed(home: Context, file: SpecFile, roots: Iterable[Definition], what: str) -> None:
    for definition in dependencies_first(roots, home.done):
        if definition in file.main.graph_arguments:
            reason = f"it needs `{definition.name}`, a graph argument of its file"
            raise not_importable(what, reason, "give it a graph argument of its own")
        if definition.kind in (Kind.SIZE, Kind.INPUT):
            reason = f"it reads `{definition.name}`, {definition.kind} of its file"
            raise not_importable(what, reason, "pass that value as an argument")
        if definition.kind is Kind.PARAM and definition.default is None:
            fix = f"set it in the import, as in `{{file: ..., params: {{{definition.name}: ...}}}}`"
            raise param_not_given(definition.name, str(home.nesting[-1])).helping(fix)
        home.done.add(definition)
        home.build.define(home, definition)


def define_alias(cx: Context, definition: Definition) -> None:
    alias: Alias = definition.content
    if not alias.has_scope:
        return
    if cx.parent and alias.owns_variables:
        # This is one call of an imported main graph, whose variables outlast it.
        if (home := cx.parent.imports.get(alias.name)) is None:
            raise Poisoned
        given = cx.values.get((alias.name,)) if alias.record else None
        cx.imports[alias.name] = _with_state(home, alias.file, given, cx.frame) if given else home
        return
    cx.build.growth.add_graph(definition.span)
    home = _new_home(cx, alias.file, (*cx.nesting, alias.name))
    values = cx.evaluate_all(alias.params.values())
    for (param, expr), value in zip(alias.params.items(), values, strict=True):
        with pointing_at(expr.span):
            value = to_python(cx, value, f"param `{param.name}` of `{alias.name}`")
        home.values.put(param.paths[0], value)
        home.done.add(param)
    cx.build.calls.append(OpenCall(alias.name, definition.span, verb="imported"))
    try:
        if alias.owns_variables:
            _define_needed(home, alias.file, alias.file.state, f"the variables of `{alias.name}`")
        for field, parts in alias.read.items():
            for part in parts:
                _define_readable(home, alias.file, part, f"`{alias.name}.{field}`")
    finally:
        cx.build.calls.pop()
    settled = [param for param in alias.file.main.params if param in home.done]
    home.settled = {d: home.values.get(d.paths[0]) for d in chain(settled, *alias.read.values())}
    cx.imports[alias.name] = home


def _define_readable(home: Context, file: SpecFile, part: Definition, what: str) -> None:
    """An input stands for its default. It does not count as built, so no graph can read it."""
    if part.kind is Kind.CONSTANT:
        _define_needed(home, file, [part], what)
        return
    _define_needed(home, file, part.dependencies, what)
    info = part.content.type and evaluate_type(home, part.content.type)
    home.values.put(part.paths[0], evaluate_varying(home, part.content.default, info))


def imported_constant(cx: Context, expr: Select) -> Value:
    """The value of `alias.constant`. None for any other selection."""
    if not isinstance(expr.base, Name):
        return None
    name = expr.base.id
    for context in cx.outwards():
        if name in context.namespace.aliases or name in context.namespace.values:
            alias = context.namespace.find_alias(name)
            if not (alias and expr.field in alias.read):
                break
            if name not in context.imports:
                raise Poisoned
            found, settled = Record(), context.imports[name].settled
            for part in alias.read[expr.field]:
                found.put(part.paths[0], settled[part])
            return found.select(expr.field)
    return None


def state_of(importer: Context, alias: Alias) -> Record:
    """The variables that an alias owns, with those of the file's own imports."""
    if (home := importer.imports.get(alias.name)) is None:
        raise Poisoned
    state = Record()
    for part in alias.file.state:
        if part.kind is Kind.IMPORT:
            state.put((part.content.name,), state_of(home, part.content))
        else:
            state.put(part.paths[0], home.values.get(part.paths[0]))
    return state


def variable_in(home: Context, variable: Definition) -> Value:
    """One of a file's `variables`, or the record of one of its imports."""
    if isinstance(variable.content, Alias):
        return state_of(home, variable.content)
    return home.values.get(variable.paths[0])


def _with_state(home: Context, file: SpecFile, state: Value, frame: Frame) -> Context:
    """The same scope, in which the variables have the values that a call has named."""
    assert isinstance(state, Record)
    other = Context(frame, home.namespace, None, nesting=home.nesting)
    other.float_dtype, other.settled = home.float_dtype, home.settled
    other.done = {*(d for d in home.settled if d in home.done), *file.state}
    for definition, value in home.settled.items():
        other.values.put(definition.paths[0], value)
    for part in file.state:
        if part.kind is Kind.IMPORT:
            name, inner = part.content.name, part.content.file
            other.imports[name] = _with_state(home.imports[name], inner, state.fields[name], frame)
        else:
            other.values.put(part.paths[0], state.get(part.paths[0]))
    return other
