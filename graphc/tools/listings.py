"""A program as text, in each of the forms of `graphc build --emit`."""

import json

from graphc_schema.ir.module import Ir


def listing_of(ir: Ir, form: str) -> str:
    if form == "ir":
        return str(ir)
    if form == "json":
        from graphc_schema.ir.formats.digest import digest_of
        from graphc_schema.ir.formats.encoding import Encoder

        return json.dumps({"digest": digest_of(ir), **Encoder().program(ir)}, indent=1) + "\n"
    if form == "c":
        from graphc_runtime.backends.native.generator import source_for_this_machine

        return source_for_this_machine(ir)
    from graphc_runtime.backends.numpy.program import SimulatedProgram

    return SimulatedProgram(ir).source
