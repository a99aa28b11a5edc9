"""The project's specs, with their spacing mangled, come back the same and build the same."""

import random
import re

import pytest

import graphc
from graphc.tools.formatting.rewriting import format_text
from graphc.tools.formatting.roles import Role, uses_in
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.text import read_source, source_of
from graphc_schema.spec.validation import validate
from tests import ROOT
from tests.corpus import INVALID, VALID, case_name

pytestmark = pytest.mark.slow

SHIPPED = [
    path
    for folder in ("examples", "graphc/std", "benchmarks/workloads")
    for path in sorted((ROOT / folder).glob("*.yaml"))
]
# Strings, numbers and line breaks are matched so that they are passed over.
PIECE = re.compile(
    r"""\\".*?\\"|".*?"|'.*?'|[\d.]+[eE][-+]\d+|.?[ ]*\n\s*.?
    |[ ]*(?P<symbol>\*\*|//|<<|>>|[<>=!]=|[-+*/%@<>=,&|^()\[\]])[ ]*""",
    re.VERBOSE,
)


def mangled(text, name, rng):
    def blanks():
        return " " * rng.choice([0, 0, 1, 3])

    def respace(found):
        if not found["symbol"]:
            return found[0]
        # Blanks at a value's or a line's ends would be YAML's.
        before, after = found.string[: found.start()], found.string[found.end() :]
        if not before.strip() or not after.strip(" ") or after[0] == "\n" or before[-1] == ":":
            return found[0]
        return blanks() + found["symbol"] + blanks()

    spec, origin, _ = validate(read_document(source_of(name, text)))
    uses = uses_in(spec, origin)
    kept = {use.origin.span for use in uses if use.role in (Role.TEXT, Role.ASSERTION)}
    places = {use.origin.span: use.origin.style for use in uses if use.origin.span not in kept}
    for span in sorted(places, key=lambda span: -span.start):
        style = places[span]
        start = text.index("\n", span.start) if style in ("|", ">") else span.start + len(style)
        end = span.end - len(style)
        text = text[:start] + PIECE.sub(respace, text[start:end]) + text[end:]
    return text


@pytest.mark.parametrize("path", VALID + SHIPPED, ids=case_name)
def test_mangled_spacing_is_undone(path, monkeypatch):
    original = read_source(path).text
    messy = mangled(original, path.name, random.Random(path.name))
    tidy = format_text(messy, path.name)
    assert format_text(tidy, path.name) == tidy
    assert tidy.replace(" ", "") == original.replace(" ", "")
    assert tidy == (original if path in SHIPPED else format_text(original, path.name))
    # The rest need files that are fetched or generated.
    if path in VALID or "file:" not in original:
        monkeypatch.chdir(path.parent)
        before, after = (str(graphc.loads(text, optimize=False).ir) for text in (messy, tidy))
        assert before == after


def test_mangling_has_an_effect():
    original = read_source(ROOT / "examples/solver.yaml").text
    messy = mangled(original, "solver.yaml", random.Random(0))
    assert len(set(messy.split("\n")) - set(original.split("\n"))) > 5


@pytest.mark.parametrize("path", INVALID, ids=case_name)
def test_a_wrong_spec_is_refused_for_its_own_errors_or_keeps_them(path, monkeypatch):
    def codes(text):
        with pytest.raises(graphc.SpecError) as raised:
            graphc.loads(text)
        return {(found.code, found.line) for found in raised.value.diagnostics}

    monkeypatch.chdir(path.parent)
    original = read_source(path).text
    try:
        tidy = format_text(original, "<string>")
    except graphc.SpecError as error:
        assert {(found.code, found.line) for found in error.diagnostics} <= codes(original)
    else:
        assert tidy == original or codes(tidy) == codes(original)
