"""One round of mending a document that the models refused.

A misspelt or misplaced key is put right. A wrong entry is taken out, and noted on its section's
origin. So the compiler can go on, and find the mistakes that do not depend on it.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import ErrorDetails

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.reading import missing_key, unknown_key, wrong_form
from graphc_schema.diagnostics.wording import nearest
from graphc_schema.spec.assembly import names_in
from graphc_schema.spec.form_errors import form_fault, holds_misread
from graphc_schema.spec.forms import TAG
from graphc_schema.spec.indentation import (
    MODEL_KEYS,
    NAMING_SECTIONS,
    indent_under_empty_key,
    unindent_section,
)
from graphc_schema.spec.models import FORMAT_VERSION, NODE_KINDS, ExprNode, Graph, Spec, Target
from graphc_schema.spec.origin import Key, Origin

_ENTRY_SECTIONS = (*NAMING_SECTIONS, "imports")
_OTHER_SECTIONS = ("scan", "carry", "next", "stack", "updates", "gradient")
_OPTIONAL_EXTRAS = ("doc", "name", "place", "target")
_HINTS = {
    "elif": "put another `if` under `else`",
    "dtype": "give the dtype and the shape as `type`, as in `type: f32[2, 3]`",
}


class Step(NamedTuple):
    container: Any
    origin: Origin
    key: Key


class Repair:
    def __init__(self, data: Any, origin: Origin) -> None:
        self.data = data
        self.faults: list[Fault] = []
        self._origin = origin
        self._removals: dict[tuple[int, Key], Step] = {}
        self._hopeless = False

    def handle_all(self, errors: Sequence[ErrorDetails]) -> None:
        paths = [self._follow(error) for error in errors]
        # One slip of indentation gives many errors, which go once it is put right.
        for error, (steps, value, origin) in zip(errors, paths, strict=True):
            unknown = error["ctx"]["unknown"] if error["type"] == "keys" else []
            if fault := _reindent(steps, value, origin, unknown):
                self.faults.append(fault)
                return
        for error, path in zip(errors, paths, strict=True):
            self._handle(error, *path)

    def _follow(self, error: ErrorDetails) -> tuple[list[Step], Any, Origin]:
        steps, value, origin = [], self.data, self._origin
        for key in error["loc"]:
            if isinstance(key, str) and key.startswith(TAG):
                continue
            if key == "[key]" or not _holds(value, key):
                break
            steps.append(Step(value, origin, key))
            value, origin = value[key], origin[key]
        return steps, value, origin

    def _handle(self, error: ErrorDetails, steps: list[Step], value: Any, origin: Origin) -> None:
        context = error.get("ctx", {})
        if error["type"] == "keys" and isinstance(value, dict):
            if self._mend_keys(value, origin, context):
                return
        elif error["type"] == "empty":
            empty = origin[context["key"]]
            self.faults.append(wrong_form("an expression", "nothing").at(empty.key))
        elif not holds_misread(value):
            self.faults.append(form_fault(error, origin))
        self._reject(steps)

    def _mend_keys(self, mapping: dict[Any, Any], origin: Origin, context: dict[str, Any]) -> bool:
        """Reads a misspelt key as the one that was meant. Says whether the mapping can stay."""
        model, unknown, missing = context["model"], context["unknown"], context["missing"]
        known, stays = list(model.file_keys()), True
        for key in [key for key in mapping if str(key) in unknown]:
            place, value = origin[key], mapping.pop(key)
            hints = [*known, *NODE_KINDS] if model is ExprNode and missing else known
            fault = unknown_key(str(key), model.noun, list(dict.fromkeys(hints))).at(place.key)
            self.faults.append(fault.helping(_HINTS[key]) if key in _HINTS else fault)
            meant = nearest(str(key).strip(), [name for name in known if name not in mapping])
            if meant and model is not Target and key not in _HINTS:
                mapping[meant[0]], origin.children[meant[0]] = value, place
                missing = [name for name in missing if name != meant[0]]
            elif model in (Spec, Target):
                # It may be a section under a wrong heading, or an entry that lost its indentation.
                origin.rejected += (str(key), *names_in(value))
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

    def _reject(self, steps: list[Step]) -> None:
        if step := _innermost_dispensable(steps):
            self._removals[id(step.container), step.key] = step
        elif steps:
            # A whole section of the file goes, and whatever it names is lost with it.
            container, origin, key = steps[0]
            origin[key].rejected += (*names_in(container[key]), "")
            self._removals[id(container), key] = steps[0]
        else:
            self._hopeless = True

    def finish(self) -> bool:
        by_container: dict[int, list[Step]] = defaultdict(list)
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
                name for index in gone for name in names_in([container[index]]) or [""]
            )
            kept = [index for index in range(len(container)) if index not in gone]
            origin.children = {new: origin[old] for new, old in enumerate(kept)}
            container[:] = [container[index] for index in kept]
        return not self._hopeless


def _reindent(
    steps: Sequence[Step], value: Any, origin: Origin, unknown: Sequence[str]
) -> Fault | None:
    strays = unknown if isinstance(value, dict) else ()
    if strays and (fault := indent_under_empty_key(value, origin, strays)):
        return fault
    for outer, inner in itertools.pairwise(steps):
        if not isinstance(inner.container, dict) or outer.key not in _ENTRY_SECTIONS:
            continue
        # An empty graph is a graph argument, so there it is the strays that fail.
        is_stray = outer.key == "graphs" and inner.key in Graph.file_keys()
        if is_stray or (value is None and inner is steps[-1]):
            strays = [key for key in inner.container if key in MODEL_KEYS]
            if fault := indent_under_empty_key(inner.container, inner.origin, strays):
                return fault
        if fault := unindent_section(outer.container, outer.origin, str(outer.key), inner.key):
            return fault
    return None


def _innermost_dispensable(steps: Sequence[Step]) -> Step | None:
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
