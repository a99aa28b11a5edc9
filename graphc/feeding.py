"""Builds a program for the inputs that a user has named."""

from collections.abc import Mapping
from pathlib import Path

from graphc.api import is_compiled, load
from graphc.inputs.arguments import read_inputs
from graphc.program import Program, program_of
from graphc_runtime.feeds import Feeds, shapes_of
from graphc_schema.diagnostics.errors import SpecError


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
    from graphc.compiler.queries.resolved import ResolvedSpec

    spec = ResolvedSpec.from_path(path, root, params)
    if spec.has_errors:
        raise SpecError(spec.check(params))
    feeds = read_inputs(inputs, spec.input_ranks(params))
    inferred = spec.infer_params(shapes_of(feeds), params)
    program = program_of(spec, {**inferred, **params}, optimize)
    program.compilation.path = path
    return program, feeds
