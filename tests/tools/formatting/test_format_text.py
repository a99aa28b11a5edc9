"""What the formatter rewrites, and what it must leave as it is."""

import json
import re

import pytest

import graphc
from graphc.tools.formatting import rewriting
from graphc.tools.formatting.rewriting import format_text
from graphc.tools.formatting.spacing import Gap


def formatted(body):
    result = format_text(f"graphc: 1\n{body}", "spec.yaml")
    assert format_text(result, "spec.yaml") == result
    return result.removeprefix("graphc: 1\n")


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("a+b*c**2//d%e@f", "a + b * c ** 2 // d % e @ f"),
        ("  a  -  - b ", "a - -b"),
        ("- a**- 1e-3", "-a ** -1e-3"),
        ("~ a&b|c^d<<1>>2", "~a & b | c ^ d << 1 >> 2"),
        ("not(a)and(b<=- 1)or[c]!=d", "not (a) and (b <= -1) or [c] != d"),
        ("(a)if(c)else-b", "(a) if (c) else -b"),
        ("nn . f ( a ,b , axis = - 1 , )", "nn.f(a, b, axis=-1,)"),
        ("x [ 1 : - 1 , : : 2 ,... ,i+1 :]", "x[1:-1, ::2, ..., i + 1:]"),
        ("x . at [ i ] . set ( v ) . T-1", "x.at[i].set(v).T - 1"),
        ("r.if-r.in [0]", "r.if - r.in[0]"),
        ("[ [1,2],( 3, ),[ ] ]", "[[1, 2], (3,), []]"),
        ("1  .e", "1 .e"),
        ("f( \"a ,b#  c\" ,'x+\\'y' )", "f(\"a ,b#  c\", 'x+\\'y')"),
        ("\ufb01+\U0001d465*0x_F", "\ufb01 + \U0001d465 * 0x_F"),
    ],
)
@pytest.mark.parametrize(
    "quote",
    [json.dumps, lambda text: "'" + text.replace("'", "''") + "'"],
    ids=["double", "single"],
)
def test_spacing(written, canonical, quote):
    def spec(text):
        if quote is json.dumps:
            return quote({"graphc": 1, "outputs": {"y": text}})
        return f"graphc: 1\noutputs:\n  y: {quote(text)}\n"

    assert format_text(spec(written), "spec") == spec(canonical)
    assert format_text(spec(canonical), "spec") == spec(canonical)


EVERY_PLACE = """\
graphc: 1
name: a+b
doc: a+b
x-notes: a+b
imports: {lib: a+b.yaml}
params: {s: a+b, list: [a+b]}
target: {ipus: @, replicas: @}
place: {ipu: @, pipeline_stage: @, execution_phase: @}
external_names: {inputs: {a: a+b}}
inputs:
  - a: $
  - b: {dtype: f32, shape: [@, 2]}
  - c: {type: $, default: @, doc: a+b}
  - d: {type: {dtype: f32, shape: @}, default: {value: @, type: $}}
constants: {k: @, f: {file: a+b.npz, key: a+b, type: $}, forgot: a/b.npy}
variables: {v: [[@, 1]]}
updates: {v: @}
graphs:
  g: {params: {n: 1, s: text, open: null}, inputs: {x: $}, outputs: [{y: @}, z]}
nodes:
  a: {expr: @, type: $, place: {ipu: @}, doc: a+b}  # a+b
  b: {op: sum, inputs: [@, null], attrs: {axis: @, unknown: a+b}}
  c: {op: einsum, attrs: {subscripts: "a,b->ab"}}
  d: {call: g, inputs: [@], bind: {x: @}, params: {n: @, s: a+b, open: @}}
  e: {repeat: lib.g, times: @, bind: {x: @}, params: {n: a+b}}
  f: {if: @, then: @, else: {nodes: {n: @}, outputs: {y: @}}}
  g: {switch: @, cases: [@, {expr: @}], default: @}
  h:
    loop:
      times: @
      scan: {x: @}
      carry: [{x: @}]
      while: @
      until: @
      next: {x: @}
      stack: {x: @}
      graphs: {g: {params: {n: text, s: 1}}}
      nodes: {inner: {call: g, params: {n: a+b, s: @}}}
outputs: {y: @}
tests:
  - {name: a+b, params: {s: a+b}, inputs: {a: @}, expect: {y: @}, variables: {v: @}}
"""


def test_expressions_and_types_change_everywhere_and_text_nowhere():
    written = EVERY_PLACE.replace("@", "a+b").replace("$", '"f32 [ n+1,2 ]"')
    canonical = EVERY_PLACE.replace("@", "a + b").replace("$", '"f32[n + 1, 2]"')
    assert format_text(written, "spec.yaml") == canonical


@pytest.mark.parametrize(
    "marked",
    [
        "nodes:\n  y: x[1< |>:3,<| >:]<| >+<| >1   # x+1\n",
        "nodes:\n  y: a<| >+<| >b  \n      -<| >f(c,\n\n         d<  |>)\n",
        "nodes:\n  y: >-  # a+b\n    a<| >*<| >b<| >+\n      c<| >*<| >d\n    +<| >e\n",
        "nodes:\n  y: |\n    f(a,<| >b,\n      c<\t| >+ d)\n",
        'nodes:\n  y: "a<| >+ \\\n    b\\t+<| >\\x63<| >*<| >d"\n',
        "nodes:\n  y: + 1\n  z: '+< |>1'\n",
        "nodes:\n  a< |>,<| >p.0,<  | >c,: s\n  'd,<| >e': s\n  ? f,<| >g\n  : s\n",
        "nodes:\n  a,b: s\n  a ,b: s\n",
        "x-a: &a p<| >+<| >q\nx-b: p+q\nnodes: {y: *a, z: [*a, &b r<| >*<| >s, *b]}\n",
        "x-a: &a {expr: p<| >+<| >q, doc: p+q}\nnodes: {y: {<<: *a, type: f32}}\n",
        "doc: &a p+q\nnodes: {y: *a, z: p<| >+<| >q}\n",
        "nodes: {y: &a [p+q]}\nparams: {s: *a}\n",
        "nodes: {y: &a p+q}\nexternal_names: {inputs: {*a : b}}\n",
        "nodes:\n  &k a,b: s\ndoc: *k\n",
        "assert: [&a n>0]\nnodes: {y: *a}\n",
    ],
)
def test_yaml_syntax_survives(marked):
    """`<old|new>` marks each change."""
    old, new = (re.sub(r"<([ \t]*)\|( ?)>", side, marked) for side in (r"\1", r"\2"))
    assert formatted(old) == new


def test_an_assertion_keeps_its_message_and_so_the_ir():
    text = "graphc: 1\ninputs: {x: f32}\nassert: [x>0]\noutputs: {y: x*2}\n"
    result = format_text(text, "spec.yaml")
    assert result == text.replace("x*2", "x * 2")
    assert str(graphc.loads(result).ir) == str(graphc.loads(text).ir)
    assert "x>0" in str(graphc.loads(text).ir)


def test_mixed_line_endings_and_the_byte_order_mark_stay():
    text = "\ufeffgraphc: 1\r\nnodes:\r  a: {}\r\n\r\n  b: {}\n  c: {}\r\n    - 1"
    assert format_text(text.format(*["p+q"] * 3), "s.yaml") == text.format(*["p + q"] * 3)


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("nodes: {y: a+b\n", [2]),
        ("nodez: {y: a+b}\n", [2]),
        ("nodes:\n  y: a+b\n  y: a\n", [4]),
        ("nodes:\n  y: &a a+\n  z: *a\ninputs:\n  x: f32[2\n  w: f32[2 3]\n", [3, 6, 7]),
        ("assert: [a<]\n", [2]),
    ],
)
def test_what_does_not_parse_is_reported(body, lines):
    with pytest.raises(graphc.SpecError) as raised:
        formatted(body)
    assert [diagnostic.line for diagnostic in raised.value.diagnostics] == lines


def test_a_key_that_would_stop_overriding_a_merged_one_is_refused():
    with pytest.raises(graphc.SpecError, match="would not read as the same spec"):
        formatted('nodes:\n  <<: {"a,b": s}\n  a,b: t\n')


@pytest.mark.parametrize("damage", ["", ": ", " #"])
def test_a_faulty_edit_is_caught(monkeypatch, damage):
    text = "graphc: 1\nnodes:\n  y: not a\n"
    gap = Gap(len("not"), len("not "), damage)
    monkeypatch.setattr(rewriting, "wrong_gaps", lambda text, tokens: [gap] * (text == "not a"))
    with pytest.raises(graphc.SpecError, match="would not read as the same spec"):
        format_text(text, "spec.yaml")
