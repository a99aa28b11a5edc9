"""From an IR to its loaded libraries, by way of the generator."""

from collections.abc import Sequence
from typing import cast

from graphc_runtime.backends.native.emit.hosts import Place
from graphc_runtime.backends.native.emit.library import c_text
from graphc_runtime.backends.native.emit.timers import Timers
from graphc_runtime.backends.native.emit.unit import ENTRY_POINT
from graphc_runtime.backends.native.generator import generate, machine_for
from graphc_runtime.backends.native.host.cache import library_key, load_libraries
from graphc_runtime.backends.native.host.manifests import Constant, Loaded, Manifest, ManifestEntry
from graphc_runtime.backends.native.host.toolchain import File, Toolchain
from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.measures import MEASURING
from graphc_runtime.files.cache_entries import digest
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array


def build(
    ir: Ir, toolchain: Toolchain, threads: int, entry: ManifestEntry | None, timers: Timers | None
) -> tuple[Loaded, Sequence[Place]]:
    generated = generate(ir, machine_for(toolchain, threads), timers)
    unit, sources = (
        generated.unit,
        (generated.files, [File(c_text("libc.h", "run.h", "host.c"), "-Og")]),
    )
    libraries = load_libraries(toolchain, *sources)
    manifest = Manifest(
        [library_key(toolchain, source) for source in sources],
        ENTRY_POINT,
        MEASURING,
        likely(generated.arena_bytes),
        len(unit.measures),
        generated.result_measures,
        unit.found,
        generated.capacity_measures,
        _digest_of(unit.places),
        unit.in_place,
    )
    constants = [Constant(cast(Array, x.array), x.packed_from) for x in unit.constants]
    # Each run of a collective needs its place.
    if entry and not any(op.is_per_replica for place in unit.places for op in place.ops):
        entry.keep(manifest, constants)
    return Loaded(manifest, libraries, [constant.array for constant in constants]), unit.places


def places_of(ir: Ir, toolchain: Toolchain, threads: int, manifest: Manifest) -> Sequence[Place]:
    """Those of a library that an earlier process built. There are none if the generator now numbers
    them in another way, as it may once graphc has been upgraded under a running process."""
    places = generate(ir, machine_for(toolchain, threads)).unit.places
    return places if _digest_of(places) == manifest.places else ()


def _digest_of(places: Sequence[Place]) -> str:
    facts = [
        (
            [(op.definition.name, op.span and op.span.start) for op in ops],
            requirement and requirement.operand,
        )
        for ops, requirement in places
    ]
    return digest(ascii(facts).encode())
