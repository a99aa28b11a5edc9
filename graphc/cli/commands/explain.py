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
    from graphc_schema.diagnostics.manual import manual_pages
    from graphc_schema.ops import SPEC_OPS
    from graphc_schema.spec.vocabulary import FUNCTIONS

    pages = manual_pages()
    if topic is None:
        print_result("".join(f"{page.code}  {page.title}\n" for page in pages.values()))
    elif page := pages.get(topic.upper()):
        print_result(f"{page}\n")
    elif entry := SPEC_OPS.get(topic) or FUNCTIONS.get(topic):
        print_result(f"{entry.signature}\n\n{entry.doc}\n")
    elif summary := _summary(topic):
        print_result(summary)
    else:
        hint = did_you_mean(topic, [*pages, *SPEC_OPS, *FUNCTIONS])
        hint = hint or "`graphc explain` lists the codes"
        raise click.UsageError(printable(f"`{topic}` is neither a code nor an op; {hint}"))


def _summary(address: str) -> str | None:
    """The signature and the `doc` of each of a library's graphs."""
    from graphc.compiler.queries.library import describe_library

    with raising(SpecError):
        library = describe_library(address)
    if library is None:
        return None
    paragraphs = [textwrap.fill(library.doc, 96)]
    for signature, doc in library.graphs.items():
        paragraphs.append(f"{signature}\n{textwrap.indent(textwrap.fill(doc, 92), '    ')}")
    return "\n\n".join(paragraphs) + "\n"
