"""Builds a program for the inputs that a user has named."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from graphc.api import is_compiled, load
from graphc.inputs.arguments import read_inputs
from graphc.program import Program
from graphc_runtime.data.intakes import shape_for_build
from graphc_runtime.data.sources import Sources
from graphc_runtime.feeds import Feeds, shapes_of
from graphc_runtime.files.addresses import ROW_SUFFIXES, Address
from graphc_runtime.files.keys import Ranks
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.types import Number, PartialShape


class Named(NamedTuple):
    """Each value is a file or a literal."""

    inputs: Mapping[str, str]
    each: Mapping[str, str]
    batch: int | None
    missing: Number | None


def load_with_inputs(
    path: Path, named: Named, params: Mapping[str, object], *, optimize: bool, root: Path | None
) -> tuple[Program, Feeds, Sources]:
    """The shapes of inputs and batches set the params that stand alone as their dimensions. Sizes
    stay open."""
    if is_compiled(path):
        program = load(path, params, root=root)
        ranks: Ranks = {name: info.rank for name, info in program.inputs.items()}
        own_ranks: Ranks = {name: info.rank for name, info in program.ir.inputs.items()}
        return program, read_inputs(named.inputs, ranks, named.missing), _opened(named, own_ranks)
    from graphc.caching.builds import CachedSpec

    spec = CachedSpec(path, root, params)
    ranks, replicas = spec.outline_of_inputs()
    own_ranks = {name: rank and rank - (name in replicas) for name, rank in ranks.items()}
    feeds, sources = read_inputs(named.inputs, ranks, named.missing), _opened(named, own_ranks)
    shapes: dict[str, PartialShape] = {**shapes_of(feeds)}
    for name, source in sources.by_input.items():
        if (rank := own_ranks.get(name)) is not None:
            shapes[name] = shape_for_build(source, rank, replicas.get(name, 1), named.batch)
    return Program(spec.compile(optimize, shapes)), feeds, sources


def _opened(named: Named, ranks: Ranks) -> Sources:
    """Literals and JSON are read whole."""
    files: dict[str, Any] = {
        name: text
        for name, text in named.each.items()
        if Address.parse(text).suffix in ROW_SUFFIXES
    }
    others = {name: text for name, text in named.each.items() if name not in files}
    with raising(InputError):
        return Sources(files | read_inputs(others, ranks), ranks, named.missing)
