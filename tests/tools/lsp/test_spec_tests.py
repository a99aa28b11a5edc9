"""The keys of a test, in an editor."""

from tests.tools.lsp.editor import CURSOR

SPEC = """\
graphc: 1
imports: {nn: "std:nn"}
graphs:
  scaled:
    params: {gain: 2}
    inputs: [v]
    outputs: {y: gain * v}
tests:
  - graph: %s
    matrix: {gain: [1, 2]}
    inputs: {v: 3}
    expect: {y: %s}
"""


def test_a_graph_is_offered_and_explained(editor, spec):
    assert set(editor.complete(spec, SPEC % (CURSOR, 3))) == {"scaled", "nn"}
    assert editor.hover(spec, SPEC % (f"sc{CURSOR}aled", 3)) == ["scaled(v, *, gain=2) -> y"]


def test_its_data_sees_the_params_of_the_graph(editor, spec):
    offered = editor.complete(spec, SPEC % ("scaled", f"3 * {CURSOR}"))
    assert ("gain" in offered, "v" in offered) == (True, False)
    found = editor.ask("definition", spec, SPEC % ("scaled", f"3 * {CURSOR}gain"))
    assert found.range.start.line == 4


def test_a_wrong_name_is_marked(editor, spec):
    [found] = editor.check(spec, SPEC % ("scald", "null"))
    assert (found.code, found.range.start.line) == ("G0202", 8)
