"""Validates a document against the models, again after each round of repairs."""

from typing import Any, NamedTuple

from pydantic import ValidationError

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.limits import (
    MAX_NESTING,
    MAX_WEAK_BITS,
    integer_too_large,
    nested_too_deeply,
)
from graphc_schema.diagnostics.specs.reading import unknown_format, wrong_form
from graphc_schema.spec.assembly import MISREAD, copy_data, describe_data, values_in
from graphc_schema.spec.forms import FROM_FILE
from graphc_schema.spec.models import FORMAT_VERSION, Spec
from graphc_schema.spec.origin import Document, Origin
from graphc_schema.spec.repair import Repair


class Validated(NamedTuple):
    """`spec` is None where too little is left to go on with."""

    spec: Spec | None
    origin: Origin
    faults: list[Fault]


def validate(document: Document, *, from_file: bool = True) -> Validated:
    data, origin, faults = document.data, document.origin, list(document.faults)
    if isinstance(data, dict) and data.get("graphc") is MISREAD:
        return Validated(None, origin, faults)
    fault = None if from_file else _python_fault(data, origin)
    if fault := fault or _version_fault(data, origin):
        return Validated(None, origin, [*faults, fault])
    while True:
        try:
            spec = Spec.model_validate(data, context=FROM_FILE if from_file else None)
            return Validated(spec, origin, faults)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        origin = origin.unshared()
        repair = Repair(copy_data(data), origin)
        repair.handle_all(errors)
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
    found = describe_data(version).removeprefix("the number ")
    return unknown_format(found).at(origin["graphc"].span)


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
        level = values_in(containers.values())
    return nested_too_deeply("lists and mappings").at(origin.span) if level else None
