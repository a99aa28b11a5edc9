"""The answers to an editor's requests, but for completion."""

from __future__ import annotations

from lsprotocol import types

from graphc.compiler.queries.labels import labels_touching
from graphc.compiler.queries.symbols import expression_at, name_at
from graphc.tools.formatting.rewriting import format_text
from graphc.tools.lsp.client import Client
from graphc.tools.lsp.problems import to_protocol
from graphc.tools.lsp.wording import in_brief, markdown, uri_of
from graphc.tools.lsp.workspace import OpenFile
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.span import Span


def diagnostics(file: OpenFile, client: Client) -> list[types.Diagnostic]:
    return [to_protocol(problem, client.positions) for problem in file.analysis.problems()]


def hover(file: OpenFile, client: Client, params: types.HoverParams) -> types.Hover | None:
    analysis, offset = file.mended, client.positions.offset(file.source, params.position)
    symbol = name_at(analysis, offset) or expression_at(analysis, offset)
    if symbol is None:
        return None
    text = "\n".join(["```", *symbol.code, "```", *(["", symbol.doc] if symbol.doc else [])])
    return types.Hover(markdown(text), client.positions.range(symbol.span))


def definition(
    file: OpenFile, client: Client, params: types.DefinitionParams
) -> types.Location | None:
    analysis, offset = file.mended, client.positions.offset(file.source, params.position)
    # A cursor just after a name is on it too.
    symbol = name_at(analysis, offset) or name_at(analysis, offset - 1)
    if symbol is None or (span := symbol.definition) is None:
        return None
    uri = file.uri if span.source is analysis.source else uri_of(span.file)
    return types.Location(uri, client.positions.range(span)) if uri else None


def inlay_hints(
    file: OpenFile, client: Client, params: types.InlayHintParams
) -> list[types.InlayHint]:
    _, start, end = client.positions.span(file.source, params.range)
    return [
        types.InlayHint(
            client.positions.position(file.source, label.span.end),
            in_brief(label.types),
            kind=types.InlayHintKind.Type,
            padding_left=True,
        )
        for label in labels_touching(file.mended, start, end)
        if start <= label.span.end <= end and not label.typed and label.types
    ]


def quick_fixes(
    file: OpenFile, client: Client, params: types.CodeActionParams
) -> list[types.CodeAction]:
    _, start, end = client.positions.span(file.source, params.range)
    return [
        types.CodeAction(
            fix.title,
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[to_protocol(problem, client.positions)],
            is_preferred=rank == 0,
            edit=types.WorkspaceEdit(
                {file.uri: [types.TextEdit(client.positions.range(place), fix.text)]}
            ),
        )
        for problem in file.analysis.problems()
        if problem.span == problem.diagnostic.span
        and problem.span.start <= end
        and start <= problem.span.end
        for rank, fix in enumerate(problem.diagnostic.fixes)
        if (place := fix.place_in(problem.span))
    ]


def formatting(
    file: OpenFile, client: Client, params: types.DocumentFormattingParams
) -> list[types.TextEdit] | None:
    """A text that cannot be formatted stays as it is. Its diagnostics say why."""
    try:
        text = format_text(file.text, file.source.name)
    except SpecError:
        return None
    whole = client.positions.range(Span(file.source, 0, len(file.source.text)))
    return [] if text == file.text else [types.TextEdit(whole, text)]
