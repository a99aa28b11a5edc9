"""Between the compiler's offsets and an editor's lines and columns."""

from lsprotocol import types

from graphc_schema.diagnostics.span import Source, Span

_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Positions:
    """An editor counts columns in the code units of an encoding that it has agreed to."""

    def __init__(self, encoding: str = "utf-16") -> None:
        self._codec, self._unit = _UNITS[encoding]

    def position(self, source: Source, offset: int) -> types.Position:
        line, column = source.position(offset)
        return types.Position(line - 1, self._width(source.text[offset - column + 1 : offset]))

    def range(self, span: Span) -> types.Range:
        return types.Range(
            self.position(span.source, span.start), self.position(span.source, span.end)
        )

    def offset(self, source: Source, position: types.Position) -> int:
        """A position beyond its line or the text means the end of it."""
        if position.line >= len(source.line_starts):
            return len(source.text)
        offset, left = source.line_starts[position.line], position.character
        for char in source.line_text(position.line + 1):
            left -= self._width(char)
            if left < 0:
                break
            offset += 1
        return offset

    def span(self, source: Source, range: types.Range) -> Span:
        return Span(source, self.offset(source, range.start), self.offset(source, range.end))

    def _width(self, text: str) -> int:
        return len(text.encode(self._codec, "surrogatepass")) // self._unit
