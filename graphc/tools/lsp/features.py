"""The answers to an editor's requests, but for completion."""

from __future__ import annotations

from lsprotocol import types

from graphc.tools.formatting import format_text
from graphc.tools.lsp.client import Client
from graphc.tools.lsp.knowledge.files import uri_of
from graphc.tools.lsp.knowledge.labels import labels_touching
from graphc.tools.lsp.problems import problems_of
from graphc.tools.lsp.wording import in_brief, markdown, types_of
from graphc.tools.lsp.workspace import OpenFile
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.span import Span


def diagnostics(file: OpenFile, client: Client) -> list[types.Diagnostic]:
    return [problem.to_protocol(client.positions) for problem in problems_of(file.analysis)]


def hover(file: OpenFile, client: Client, params: types.HoverParams) -> types.Hover | None:
    symbols, offset = file.symbols, client.positions.offset(file.source, params.position)
    symbol = symbols.name_at(offset) or symbols.expression_at(offset)
    if symbol is None:
        return None
    text = "\n".join(["```", *symbol.code, "```", *(["", symbol.doc] if symbol.doc else [])])
    return types.Hover(markdown(text), client.positions.range(symbol.span))


def definition(
    file: OpenFile, client: Client, params: types.DefinitionParams
) -> types.Location | None:
    symbols, offset = file.symbols, client.positions.offset(file.source, params.position)
    # A cursor just after a name is on it too.
    symbol = symbols.name_at(offset) or symbols.name_at(offset - 1)
    if symbol is None or (span := symbol.definition) is None:
        return None
    uri = file.uri if span.source is symbols.source else uri_of(span.file)
    return types.Location(uri, client.positions.range(span)) if uri else None


def inlay_hints(
    file: OpenFile, client: Client, params: types.InlayHintParams
) -> list[types.InlayHint]:
    _, start, end = client.positions.span(file.source, params.range)
    return [
        types.InlayHint(
            client.positions.position(file.source, label.span.end),
            in_brief(found),
            kind=types.InlayHintKind.Type,
            padding_left=True,
        )
        for label in labels_touching(file.symbols.analysis, start, end)
        if start <= label.span.end <= end and not label.typed and (found := types_of(label.values))
    ]


def quick_fixes(
    file: OpenFile, client: Client, params: types.CodeActionParams
) -> list[types.CodeAction]:
    _, start, end = client.positions.span(file.source, params.range)
    return [
        types.CodeAction(
            fix.title,
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[problem.to_protocol(client.positions)],
            is_preferred=rank == 0,
            edit=types.WorkspaceEdit(
                {file.uri: [types.TextEdit(client.positions.range(place), fix.text)]}
            ),
        )
        for problem in problems_of(file.analysis)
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
