"""No row of a table is lost or made up, and a file's names decide which input it feeds."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from graphc.inputs.arguments import read_inputs
from tests.cli.harness import failure
from tests.inputs.test_arguments import TABLE, WRITERS, command, file, outputs_of, read, refused

SHOP = {"price": "f64[n]", "qty": "i64[n]"}
BOTH = ("price=t.csv", "qty=t.csv")
SOLD = {"price": [1.5, 2], "qty": [3, 2**53 + 1]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text):
    return file("t.csv", text)


SPOILT = (
    "O.5 l.5 Err:502 #N/A #DIV/0! #NAME? #WERT! #ЗНАЧ! ######## NA n/a <NA> - ? 1.2.3 5% $3 3kg"
)


@pytest.mark.parametrize("cell", SPOILT.split())
def test_a_spoilt_value_is_no_heading_and_no_comment(cell):
    for text, line in [
        (f"{cell}\n1\n2\n", 1),
        (f"x\n{cell}\n2\n", 2),
        (f"1\n2\n{cell}\n", 3),
        (f"{cell},{cell}\n1,2\n", 1),
        (f"a;b\n{cell};7\n1;2\n", 2),
        (f"1 2\n{cell} 7\n3 4\n", 2),
    ]:
        assert f"`{cell}` on line {line} is not a number" in refused(table(text)), text


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a,b\n,\n1.0,2.0\n", 2),
        (",\n1.0,2.0\n", 1),
        ("1,2\n,\n3,4\n", 2),
        ("1,2\n3,4\n,\n", 3),
        ("a,b\n1.0,2.0\n,\n,\n", 3),
        ('1\t2\n""\t""\n3\t4\n', 2),
        ("1\t2\n\t\n3\t4\n", 2),
        ("1\n\n3\n", 2),
        ("\n2\n3\n", 1),
        ("a\r\n\r\n3\r\n", 2),
        ('1\n2\n""\n""\n', 3),
        ("1;\n;\n3;\n", 2),
        ("a,b\n1,\n2,3\n", 2),
    ],
)
def test_a_missing_value_does_not_vanish(text, line):
    assert f"line {line} has an empty cell" in refused(table(text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0\n0.5\n1.5\n", "line 1 could be headings or data"),
        ("0,1\n7,0.5\n8,1e-05\n", "line 1 could be headings or data"),
        ("0,1,2\n17,4,9\n", "line 1 could be headings or data"),
        ("about 12\n13\n", "`about 12` on line 1 could be a heading or data"),
        ("O5\n13\n", "`O5` on line 1 could be a heading or data"),
        ("mass\noops\n13\n", "`oops` on line 2 could be a heading or data"),
        ("ca. 5,NA\n1,2\n", "on line 1 could be a heading or data"),
        ("1 234\n12 345\n", "`1 234` on line 1 has its thousands set apart"),
        ("1,5;2\n3;4.5\n", "`1,5` has a decimal comma, and `4.5` on line 2 a point"),
        ("mass\n1,5\n2,5\n", "`sep=;` if these are decimal commas"),
        ('1,2\n3,"4\n5,6\n', "line 2 is not valid CSV"),
        ('"1;2",3\n4,5\n', "`1;2` on line 1 is not a number"),
        ("true\n2\n", "`2` on line 2 is not true or false"),
        ("1\n1_000\n", "`1_000` on line 2 is not a number"),
        ("1\n\u01fe\n", "on line 2 is not a number"),
        ("```csv\n1,2\n```\n", "Markdown code fence"),
        pytest.param("1.5\n" * 2500 + "x\n", "`x` on line 2501", id="far down"),
    ],
)
def test_a_doubtful_line_is_named(text, words):
    assert words in refused(table(text))


SAVED = {
    "pandas": ",a,b,c\n0,1.5,2,1234.5\n1,-3.25,40,0.125\n",
    "pandas without names": ",0,1,2\n0,1.5,2.0,1234.5\n1,-3.25,40.0,0.125\n",
    "pandas, saved twice": "Unnamed: 0,a,b,c\n0,1.5,2,1234.5\n1,-3.25,40,0.125\n",
    "write.csv": '"","a","b","c"\n"1",1.5,2,1234.5\n"2",-3.25,40,0.125\n',
    "write.csv2 with row names": '"";"a";"b";"c"\n"u";1,5;2;1234,5\n"v";-3,25;40;0,125\n',
    "quoted decimal commas": '"1,5",2,"1234,5"\n"-3,25",40,"0,125"\n',
    "aligned": "     a   b       c\n   1.5   2  1234.5\n -3.25  40   0.125\n",
    "a title alone": "Report 2024,,\n,,\n1.5,2,1234.5\n-3.25,40,0.125\n",
    "padded below": "1.5,2,1234.5\r\n-3.25,40,0.125\r\n,,\r\n,,\r\n",
    "old Mac": "sep=;\ra;b;c;\r1,5;2;1234,5;\r-3,25;40;0,125;\r",
    "a quote in a comment": '1.5,2,1234.5\n# so,"they say\n-3.25,40,0.125\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_programs_save_them(form):
    assert read(table(SAVED[form])) == TABLE


@pytest.mark.parametrize(
    "options", [{}, {"header": "a b c", "footer": "end"}, {"header": "a,b,c", "delimiter": ","}]
)
def test_savetxt(options):
    np.savetxt("t.csv", TABLE, **options)
    assert read("t.csv") == TABLE


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        ("0\n5\n7\n", "i32[n]", [0, 5, 7]),
        ("0\n0.5\n1\n", "f32[n]", [0, 0.5, 1]),
        ("t\n0\n0.5\n", "f32[n]", [0, 0.5]),
        ("0,1,2\n3,4,5\n", "i32[n, m]", [[0, 1, 2], [3, 4, 5]]),
        ("1\n2\n\n \n", "i32[n]", [1, 2]),
        ("1\r\r\n2\r\r\n", "i32[n]", [1, 2]),
        ("# a note\n\n1\n2\n", "i32[n]", [1, 2]),
        ("Sales of 2024\n\nx1\n1\n2\n", "i32[n]", [1, 2]),
        ("Sales\nX\n(kg)\n1\n2\n", "i32[n]", [1, 2]),
        ("sep=;\nmass\n1,5\n2,5\n", "f32[n]", [1.5, 2.5]),
        ("0\n1\n", "bool[n]", [False, True]),
        ("ok\nTrue\nFALSE\n", "bool[n]", [True, False]),
        ("16777217\n1\n", "f32[n]", [2**24, 1]),
        ("18446744073709551615\n1\n", "u64[n]", [2**64 - 1, 1]),
        ("-9223372036854775808\n9223372036854775807\n", "i64[n]", [-(2**63), 2**63 - 1]),
        pytest.param("1\n" * 1500 + "0.5\n", "f32[n]", [1] * 1500 + [0.5], id="a late float"),
        pytest.param(
            "1,125;1\n" * 600 + "2,5;1",
            "f32[n, m]",
            [[1.125, 1]] * 600 + [[2.5, 1]],
            id="a late decimal comma",
        ),
    ],
)
def test_values(text, type, expected):
    assert read(table(text), type) == expected


@pytest.mark.parametrize(
    ("text", "type"),
    [("1\n1.5", "i32[n]"), ("1\n2", "bool[n]"), ("1\n300", "u8[n]")],
)
def test_values_that_the_dtype_does_not_hold(text, type):
    assert "G0704" in refused(table(text), type)


def test_a_long_table_takes_little_more_memory_than_its_array():
    expected = np.random.default_rng(0).normal(size=(100_000, 3))
    np.savetxt("t.csv", expected)
    tracemalloc.start()
    try:
        found = read_inputs({"x": "t.csv"}, {"x": 2})["x"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak < 5 * expected.nbytes


@pytest.mark.parametrize(
    "text",
    [
        "price,qty\n1.5,3\n2,9007199254740993\n",
        " QTY ;Price (EUR)\n3;1,5\n9007199254740993;2\n",
        "# qty price\n3 1.5\n9007199254740993 2\n",
        ',note,qty,52w high,price\n7,"tea,\n#green",3,,1.5\n4,a;b,9007199254740993,NA,2\n',
    ],
)
def test_a_vector_takes_the_column_of_its_name(text):
    table(text)
    assert outputs_of(SHOP, *BOTH) == SOLD
    record = {f"sale.{name}": type for name, type in SHOP.items()}
    assert outputs_of(record, "sale=t.csv") == {f"sale.{name}": SOLD[name] for name in SOLD}


def test_a_matrix_takes_all_columns_and_a_scalar_its_own():
    table("x,y\n1,2\n")
    assert read("t.csv") == [[1, 2]]
    assert outputs_of({"y": "i32", "z": "i32[2]"}, "y=t.csv", "z=[0, 0]")["y"] == 2


def test_inputs_that_differ_only_in_case():
    inputs = {"x": "i32[n]", "X": "i32[n]"}
    table("X,x\n1,2\n")
    assert outputs_of(inputs, "x=t.csv", "X=t.csv") == {"x": [2], "X": [1]}
    table("X\n1\n")
    assert "G0706" in failure(1, *command(inputs, "x=t.csv", "X=t.csv"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("prices,qty\n1,2\n3,4\n", "did you mean `prices`?"),
        ("cost,qty\n1,2\n", "holds `qty`, which names another input"),
        (",Qty \n0,2\n1,4\n", "holds `Qty`, which names another input"),
        ("# qty\n2\n4\n", "holds `qty`, which names another input"),
        ("price,qty,price\n1,2,3\n", "it holds `price` twice"),
        ("item,price,qty\ntea,ask,ask\nbread,2,3\n", "on line 2 could be a heading or data"),
        ("item,price,qty\n#1,1,2\nbread,2,3\n", "line 2 could be a comment or data"),
        ("item,price,qty\ntea,1,2\nbread,2,3\nTotal,3,5\n", "line 4 could be a summary or data"),
        ('price,qty,item\n1,2,"tea\n2,3,bread\n', "line 2 is not valid CSV"),
    ],
)
def test_columns_that_would_be_misread(text, words):
    table(text)
    assert words in failure(1, *command(SHOP, *BOTH))


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_only_key_must_not_be_another_inputs(suffix):
    path, given = f"d.{suffix}", (f"price=d.{suffix}", "qty=[1]")
    for key in ("qty", " QTY", "sale.qty"):
        WRITERS[suffix](path, {key: np.ones(1)})
        assert "names another input" in failure(1, *command(SHOP, *given))
    for key in ("arr_0", "value", "Price", "sale.price"):
        WRITERS[suffix](path, {key: np.ones(1)})
        assert outputs_of(SHOP, *given)["price"] == [1]


def test_the_only_key_must_not_be_another_fields():
    Path("d.json").write_text(json.dumps({"b": 1}))
    given = ("net.w=d.json", "net.b=2")
    assert "`-i net.b=d.json`" in failure(1, *command({"net.w": "f32", "net.b": "f32"}, *given))


def test_a_misspelt_input_is_reported_as_that():
    table("price\n1\n")
    assert "unknown input `prise`" in failure(1, *command(SHOP, "prise=t.csv", "qty=[1]"))


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nNA,error\n1,2\n",
        "a,b\nTIMEOUT,TIMEOUT\n1,2\n",
        "a,b\n-,pending\n1,2\n",
        "a,b\n#N/A N/A,3\n4,5\n",
        "x\n#n/a\n2\n",
        "a,b\n#1,2\n3,4\n",
    ],
)
def test_a_row_below_the_headings_is_never_dropped(text):
    assert "line 2" in refused(table(text))


@pytest.mark.parametrize(
    "text", ["x,note\n1,a;b\n2,c;d\n", "note,x\na|b,1\nc|d,2\n", "error\n1\n2\n"]
)
def test_text_beside_the_column(text):
    assert read_inputs({"x": str(table(text))}, {"x": 1})["x"].tolist() == [1, 2]
