"""The words of a text are remembered, and their places are not."""

import pytest

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.expressions.parser import parse_expression


@pytest.mark.parametrize("text", ["x + )", "x + #"])
def test_a_mistake_is_reported_at_each_new_place(text):
    for first in (10, 20):
        with pytest.raises(Fault) as caught:
            parse_expression(text, lambda a, b, at=first: Span(Source(""), at + a, at + b))
        assert caught.value.diagnostic.span[1:] == (first + 4, first + 5)
