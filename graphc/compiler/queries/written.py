"""A spec as its author wrote it, for a tool that compares two."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphc.compiler.queries.callees import declared_type, graph_signature
from graphc.compiler.tree import GraphTree, Kind, SpecFile
from graphc.sources.files import HUB_SCHEME, Files
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.spec.expressions.syntax import path_of
from graphc_schema.spec.models import Spec
from graphc_schema.spec.origin import Origin


class Signature(NamedTuple):
    """What a call of a graph depends on. It `takes` all its keywords, and `needs` some. Of its
    inputs, it holds some to `types` and `updates` some."""

    text: str
    by_position: Sequence[str]
    takes: frozenset[str]
    needs: frozenset[str]
    types: Mapping[str, str]
    updates: frozenset[str]
    gives: Sequence[str]


class Written(NamedTuple):
    """`imports` leaves out the standard library, and has a file only under its first alias.
    `params` has the defaults. Only a library `offers` its graphs: it has no outputs of its own.
    `places` has the inputs and the outputs, as far as a list gives them an order. `reads` finds
    each of its local files of data, by its name for those params."""

    model: Spec
    origin: Origin
    imports: Mapping[str, Written]
    params: Mapping[str, object]
    offers: Mapping[str, Signature]
    places: Mapping[str, Sequence[str]]
    reads: Mapping[str, Callable[[], Path]]


def written_form(file: SpecFile, files: Files, seen: set[SpecFile] | None = None) -> Written:
    main, imports, seen = file.main, {}, set() if seen is None else seen
    for alias, other in main.body.imports.items():
        if other and other not in seen and not is_in_library(other.main.definition.span):
            seen.add(other)
            imports[alias] = written_form(other, files, seen)
    params = {param.name: param.default for param in main.params if param.kind is Kind.PARAM}
    offered = {} if main.outputs.entries else file.public_graphs
    offers = {name: _signature(name, graph) for name, graph in offered.items()}
    own = _signature("", main)
    places = {"inputs": own.by_position, "outputs": own.gives if main.outputs.ordered else []}
    reads = {x: partial(files.locate, x, file.folder) for x in _data_files(file, params)}
    return Written(*file.written, imports, params, offers, places, reads)


def _data_files(file: SpecFile, params: Mapping[str, object]) -> Iterator[str]:
    of_tests = {id(entry.data) for test in file.tests for entry in test.inputs}
    for source in file.stored:
        name = "".join(
            part if isinstance(part, str) else str(params.get(".".join(path_of(part) or ())))
            for part in source.file
        )
        if id(source) not in of_tests and not name.startswith(HUB_SCHEME):
            yield name


def _signature(name: str, graph: GraphTree) -> Signature:
    inputs = [each.name for each in graph.inputs]
    needed = [
        *(each for each in graph.inputs if not each.content.default),
        *(each for each in graph.params if each.default is None),
        *graph.graph_arguments,
    ]
    gives = [entry.name for entry in graph.outputs.entries]
    updates = [each.name for each in graph.inputs if graph.updates_input(each)]
    effects = (
        f"{verb} {', '.join(x)}" for verb, x in (("updates", updates), ("gives", gives)) if x
    )
    return Signature(
        " ".join([graph_signature(name, graph).removeprefix(name), *effects]),
        inputs if graph.inputs_ordered else [],
        frozenset(graph.keywords()),
        frozenset(each.name for each in needed),
        {
            each.name: "".join(text.split())
            for each in graph.inputs
            if (text := declared_type(each))
        },
        frozenset(updates),
        gives,
    )
