"""Files as people save them, and the places that diagnostics point at."""

import codecs
import json
import math

import pytest

import graphc
from graphc_schema.diagnostics.span import Source
from graphc_schema.spec.readers.reader import read_document

SPEC = "graphc: 1\ninputs:\n  größe: f32[2]\nnodes:\n  y: größe * 2\noutputs: [y]\n"
JSON = json.dumps(
    {"graphc": 1, "inputs": {"größe": "f32[2]"}, "outputs": {"y": "größe * 2"}}, indent="\t"
)
HEAD = "graphc: 1\ninputs: {x: 'f32[4]', c: bool}\n"


def errors_of(text):
    with pytest.raises(graphc.SpecError) as caught:
        graphc.loads(text)
    return caught.value.diagnostics


def marked(error):
    return error.span.source.text[error.span.start : error.span.end]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *(
            ("1e-3", 0.001),
            ("-.5", -0.5),
            ("010", 10),
            ("+7", 7),
            ("0o17", 15),
            ("0x1F", 31),
            ("1.", 1.0),
        ),
        *((word, word) for word in ("on", "no", "y", "1:4", "1_000", "2001-01-01", "0b1", "=")),
        *(
            ("True", True),
            ("FALSE", False),
            ("~", None),
            ("", None),
            ("-.inf", -math.inf),
            ("'1'", "1"),
        ),
    ],
)
def test_scalars_follow_the_core_schema(written, value):
    found = read_document(Source("s.yaml", f"a: {written}")).data["a"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "text"), [("spec.yaml", SPEC), ("SPÉC.YML", SPEC), ("spec.JSON", JSON)]
)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-32"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \t \n\t\n").encode(),
    ],
)
def test_a_file_reads_like_a_clean_one(name, text, save, tmp_path):
    (tmp_path / name).write_bytes(save(text))
    assert graphc.load(tmp_path / name).run({"größe": [1, 2]})["y"].tolist() == [2, 4]


def test_another_encoding_is_refused_at_its_byte(tmp_path):
    (tmp_path / "spec.yaml").write_bytes(SPEC.encode("cp1252"))
    [error] = graphc.check(tmp_path / "spec.yaml")
    assert (error.code, error.line, error.column) == ("G0107", 3, 5)


def test_a_compiled_program_is_not_taken_for_a_spec(tmp_path):
    graphc.loads(SPEC).save(tmp_path / "built.gcir")
    (tmp_path / "spec.yaml").write_text("graphc: 1\nimports: {f: built.gcir}\noutputs: {y: f()}")
    [error] = graphc.check(tmp_path / "spec.yaml")
    assert (error.code, error.message[-18:]) == ("G0107", "a compiled program")


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("graphc: 1\ninputs: {x: f32[2, 3]}", '"f32[2, 3]"'),
        (HEAD + "outputs:\n  y: x[1: 3]", '"x[1: 3]"'),
        (HEAD + "outputs:\n  y: sum(x[1: 3], axis=0)  # part", '"sum(x[1: 3], axis=0)"'),
        (HEAD + "outputs:\n  y: - x", '"- x"'),
        (HEAD + "outputs:\n  y: [1, 2] * x", '"[1, 2] * x"'),
        (HEAD + "outputs:\n  y: [1, 2] + x", '"[1, 2] + x"'),
        (HEAD + "outputs: {y: add(x, x)}", '"add(x, x)"'),
        (HEAD + "outputs: {y: x[0], z: x}", '"x[0]"'),
        (HEAD + "outputs:\n  y: [max(x, 0), x]", '"max(x, 0)"'),
        (HEAD + "assert:\n  - all(x[1: 3] > 0)", '"all(x[1: 3] > 0)"'),
        (HEAD + 'assert:\n  - "a" == "b"', """'"a" == "b"'"""),
        (HEAD + "constants:\n  w:\n    file: {weights}", '"{weights}"'),
        (HEAD + "constants:\n  w:\n    file: {folder}/w.npy", '"{folder}/w.npy"'),
        (HEAD + "constants:\n  w: {file: w{n}.npy}", '"w{n}.npy"'),
    ],
)
def test_an_expression_that_yaml_takes_is_shown_quoted(text, quoted):
    [error] = errors_of(text)
    assert (error.code, error.help, marked(error)) == ("G0106", f"quote it: {quoted}", quoted[1:-1])


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (HEAD + "outputs:\n  y: x\xa0+ 1", "G0108", "no-break space"),
        (HEAD + "outputs:\n\xa0\xa0y: x", "G0108", "no-break space"),
        (HEAD + "nodes:\n  y:\xa0x\n  z: x", "G0108", "no-break space"),
        (HEAD + "nodes:\n  y:\xa0x", "G0108", "no-break space"),
        ("graphc:\xa01\n", "G0108", "no-break space"),
        ("graphc: 1\xa0\n", "G0108", "no-break space"),
        (HEAD + "outputs:\n  y: “x + 1”", "G0108", "curly quote"),
        (HEAD + "outputs:\n  y: x \u2212 1", "G0108", "minus sign"),
        (HEAD + "params:\n  mode: “fast”", "G0108", "curly quote"),
        (HEAD + "params:\n  n: 3\xa0", "G0108", "no-break space"),
        (HEAD + "constants:\n  w: {file: “w.npy”}", "G0108", "curly quote"),
        ("{“graphc”: 1}", "G0108", "curly quote"),
        (f"```yaml\n{HEAD}```\n", "G0109", "Markdown"),
        (HEAD + "outputs:\n\ty: x", "G0101", "tab"),
        (HEAD + "outputs:\n  y: 'x\n", "G0101", "never closed"),
        (HEAD + "outputs: [x\nnodes: {}", "G0101", "not closed"),
        (HEAD + "outputs:\n  y: *x", "G0101", "anchor"),
        (HEAD + "x-a: &a [*a]", "G0101", "its own anchor"),
        (HEAD + "nodes:\n  y:\n    if: ! c\n    then: x\n    else: x", "G0105", "not x"),
        (HEAD + "outputs:\n  y: !!python/object/apply:os.getcwd []", "G0105", "tag"),
        (HEAD + "outputs:\n  y: x\n  y: c", "G0103", "lines 4 and 5"),
        (HEAD + "outputs:\n  y: >\n    x # half\n    + x", "G0121", "comments"),
        (HEAD + "outputs:\n  y:", "G0112", "expression"),
        ("# only a comment", "G0102", "empty"),
        ("- graphc: 1", "G0112", "mapping"),
        ("graphc: '1'", "G0113", "format 1"),
        ("graphc: true", "G0113", "format 1"),
    ],
)
def test_the_cause_is_named(text, code, words):
    error = errors_of(text)[0]
    assert error.code == code and words in str(error)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"graphc": 1,}', "comma"),
        ("{'graphc': 1}", "double quotes"),
        ('{"graphc": 1 // one\n}', "comments"),
        ('{"graphc": 1, "constants": {"c": NaN}}', "NaN"),
        ('{"graphc": 1, "graphc": 1}', "twice"),
        ('{"graphc": 1}{"graphc": 1}', "second document"),
        ('{"graphc": 01}', "JSON"),
        ('{"graphc": 1', "ends too early"),
        ("graphc: 1", "JSON"),
    ],
)
def test_json_follows_its_own_rules(text, words, tmp_path):
    (tmp_path / "spec.json").write_text(text)
    [error] = graphc.check(tmp_path / "spec.json")
    assert words in str(error)


@pytest.mark.parametrize(
    "value",
    [
        "x + oops",
        "'x + oops'",
        "'gelu(x, ''tanh'') + oops'",
        r'"gelu(x, \"t\x61nh\") +\t\u0020oops"',
        '"x + \\\n    oops"',
        "x +\n\n      oops",
        "'x +\n    oops'",
        ">-  # oops\n    x +\n      x *\n\n    oops",
        "|\n    x +\n    oops\n",
        "&anchor x + oops",
        "&anchor\n    'x + oops'",
        "[x, oops]",
        "x if '😀é' == '' else oops",
    ],
)
def test_a_span_is_exact_in_every_kind_of_scalar(value):
    text = f"{HEAD}outputs:\n  y: {value}"
    [error] = errors_of(text)
    before = text[: text.rindex("oops")].split("\n")
    assert (marked(error), error.line, error.column) == ("oops", len(before), len(before[-1]) + 1)


def test_a_span_is_exact_in_json():
    [error] = errors_of('{"graphc": 1, "outputs": {"y": "\\"\\ud83d\\ude00\\" == \\n oops"}}')
    assert marked(error) == "oops"
