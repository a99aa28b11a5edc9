"""`external_names`: the last step of lowering gives tensors the names that callers use."""

from collections import Counter
from collections.abc import Mapping, Sequence

from graphc.compiler.report import Report
from graphc.compiler.tree import ExternalName
from graphc_schema.diagnostics.specs.naming import invalid_name, unknown_member
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir


def apply_external_names(ir: Ir, names: Sequence[ExternalName], report: Report) -> None:
    own = {
        "input": list(ir.inputs),
        "output": ir.output_labels,
        "variable": [variable.id for variable in ir.variables],
    }
    renamed = {(name.noun, name.own): name.external for name in names}
    # Inputs and variables are tensors of one graph, so they share their names.
    taken = Counter(
        (noun == "output", renamed.get((noun, name), name)) for noun in own for name in own[noun]
    )
    for name in names:
        if name.own not in own[name.noun]:
            report.add(
                unknown_member(name.own, name.noun, "the spec", own[name.noun]).at(name.span)
            )
        elif not name.external:
            report.add(invalid_name("", "an external name cannot be empty").at(name.span))
        elif taken[name.noun == "output", name.external] > 1:
            reason = f"it stands for both `{name.own}` and another tensor"
            report.add(invalid_name(name.external, reason).at(name.span))
    if not report.has_errors:
        ir.output_labels = [renamed.get(("output", label), label) for label in ir.output_labels]
        ir.sizing_params = {
            renamed.get(("input", name), name): params for name, params in ir.sizing_params.items()
        }
        _rename(ir.main, {name.own: name.external for name in names if name.noun != "output"})


def _rename(main: Graph, ids: Mapping[str, str]) -> None:
    tensors = {main.tensors[old]: new for old, new in ids.items()}
    # All make way first, because two may swap their names.
    for tensor in tensors:
        main.tensors.rename(tensor, main.ir.fresh_tensor_id())
    for tensor, id in tensors.items():
        if id in main.tensors:
            main.tensors.rename(main.tensors[id], main.unique_id(id))
        main.tensors.rename(tensor, id)
