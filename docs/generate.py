"""Writes ops.md from the definitions of the ops. Run it as `python -m docs.generate`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from graphc_schema.ops import FAMILIES
from graphc_schema.ops.definition import ANY, Arity, OpDef, Operand, Trait
from graphc_schema.spec.vocabulary import BUILTIN_VALUES, FUNCTIONS

PAGE = Path(__file__).with_name("ops.md")

INTRODUCTION = """\
# Ops

<!-- Written by `python -m docs.generate` from the ops' definitions. Edit those, not this page. -->

Arguments go by position or by name. The **Tensors** column lists those that are tensors, each with
the dtypes that it takes; a weak number or a list may stand for one. Every other argument must be
[static](language.md#static-values). Tensors that an op combines must have the same dtype; indices,
conditions, labels and seeds have their own. An op marked † also takes
[records](language.md#records), and works on each field.
"""


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _tensors(op: OpDef) -> str:
    """The operands, grouped by the dtypes that they take."""
    groups: dict[str, list[str]] = {}
    for operand in op.operands:
        groups.setdefault(_accepted(operand), []).append(operand.name)
    return "; ".join(f"{_code(names)}: {accepted}" for accepted, names in groups.items())


def _accepted(operand: Operand) -> str:
    accepts = operand.accepts
    dtypes = "any" if accepts is ANY else accepts.description.removeprefix("a ").removeprefix("an ")
    return f"{dtypes} (a list)" if operand.arity is Arity.LIST else dtypes


def _meaning(op: OpDef) -> Iterator[str]:
    yield op.doc
    if op.results:
        yield f"Its results, in order: {_code(op.results)}."
    if op.aliases:
        yield f"Also called {_code(op.aliases)}."
    for parameter in op.parameters:
        if parameter.alias:
            yield f"`{parameter.name}` may be written `{parameter.alias}`."


def _lines() -> Iterator[str]:
    yield INTRODUCTION
    for family, ops in FAMILIES.items():
        yield from (f"## {family}", "", _row("Op", "Tensors", "Meaning"), "|---|---|---|")
        for op in ops:
            if Trait.INTERNAL not in op.traits:
                mark = " †" if Trait.FIELDWISE in op.traits else ""
                yield _row(f"`{op.signature}`{mark}", _tensors(op), " ".join(_meaning(op)))
        yield ""
    yield from ("## Types, records and state", "", _row("Function", "Meaning"), "|---|---|")
    yield from (_row(f"`{function.signature}`", function.doc) for function in FUNCTIONS.values())
    yield from ("", "## Other names", "")
    yield f"{_code(BUILTIN_VALUES)} are weak floats."


def ops_page() -> str:
    return "\n".join(_lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(ops_page(), encoding="utf-8", newline="\n")
    print(f"wrote {PAGE.parent.name}/{PAGE.name}")
