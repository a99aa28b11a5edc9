"""A build as an entry of the cache. It is what a `.gcir` file holds, with the texts and warnings,
and without the weights."""

from collections.abc import Mapping, Sequence

from graphc.caching.arrays import data_in, homes_of
from graphc.compilation import BuildRequest, Compilation
from graphc.sources.files import Files
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.fixes import Fix
from graphc_schema.ir.formats.encoding import Decoder, Encoder, Json, decode_info
from graphc_schema.ir.tensor import Data
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types import Array


@deep_recursion()
@collection_paused()
def encode_build(
    built: Compilation, files: Files
) -> tuple[Json, list[Array], dict[int, Data]] | None:
    """The entry, its blocks, and the weights that it leaves out, by their numbers. None if too much
    of the data is in no file."""
    encoder = Encoder()
    warnings = [
        [x.code, x.message, x.span and encoder.span(x.span), x.label, x.help, x.notes, x.fixes]
        for x in built.warnings
    ]
    program = encoder.program(built.ir)
    if not (found := homes_of(encoder.arrays, files)):
        return None
    homes, blocks = found
    entry = {
        "program": program,
        "texts": [source.text for source in encoder.sources],
        "homes": homes,
        "warnings": warnings,
        "pinned_sizes": built.pinned_sizes,
    }
    return entry, blocks, {at: x for x, at in encoder.arrays.items() if homes[at][0] != "entry"}


@deep_recursion()
@collection_paused()
def decode_build(
    entry: Json,
    blocks: Sequence[Array],
    request: BuildRequest,
    files: Files,
    weights: Mapping[int, Data] = {},
) -> Compilation:
    """`weights` are those that are at hand already."""
    described = zip(entry["homes"], entry["program"]["arrays"], strict=True)
    arrays = [
        weights.get(at) or data_in(home, decode_info(info), files, blocks)
        for at, (home, info) in enumerate(described)
    ]
    decoder = Decoder(entry["program"], arrays, entry["texts"])
    warnings = [
        Diagnostic(
            code,
            "warning",
            message,
            span and decoder.span(span),
            label,
            help,
            tuple(notes),
            tuple(map(Fix._make, fixes)),
        )
        for code, message, span, label, help, notes, fixes in entry["warnings"]
    ]
    return Compilation(decoder.program(), request, warnings, entry["pinned_sizes"])
