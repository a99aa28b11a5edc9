"""Builds a program for the inputs that a user has named."""

from collections.abc import Mapping
from pathlib import Path

from graphc.api import is_compiled, load
from graphc.inputs.arguments import read_inputs
from graphc.program import Program
from graphc_runtime.feeds import Feeds, shapes_of


def load_with_inputs(
    path: Path,
    inputs: Mapping[str, str],
    params: Mapping[str, object],
    *,
    optimize: bool,
    root: Path | None,
) -> tuple[Program, Feeds]:
    """Each input is a file or a literal. Their shapes set the params that stand alone as their
    dimensions. Sizes stay open."""
    if is_compiled(path):
        program = load(path, params, root=root)
        return program, read_inputs(inputs, {name: x.rank for name, x in program.inputs.items()})
    from graphc.caching.builds import CachedSpec

    spec = CachedSpec(path, root, params)
    feeds = read_inputs(inputs, spec.ranks_of_inputs())
    return Program(spec.compile(optimize, shapes_of(feeds))), feeds
