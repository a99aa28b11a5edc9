"""A text is edited to read as other data, and keeps what it can."""

import math
import random
import re

import pytest

from graphc import InputError
from graphc_schema.diagnostics.span import Source
from graphc_schema.spec.assembly import copy_data
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.writing.editing import edited
from graphc_schema.spec.writing.matching import is_same
from graphc_schema.spec.writing.text import as_json_text, as_yaml, for_json


def data_of(text, name="a.yaml"):
    return copy_data(read_document(Source(name, text)).data)


def after(text, change, name="a.yaml"):
    exec(change, {"d": (data := data_of(text, name)), "inf": math.inf})
    return edited(Source(name, text), data)


@pytest.mark.parametrize(
    ("before", "change", "expected"),
    [
        ("a:   1  # one\nb: 0x10\n", "d['a'] = 2", "a:   2  # one\nb: 0x10\n"),
        ("a: 1\n", "d['a'] = 1.0", "a: 1.0\n"),
        ("a: 'x'\nb: \"y\"\n", "d.update(a=\"it's\", b='z')", "a: 'it''s'\nb: \"z\"\n"),
        ("a: x\n", "d['a'] = '1e3'", 'a: "1e3"\n'),
        ("{a: x}", "d['a'] = 'f(x, y)'", '{a: "f(x, y)"}'),
        ("a:  # none\nb: 1", "d['a'] = [1]", "a: [1]  # none\nb: 1"),
        ("a:  # some\n  b: 1\nc: 2", "d['a'] = 3", "a: 3  # some\nc: 2"),
        ("a:\n    b: 1  # b\n# end\n", "d['a']['c'] = 2", "a:\n    b: 1  # b\n    c: 2\n# end\n"),
        ("a: 1\n# on b\nb: 2  # b\nc: 3\n", "del d['b']", "a: 1\nc: 3\n"),
        ("a: 1\n\n# Title\n\nb: 2\nc: 3\n", "del d['b']", "a: 1\n\n# Title\nc: 3\n"),
        ("# File\na: 1\nb: 2\n", "del d['a']", "# File\nb: 2\n"),
        ("a:\n- x  # x\n# on y\n- y\n", "d['a'].reverse()", "a:\n# on y\n- y\n- x  # x\n"),
        ("a:\n- b: 1\n  c: 2\n", "del d['a'][0]['b']", "a:\n- c: 2\n"),
        ("a:\n- x\n\n- y\n", "d['a'].append(3)", "a:\n- x\n\n- y\n\n- 3\n"),
        (
            "a:\n- {n: p, v: 1}  # p\n",
            "d['a'] = [{'n': 'q', 'v': 0}, {'n': 'p', 'v': 2}]",
            "a:\n- n: q\n  v: 0\n- {n: p, v: 2}  # p\n",
        ),
        ("a: [[1, 2],\n    [3, 4]]", "d['a'][1][0] = inf", "a: [[1, 2],\n    [.inf, 4]]"),
        ("a: [\n  x,  # x\n  y  # y\n]", "d['a'].append(1)", "a: [\n  x,  # x\n  y,  # y\n  1\n]"),
        ("a: [b: 1]", "d['a'][0]['c'] = 2", "a: [{b: 1, c: 2}]"),
        ("a: |\n  x\n\nb: 1", "d['a'] = 'y\\nz\\n'", "a: |\n  y\n  z\n\nb: 1"),
        ("a: &v 1\nb: *v\n", "d.update(a=2, b=2)", "a: &v 2\nb: *v\n"),
        ("a: &v 1\nb: *v  # b\n", "d['a'] = 2", "a: &v 2\nb: 1  # b\n"),
        ("a: &v [1]\nb: [*v]\n", "del d['a']", "b: [[1]]\n"),
        ("a: &v {x: 1}\nb: {<<: *v}", "d['b']['x'] = 2", "a: &v {x: 1}\nb: {<<: *v, x: 2}"),
        ("a: &v {x: 1}\nb: {<<: *v}", "d['a']['y'] = 2", "a: &v {x: 1, y: 2}\nb: {x: 1}"),
    ],
)
def test_yaml(before, change, expected):
    assert after(before, change) == expected


@pytest.mark.parametrize(
    ("before", "change", "expected"),
    [
        ('{"a":1.50, "b": 2}', "d['b'] = {'c': inf}", '{"a":1.50, "b": {"c": "inf"}}'),
        ('{"params": {"a": 1}}', "d['params']['a'] = inf", '{"params": {"a": Infinity}}'),
        ('{\n\t"a": 1\n}', "d['b'] = {'c': [1]}", '{\n\t"a": 1,\n\t"b": {\n\t\t"c": [1]\n\t}\n}'),
        ('{\n "a": 1,\n "b": 2\n}', "del d['b']", '{\n "a": 1\n}'),
    ],
)
def test_json(before, change, expected):
    assert after(before, change, "a.json") == expected


def test_what_cannot_be_kept_is_refused():
    with pytest.raises(InputError, match="do not fit"):
        after("a: |+\n  x\n\n", "d['b'] = 1")


AWKWARD = """\
# head
---
a: &a   # 1
  # 2
  x: &x [1, 2,  # 3
    3,]
  y:
  z: >-
    folded

  # 4

  w: {p, q: , r: &r 'it''s'}
b:
- &m
  k: *r  # 5
  l: |
    # text
- - *x
  -
  - [u: 1, v: *a]
-   <<: [*m, *a]
    k: own
      and more
c: {<<: *m, "d": {}, e: []}
...
"""
SCALARS = [0, -1.5e-7, math.nan, True, None, "", "x", "1", "1e3", "a: b", "f(x, y)", "f(x", "- x"]
SCALARS += ["x # y", "two\nlines\n", " a\n\n", "é\u2028\x85", "\u2212x", "```", "*a", "<<", "---"]
KEYS = [x for x in SCALARS if isinstance(x, str) and x and x.isprintable()]


def random_value(rng, depth=2):
    kind, count = rng.randrange(4 if depth else 2), rng.randrange(4)
    if kind < 2:
        return rng.choice(SCALARS)
    items = [random_value(rng, depth - 1) for _ in range(count)]
    return items if kind == 2 else {rng.choice(KEYS): item for item in items}


def change_somewhere(rng, data):
    key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
    if isinstance(data[key], dict | list) and data[key] and rng.random() < 0.75:
        change_somewhere(rng, data[key])
    elif (action := rng.randrange(4)) == 0:
        del data[key]
    elif action == 1:
        data[key] = random_value(rng)
    elif isinstance(data, dict):
        data[rng.choice(KEYS)] = random_value(rng)
    else:
        data.insert(rng.randrange(len(data)), data.pop(key) if action == 2 else random_value(rng))


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_random_changes_read_back(name):
    start = AWKWARD if name == "a.yaml" else as_json_text(data_of(AWKWARD))
    for seed in range(150):
        rng, text = random.Random(seed), start
        for _ in range(2):
            change_somewhere(rng, data := data_of(text, name))
            text = edited(Source(name, text), data)
            assert is_same(data_of(text, name), data if name == "a.yaml" else for_json(data)), seed
        assert name == "a.json" or re.match("# head\n---\n", text)


def test_any_value_is_written_anew():
    for seed in range(200):
        data = {"k": random_value(random.Random(seed), 3)}
        assert is_same(data_of(as_yaml(data)), data)
