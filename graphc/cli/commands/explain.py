"""`graphc explain`."""

import textwrap

import click

from graphc.cli.terminal import print_result
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.wording import did_you_mean


@click.command()
@click.argument("topic", required=False, metavar="[CODE|OP|std:NAME]")
def explain(topic: str | None) -> None:
    """Explain a diagnostic's code, such as G0302, an op, or a library, such as std:nn. With
    none, list the codes."""
    from graphc.compiler.sources import standard_library
    from graphc.compiler.vocabulary import FUNCTIONS
    from graphc_schema.diagnostics.manual import manual_pages
    from graphc_schema.ops import SPEC_OPS

    pages = manual_pages()
    if topic is None:
        print_result("".join(f"{page.code}  {page.title}\n" for page in pages.values()))
    elif page := pages.get(topic.upper()):
        print_result(f"{page}\n")
    elif entry := SPEC_OPS.get(topic) or FUNCTIONS.get(topic):
        print_result(f"{entry.signature}\n\n{entry.doc}\n")
    elif topic.startswith(standard_library.SCHEME):
        with raising(SpecError):
            print_result(_summary(topic))
    else:
        hint = (
            did_you_mean(topic, [*pages, *SPEC_OPS, *FUNCTIONS])
            or "`graphc explain` lists the codes"
        )
        raise click.UsageError(printable(f"`{topic}` is neither a code nor an op; {hint}"))


def _summary(address: str) -> str:
    """The signature and the `doc` of each of a library's graphs."""
    from graphc.compiler.report import Report
    from graphc.compiler.resolve.resolver import Resolver
    from graphc.compiler.signatures import graph_signature
    from graphc.compiler.sources.files import Files

    library = Resolver(Files(), Report()).resolve_library(address)
    assert library is not None
    paragraphs = [textwrap.fill(library.main.doc or "", 96)]
    for name, graph in library.public_graphs.items():
        doc = textwrap.indent(textwrap.fill(graph.doc or "", 92), "    ")
        paragraphs.append(f"{graph_signature(name, graph)}\n{doc}")
    return "\n\n".join(paragraphs) + "\n"
