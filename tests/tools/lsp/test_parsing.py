"""A remembered parse must be the one that the parser would give at the new place."""

import pytest

from graphc.tools.lsp.knowledge import parsing
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.expressions.parser import parse_expression


def locator(first, stretch):
    source = Source("spec.yaml")
    return lambda start, end: Span(source, first + stretch * start, first + stretch * end)


@pytest.mark.parametrize(
    "text",
    [
        "x",
        "[]",
        "[1, 1.0, true, '1', null, f32]",
        "-a.b[0].c ** 2 + f(x, x, k=g())",
        "lib.f(a)[1:, ::-1, ..., None].T if not c else (1, x)",
        "x.at[i, :2].add(y).at[0].set(1)",
        " + ".join("x" * 5_000),
    ],
    ids=lambda text: text[:20],
)
def test_a_moved_expression(text):
    parses = parsing.Parses()
    for locate in (locator(0, 1), locator(70, 1), locator(5, 2)):
        found, expected = parses.parse(text, locate), parse_expression(text, locate)
        assert list(flattened(found)) == list(flattened(expected))


def flattened(tree):
    pending = [tree]
    while pending:
        part = pending.pop()
        if isinstance(part, tuple | list):
            yield type(part), len(part)
            pending += part
        else:
            yield type(part), part


def test_a_mistake_is_reported_at_each_new_place():
    parses = parsing.Parses()
    for first in (10, 20):
        with pytest.raises(Fault) as caught:
            parses.parse("x + )", locator(first, 1))
        assert caught.value.diagnostic.span[1:] == (first + 4, first + 5)


def test_the_text_that_has_gone_unused_the_longest_is_forgotten(monkeypatch):
    parses, locate, parsed = parsing.Parses(most_characters=6), locator(0, 1), []
    for text in ("a+a", "b+b", "a+a", "c+c"):
        parses.parse(text, locate)
    monkeypatch.setattr(
        parsing, "parse_expression", lambda *args: parsed.append(args[0]) or parse_expression(*args)
    )
    for text in ("a+a", "c+c", "b+b"):
        parses.parse(text, locate)
    assert set(parsed) == {"b+b"}
