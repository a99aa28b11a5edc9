"""Validates a document against the models, and words what is wrong.

A wrong entry is reported, taken out, and noted on its section's origin. The rest is validated
again, so that the compiler can go on and find the mistakes that do not depend on it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from graphc_schema.diagnostics.limits import (
    MAX_NESTING,
    MAX_WEAK_BITS,
    integer_too_large,
    nested_too_deeply,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.reading import (
    missing_key,
    needs_quotes,
    unknown_format,
    unknown_key,
    wrong_form,
)
from graphc_schema.diagnostics.wording import did_you_mean, listing, nearest, shorten
from graphc_schema.spec.assembly import copy_data, describe_data
from graphc_schema.spec.forms import FROM_FILE, TAG, Model
from graphc_schema.spec.models import FORMAT_VERSION, NODE_KINDS, ExprNode, Spec, Target
from graphc_schema.spec.origin import Document, Key, Origin

_EXPECTED = {
    "string_type": "text",
    "string_unicode": "text that is valid Unicode",
    "bool_type": "true or false",
    "int_type": "an integer",
    "float_type": "a number",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "too_long": "one entry in each item of the list",
    "too_short": "one entry in each item of the list",
}
_ENTRY_SECTIONS = (
    "params",
    "inputs",
    "constants",
    "variables",
    "graphs",
    "nodes",
    "outputs",
    "imports",
)
_OTHER_SECTIONS = ("scan", "carry", "next", "stack", "updates")
_OPTIONAL_EXTRAS = ("doc", "name", "place", "target")


class Validated(NamedTuple):
    """`spec` is None where too little is left to go on with."""

    spec: Spec | None
    origin: Origin
    faults: list[Fault]


def validate(document: Document, *, from_file: bool = True) -> Validated:
    data, origin, faults = document.data, document.origin, list(document.faults)
    if fault := (None if from_file else _python_fault(data, origin)) or _version_fault(
        data, origin
    ):
        return Validated(None, origin, [*faults, fault])
    while True:
        try:
            return Validated(
                Spec.model_validate(data, context=FROM_FILE if from_file else None), origin, faults
            )
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        origin = origin.unshared()
        repair = _Repair(copy_data(data), origin)
        for error in errors:
            repair.handle(error)
        faults += repair.faults
        if not repair.finish():
            return Validated(None, origin, faults)
        data = repair.data


def _version_fault(data: Any, origin: Origin) -> Fault | None:
    """Checked first: nothing else can be said of a file in another format."""
    if isinstance(data, Spec):
        return None
    if not isinstance(data, dict):
        return wrong_form("a mapping that holds `graphc: 1`", describe_data(data)).at(origin.span)
    version = data.get("graphc", FORMAT_VERSION)
    if type(version) is int and version == FORMAT_VERSION:
        return None
    return unknown_format(describe_data(version).removeprefix("the number ")).at(
        origin["graphc"].span
    )


def _python_fault(data: Any, origin: Origin) -> Fault | None:
    """What a reader would have refused, in data that came from none."""
    level = [data]
    for _ in range(MAX_NESTING + 1):
        for value in level:
            if isinstance(value, int) and value.bit_length() > MAX_WEAK_BITS:
                return integer_too_large().at(origin.span)
            if isinstance(value, set | frozenset):
                return wrong_form("a list", "a set, which has no order").at(origin.span)
        containers = {id(value): value for value in level if isinstance(value, dict | list | tuple)}
        level = [
            item
            for value in containers.values()
            for item in (value.values() if isinstance(value, dict) else value)
        ]
    return nested_too_deeply("lists and mappings").at(origin.span) if level else None


class _Step(NamedTuple):
    container: Any
    origin: Origin
    key: Key


class _Repair:
    def __init__(self, data: Any, origin: Origin) -> None:
        self.data = data
        self.faults: list[Fault] = []
        self._origin = origin
        self._removals: dict[tuple[int, Key], _Step] = {}
        self._hopeless = False

    def handle(self, error: ErrorDetails) -> None:
        steps, value, origin = [], self.data, self._origin
        for key in error["loc"]:
            if isinstance(key, str) and key.startswith(TAG):
                continue
            if key == "[key]" or not _holds(value, key):
                break
            steps.append(_Step(value, origin, key))
            value, origin = value[key], origin[key]
        context = error.get("ctx", {})
        if error["type"] == "keys" and isinstance(value, dict):
            if self._mend_keys(
                value, origin, context["model"], context["unknown"], context["missing"]
            ):
                return
        elif error["type"] == "empty":
            self.faults.append(
                wrong_form("an expression", "nothing").at(origin[context["key"]].key)
            )
        else:
            self.faults.append(_form_fault(error, origin))
        self._reject(steps)

    def _mend_keys(
        self,
        mapping: dict[Any, Any],
        origin: Origin,
        model: type[Model],
        unknown: list[str],
        missing: list[str],
    ) -> bool:
        """Reads a misspelt key as the one that was meant. Says whether the mapping can stay."""
        known, stays = list(model.file_keys()), True
        for key in [key for key in mapping if str(key) in unknown]:
            place, value = origin[key], mapping.pop(key)
            hints = [*known, *NODE_KINDS] if model is ExprNode and missing else known
            fault = unknown_key(str(key), model.noun, list(dict.fromkeys(hints))).at(place.key)
            self.faults.append(fault)
            meant = nearest(str(key).strip(), [name for name in known if name not in mapping])
            if meant and model is not Target:
                mapping[meant[0]], origin.children[meant[0]] = value, place
                missing = [name for name in missing if name != meant[0]]
            elif model is Spec:
                # It may be a section under a wrong heading, or an entry that lost its indentation.
                origin.rejected += (str(key), *_names_in(value))
            else:
                stays = False
        for key in missing if stays else ():
            meaning = model.model_fields[model.file_keys()[key]].description
            start = origin.span._replace(end=origin.span.start + 1)
            span = start if origin.key == origin.span else origin.key
            self.faults.append(missing_key(key, model.noun, meaning).at(span))
        if model is Spec:
            mapping["graphc"] = FORMAT_VERSION
        return model is Spec or (stays and not missing)

    def _reject(self, steps: list[_Step]) -> None:
        if step := _innermost_dispensable(steps):
            self._removals[id(step.container), step.key] = step
        elif steps:
            # A whole section of the file goes, and whatever it names is lost with it.
            container, origin, key = steps[0]
            origin[key].rejected += (*_names_in(container[key]), "")
            self._removals[id(container), key] = steps[0]
        else:
            self._hopeless = True

    def finish(self) -> bool:
        by_container: dict[int, list[_Step]] = defaultdict(list)
        for step in self._removals.values():
            by_container[id(step.container)].append(step)
        for steps in by_container.values():
            container, origin, _ = steps[0]
            if isinstance(container, dict):
                for step in steps:
                    step.origin.rejected += (str(step.key),)
                    del container[step.key]
                continue
            gone = {step.key for step in steps}
            origin.rejected += tuple(
                name for index in gone for name in _names_in([container[index]]) or [""]
            )
            kept = [index for index in range(len(container)) if index not in gone]
            origin.children = {new: origin[old] for new, old in enumerate(kept)}
            container[:] = [container[index] for index in kept]
        return not self._hopeless


def _innermost_dispensable(steps: Sequence[_Step]) -> _Step | None:
    """The smallest thing on the way to a mistake that the compiler can do without."""
    found, section = None, None
    for step in steps:
        if section is not None:
            found = step if section in _ENTRY_SECTIONS else found
            # In the list form, an item's one key comes next, and names nothing of a model.
            section = "" if isinstance(step.container, list) else None
        elif step is steps[0] and step.key == "tests":
            return steps[1] if len(steps) > 1 else None
        elif step.key in _OPTIONAL_EXTRAS:
            found = step
        elif step.key in _OTHER_SECTIONS or _takes_arguments(step.container):
            section = ""
        elif step.key in _ENTRY_SECTIONS:
            section = str(step.key)
    return found


def _takes_arguments(container: Any) -> bool:
    return isinstance(container, dict) and bool(container.keys() & {"op", "call", "repeat"})


def _holds(container: Any, key: Key) -> bool:
    if isinstance(container, list):
        return isinstance(key, int) and key < len(container)
    return isinstance(container, dict) and key in container


def _names_in(section: Any) -> list[str]:
    if isinstance(section, str):
        return re.findall(r"\w+", section)
    if isinstance(section, list):
        return [
            str(name)
            for item in section
            for name in (
                [item] if isinstance(item, str) else item if isinstance(item, dict) else []
            )
        ]
    return [str(name) for name in section] if isinstance(section, dict) else []


def _form_fault(error: ErrorDetails, origin: Origin) -> Fault:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    span = origin.key if value is None else origin.span
    written = span.source.text[span.start : span.end]
    if kind == "string_type" and re.fullmatch(r"\{\w+\}", written):
        return needs_quotes("braces make a mapping", f'"{written}"').at(span)
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", context["expected"])
        fix = did_you_mean(value, choices) if isinstance(value, str) else None
        return wrong_form(listing(choices, "or"), describe_data(value), fix).at(span)
    if kind == "greater_than_equal":
        return wrong_form(f"a number of at least {context['ge']}", describe_data(value)).at(span)
    expected, fix = (
        error["msg"] if kind == "expected" else _EXPECTED.get(kind, "another kind of value"),
        None,
    )
    if kind == "string_type" and isinstance(value, bool | int | float):
        fix = f'quote it: "{written or value}"'
    elif kind == "too_long":
        return wrong_form(expected, listing(value), "start each entry with its own `- `").at(span)
    elif kind == "list_type" and isinstance(value, str):
        fix = f"write it as a list: `- {shorten(value)}`"
    return wrong_form(expected, describe_data(value), fix).at(span)
