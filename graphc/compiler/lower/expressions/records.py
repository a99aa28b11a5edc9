"""The built-ins that make a record: from fields, or from another with fewer or other fields."""

from __future__ import annotations

from typing import cast

from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.static.values import Record, Value, children, describe, walk
from graphc_schema.diagnostics.specs.naming import input_given_twice, too_few_inputs, unknown_field
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.spec.expressions.syntax import Call, Expr, NamePath


def evaluate_record(cx: Context, call: Call) -> Value:
    if call.arguments:
        fault = wrong_value("fields by name", "an argument by position", "write `record(w=a, b=c)`")
        raise fault.at(call.arguments[0].span)
    return cx.build.growth.measured(Record(_named_fields(cx, call)))


def evaluate_without(cx: Context, call: Call) -> Value:
    whole, *rest = _arguments(cx, call)
    paths = []
    for expr, names in zip(call.arguments[1:], rest, strict=True):
        paths += [_path_in(whole, name, expr) for _, name in walk(names)]
    if not (kept := _kept(whole, paths)).fields:
        raise wrong_value("a record that keeps a field", "one that loses them all")
    return kept


def evaluate_replace(cx: Context, call: Call) -> Value:
    whole, *parts = _arguments(cx, call)
    for expr, part in zip(call.arguments[1:], parts, strict=True):
        with pointing_at(expr.span):
            if not isinstance(part, Record):
                fix = "name the field, as in `replace(r, w=value)`"
                raise wrong_value("a record of new fields", describe(part), fix)
            whole = _replaced(whole, part, ())
    fields = _named_fields(cx, call)
    for keyword in call.keywords:
        with pointing_at(keyword.span):
            whole = _replaced(whole, Record({keyword.name: fields[keyword.name]}), ())
    return cx.build.growth.measured(cast(Record, whole))


def _named_fields(cx: Context, call: Call) -> dict[str, Value]:
    fields: dict[str, Value] = {}
    values = cx.evaluate_all(keyword.value for keyword in call.keywords)
    for keyword, value in zip(call.keywords, values, strict=True):
        if keyword.name in fields:
            raise input_given_twice(call.callee[0], keyword.name).at(keyword.span)
        fields[keyword.name] = value
    return fields


def _arguments(cx: Context, call: Call) -> list[Value]:
    if not call.arguments:
        raise too_few_inputs(call.callee[0], ["r"])
    values = cx.evaluate_all(call.arguments)
    if not isinstance(values[0], Record):
        raise wrong_value("a record", describe(values[0])).at(call.arguments[0].span)
    return values


def _fields(value: Value) -> dict[str, Value]:
    """A list's items count as numbered fields."""
    return dict(children(value) or ())


def _check_field(value: Value, name: str, above: NamePath) -> None:
    if name not in (fields := _fields(value)):
        known = [".".join((*above, field)) for field in fields] or [".".join(above)]
        raise unknown_field(".".join((*above, name)), known)


def _path_in(whole: Value, name: Value, expr: Expr) -> NamePath:
    with pointing_at(expr.span):
        if not isinstance(name, str) and type(name) is not int:
            fix = 'quote it, as in `without(net, "first.w")`'
            raise wrong_value("the name of a field", describe(name), fix)
        path = tuple(str(name).split("."))
        for at, field in enumerate(path):
            _check_field(whole, field, path[:at])
            whole = _fields(whole)[field]
        return path


def _kept(value: Value, dropped: list[NamePath]) -> Record:
    """A record that loses all its fields goes too."""
    fields: dict[str, Value] = {}
    for name, field in _fields(value).items():
        below = [path[1:] for path in dropped if path[0] == name]
        if not below:
            fields[name] = field
        elif all(below) and (rest := _kept(field, below)).fields:
            fields[name] = rest
    return Record(fields, isinstance(value, Record) and value.ordered)


def _replaced(old: Value, new: Value, above: NamePath) -> Value:
    if children(old) is None or not isinstance(new, Record):
        return new
    fields = _fields(old)
    for name, field in new.fields.items():
        _check_field(old, name, above)
        fields[name] = _replaced(fields[name], field, (*above, name))
    return Record(fields, old.ordered) if isinstance(old, Record) else list(fields.values())
