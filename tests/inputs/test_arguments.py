"""`graphc run -i`: literals, tensor files, and tables as people and spreadsheets save them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.cli.harness import failure, graphc

TABLE = [[1.5, 2, 1234.5], [-3.25, 40, 0.125]]
CSV = "width,height,mass\n1.5,2,1234.5\n-3.25,40,0.125\n"
BARE = CSV.partition("\n")[2]
RECORD = {"net.w": "f32[2]", "net.head.b": "f32"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(inputs, *given):
    spec = {"graphc": 1, "params": {"n": 1, "m": 1}, "inputs": inputs, "outputs": list(inputs)}
    Path("spec.json").write_text(json.dumps(spec))
    return ["run", "spec.json", "--json", *(f"--input={text}" for text in given)]


def outputs_of(inputs, *given):
    result = graphc(*command(inputs, *given))
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


def read(given, type="f64[n, m]"):
    return outputs_of({"x": type}, f"x={given}")["x"]


def refused(given, type="f64[n, m]"):
    return failure(1, *command({"x": type}, f"x={given}"))


def file(name, contents):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return name


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        ("3", "i8", 3),
        ("-1e-3", "f64", -0.001),
        (" .5 ", "f32", 0.5),
        ("True", "bool", True),
        ("[true, false]", "bool[n]", [True, False]),
        ("[inf, -.inf, +Infinity]", "f32[n]", [math.inf, -math.inf, math.inf]),
        ("[[1, 2.5], [3, 4],]", "f32[n, m]", [[1, 2.5], [3, 4]]),
        ("[]", "i64[n]", []),
        ("18446744073709551615", "u64", 2**64 - 1),
    ],
)
def test_literals(text, type, expected):
    assert read(text, type) == expected


@pytest.mark.parametrize("text", ["", "[1 2]", "0,5", "1 + 1", "-true", "data.txt", "[" * 999])
def test_what_is_no_literal(text):
    assert "is not a literal" in refused(text)


def test_a_ragged_literal():
    assert "rows differ in length" in refused("[[1, 2], [3]]")


WRITERS = {
    "npz": lambda path, arrays: np.savez(path, **arrays),
    "safetensors": lambda path, arrays: save_file(arrays, path),
    "json": lambda path, arrays: file(path, json.dumps({k: v.tolist() for k, v in arrays.items()})),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_gives_the_tensor_of_that_name_or_its_only_one(suffix):
    path, table, other = f"data.{suffix}", np.array(TABLE), np.zeros((1, 1))
    for arrays in ({"a": other, "x": table}, {"only": table}):
        WRITERS[suffix](path, arrays)
        assert read(path) == TABLE
    WRITERS[suffix](path, {"a": table, "b": other})
    assert "has no key `x`" in refused(path)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("prefix", ["", "net."])
def test_a_file_gives_a_record(suffix, prefix):
    arrays = {f"{prefix}w": np.float32([1, 2]), f"{prefix}head.b": np.array(3.0)}
    WRITERS[suffix](f"net.{suffix}", arrays)
    assert outputs_of(RECORD, f"net=net.{suffix}") == {"net.w": [1, 2], "net.head.b": 3}
    assert "given twice" in failure(1, *command(RECORD, f"net=net.{suffix}", "net.w=[0, 0]"))


def test_nested_json_objects_are_a_record():
    file("net.json", '{"net": {"w": [1, 2], "head": {"b": 3}}}')
    assert outputs_of(RECORD, "net=net.json") == {"net.w": [1, 2], "net.head.b": 3}


def test_a_field_that_json_spells_in_two_ways():
    file("net.json", '{"w": [1, 2], "head": {"b": 3}, "head.b": 4}')
    assert "`head.b` twice" in failure(1, *command(RECORD, "net=net.json"))


def test_a_file_without_a_records_fields_does_not_leave_the_defaults():
    inputs = {"net.w": {"type": "f32", "default": 0}, "net.b": {"type": "f32", "default": 0}}
    file("net.json", '{"weight": 1, "bias": 2}')
    assert "has no key" in failure(1, *command(inputs, "net=net.json"))


def test_extensions_in_capitals():
    np.save("x.npy", TABLE)
    Path("x.npy").rename("a=b.NPY")
    for path in ("a=b.NPY", file("X.CSV", CSV), file("X.Json", json.dumps(TABLE))):
        assert read(path) == TABLE


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "json", "csv"])
def test_a_file_that_is_missing_empty_or_a_folder(suffix):
    Path(f"folder.{suffix}").mkdir()
    assert "there is no such file" in refused(f"absent.{suffix}")
    assert f"empty.{suffix}" in refused(file(f"empty.{suffix}", ""))
    assert "G0501" in refused(f"folder.{suffix}")


SAME_TABLE = {
    "clean": CSV,
    "no headings": BARE,
    "mark and CRLF": "\ufeff" + BARE.replace("\n", "\r\n"),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "a stray quote": CSV.replace("width", 'wide 5"').replace("0.125", '"0.125"'),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "semicolons and points": CSV.replace(",", ";"),
    "declared separator": "sep=|\n" + CSV.replace(",", "|"),
    "quotes and spaces": '"1.5", 2 , "1234.5"\n-325e-2,+40,.125',
    "padding": ",,,\n" + CSV.replace("\n", ",,\n\n") + ",,,\n",
    "comments": f"# saved by numpy\n#width,height\n{BARE}# end",
    "title": f"Measurements\nExported on Monday\n\n{CSV}",
    "padded title": f"Measurements,,\n{CSV}",
    "units": CSV.replace("mass\n", "mass\n,-,kg\n"),
    "two rows of headings": f",Size,\n{CSV}",
    "heading over two lines": CSV.replace("height", '"full\nheight"'),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_tables_that_read_alike(form):
    assert read(file("x.csv", SAME_TABLE[form])) == TABLE


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        ("1,2,3", "i32[n]", [1, 2, 3]),
        ("id\n1\n2\n", "i32[n]", [1, 2]),
        ("1\n2\n", "i32[n, m]", [[1], [2]]),
        ("0,1\n2,3\n", "i32[n, m]", [[0, 1], [2, 3]]),
        ("7\n", "i32[n]", [7]),
        ("7\n", "i32", 7),
        ("TRUE,false", "bool[n]", [True, False]),
        ("inf,-Infinity", "f32[n]", [math.inf, -math.inf]),
        ("9007199254740993", "i64", 2**53 + 1),
    ],
)
def test_a_table_takes_the_inputs_type(text, type, expected):
    assert read(file("x.csv", text), type) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2\n#DIV/0!,4\n5,6", "`#DIV/0!` on line 2 is not a number"),
        ("#N/A\n1\n2", "`#N/A` on line 1 is not a number"),
        ("NA,NA\n1,2", "`NA` on line 1 is not a number"),
        ("\uff11\n2", "on line 1 is not a number"),
        ("$1,$2\n3,4", "`$1` on line 1 is not a number"),
        ("1,2\nTotal,3", "`Total` on line 2 is not a number"),
        ("1,,2", "line 1 has an empty cell"),
        ('a\n1\n""\n3', "line 3 has an empty cell"),
        ('""\n1\n3', "line 1 has an empty cell"),
        ("1,2\n3", "line 2 has 1 value, and line 1 has 2"),
        ("mass\n1,5\n2,5", "line 2 has 2 values, and line 1 has 1"),
        (",a\n4,5\n1,6", "its first column has no heading"),
        ("0,1\n0.5,1.5\n2.0,3.0", "line 1 could be headings or data"),
        ("1,234;5\n6;7", "`1,234` could be a decimal or a whole number"),
        ("1.234;5\n6;7", "`1.234` could be a decimal or a whole number"),
        ('"1,234",5', "`1,234` could be a decimal or a whole number"),
        ("1.234,5;2", "`1.234,5` on line 1 has its thousands set apart"),
        ("\u22121,2", "replace it with `-`"),
        ("1e999", "does not fit f64"),
        (b"H\xf6he\n1", "save it as UTF-8"),
        ("a,b\n", "it holds no numbers"),
    ],
)
def test_tables_that_would_be_misread(text, words):
    assert words in refused(file("x.csv", text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_in_any_encoding(encoding):
    text = json.dumps({"x": TABLE}, indent="\t").replace("\n", "\r\n")
    assert read(file("x.json", text.encode(encoding))) == TABLE


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[1, null]]", "it holds null"),
        ('[["1.5"]]', "it holds a str"),
        ('[{"a": 1}]', "it holds a dict"),
        ("[[1, 2],]", "a comma follows the last item"),
        ("[[1]]\n[[2]]", "x.json:2:1"),
        ('{"x": [[1]],\n "x": [[2]]}', "x.json:2:2"),
        ("[[1e999]]", "does not fit f64"),
        ("{}", "has no key `x`"),
    ],
)
def test_json_that_would_be_misread(text, words):
    assert words in refused(file("x.json", text))
