"""Columns are picked by heading from CSV and Parquet, as inputs and as constants."""

import datetime
import decimal
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphc as package
from tests.cli.harness import failure, graphc
from tests.inputs.test_arguments import command, file, outputs_of, read, refused

PEOPLE = (
    "time,name,Height (cm),weight,fit,note\n"
    '2024-01-02T03:04:05Z,"Doe, J",180.5,75,true,\n'
    "2024-01-03,Roe,165,60,false,NA\n"
)
SECONDS = [1704164645, 1704240000]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["csv", "tsv", "parquet"])
def people(request):
    if request.param == "parquet":
        columns = {
            "time": pa.array(SECONDS, pa.timestamp("s")).cast(pa.timestamp("ns", "UTC")),
            "name": ["Doe, J", "Roe"],
            "Height (cm)": [180.5, 165],
            "weight": [75, 60],
            "fit": [True, False],
            "note": [None, None],
        }
        return parquet(columns)
    text = PEOPLE if request.param == "csv" else PEOPLE.replace(",", "\t")
    return file(f"t.{request.param}", text)


def parquet(columns, **options):
    pq.write_table(pa.table(columns), "t.parquet", **options)
    return "t.parquet"


@pytest.mark.parametrize(
    ("pick", "type", "expected"),
    [
        ("weight,height", "f32[n, m]", [[75, 180.5], [60, 165]]),
        (" WEIGHT , Height (cm)", "f32[n, m]", [[75, 180.5], [60, 165]]),
        ("height..fit", "f32[n, m]", [[180.5, 75, 1], [165, 60, 0]]),
        ("#3..#5,-weight", "f32[n, m]", [[180.5, 1], [165, 0]]),
        ("-time..name,-fit..", "f32[n, m]", [[180.5, 75], [165, 60]]),
        ("weight", "u8[n]", [75, 60]),
        ("weight", "f32[n, m]", [[75], [60]]),
        ("fit", "bool[n]", [True, False]),
        ("time", "i64[n]", SECONDS),
        ("time,weight", "f64[n, m]", [[SECONDS[0], 75], [SECONDS[1], 60]]),
    ],
)
def test_picks(people, pick, type, expected):
    assert read(f"{people}:{pick}", type) == expected


@pytest.mark.parametrize(
    ("pick", "words"),
    [
        (":wieght", "did you mean `weight`?"),
        (":Height (in)", "no column headed `Height (in)`"),
        (":#7", "has 6 columns"),
        (":fit..weight", "`weight` comes before `fit`"),
        (":", "no column is picked"),
        (":time,weight", "FILE:-time"),
        (":-time,-note", ":-name`"),
        (":note", "--missing"),
    ],
)
def test_picks_that_are_refused(people, pick, words):
    assert words in refused(people + pick, "f32[n, m]")


def test_missing_values_are_filled_only_when_asked(people):
    given = command({"x": "i32[n, m]"}, f"x={people}:weight,note")
    assert graphc(*given, "--missing", "-1").stdout == '{"x": [[75, -1], [60, -1]]}\n'
    assert "G0704" in failure(1, *given, "--missing", "nan")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,\nnan,N/A\n?,2.5\n", [[1, 7], [7, 7], [7, 2.5]]),
        ("a,b\n1.5,2.5\n,\n\n3.5,4.5\n,\n", [[1.5, 2.5], [7, 7], [3.5, 4.5], [7, 7]]),
        ("a,b\n1,2\n,\n,\n", [[1, 2]]),
        ("a\n1\n\n3\n\n", [[1], [7], [3]]),
    ],
)
def test_what_counts_as_missing(text, expected):
    assert package.read_table(file("t.csv", text), missing=7).tolist() == expected


@pytest.mark.parametrize(
    ("text", "pick", "expected"),
    [
        ("land,2020,2021\nx,1,2\n", "2021,2020", [[2, 1]]),
        ("0,1,2,label\n4,5,6,1\n", "-label", [[4, 5, 6]]),
        (",0,1,2,label\n9,4,5,6,cat\n", "0..2", [[4, 5, 6]]),
        ("0,1,2\n4.5,5,6\n", "2,0", [[6, 4.5]]),
        ('"net, total",a..b,-c\n1,2,3\n', "net, total", [[1]]),
        ('"net, total",a..b,-c\n1,2,3\n', '-c,"net, total",a..b', [[3, 1, 2]]),
        ("cat,pet\n1,cat\n2,dog\n", "cat", [[1], [2]]),
        (",a\n7,1\n3,2\n", "-#1", [[1], [2]]),
        ("Sales\n\na;b\n1,5;2\n", "a", [[1.5]]),
    ],
)
def test_headings_that_look_like_something_else(text, pick, expected):
    assert read(file("t.csv", text) + f":{pick}") == expected


def test_numbered_headings_beside_a_name_are_not_taken_for_data():
    path = file("t.csv", "0,1,2,label\n7,5,6,1\n")
    assert "line 1 could be headings or data" in refused(f"{path}:#1..#3")


@pytest.mark.parametrize(
    "text",
    [
        "city,x\nMünchen,1\nKöln,2\n".encode("cp1252"),
        "x,rating\n1,good\n2,average\n",
        "region,x\nall,1\nall,2\n",
        'x,review\n1,"Long;\nvery; long"\n2,"Fine.\nSo; so"\n',
        'x;review\n1;"a"\n2;"' + "Long, very long\n" * 200 + '"\n',
    ],
    ids=range(5),
)
def test_columns_that_are_not_picked_may_hold_any_text(text):
    assert package.read_table(file("t.csv", text), "x").tolist() == [1, 2]


@pytest.mark.parametrize("text", ["x\n1\n2°\n", "x (°C)\n1\n"])
def test_headings_and_picked_cells_must_be_text(text):
    assert "save it as UTF-8" in refused(file("t.csv", text.encode("cp1252")))


def test_other_ways_to_write_a_date():
    assert read(file("t.csv", "t,x\n1970-01-01 00:01:00 UTC,1\n")) == [[60, 1]]
    assert "write dates as `2024-12-31`, or leave" in refused(file("t.csv", "t,x\n1/2/2024,1\n"))


def test_from_python(people):
    assert package.read_table(people, "weight").tolist() == [75, 60]
    assert package.read_table(Path(people), ["weight"]).tolist() == [[75], [60]]
    with pytest.raises(package.InputError, match="'mean' is not a number"):
        package.read_table(people, "weight", missing="mean")


def test_a_position_is_not_taken_for_a_heading():
    assert "`t.csv:#1..#3`" in refused(file("t.csv", "rose,1,2\nlily,3,4\n") + ":1,2")


def test_whole_floats_serve_for_integers_while_they_are_exact():
    np.savetxt("t.csv", [3, -1])
    assert read("t.csv", "i8[n]") == [3, -1]
    assert "may have been rounded" in refused(file("t.csv", "9007199254740993.0\n"), "i64[n]")


def test_a_key_is_picked_too():
    np.savez("d.npz", **{"a": [1], "train.x": [2], "train.y": [3]})
    assert read("d.npz:a", "i64[n]") == [1]
    assert outputs_of({"d.x": "i64[1]", "d.y": "i64[1]"}, "d=d.npz:train") == {
        "d.x": [2],
        "d.y": [3],
    }
    assert "no key `b`" in refused("d.npz:b")
    assert read(file("a.csv:b.csv", "5\n"), "i64") == 5


def test_parquet_types():
    columns = {
        "image": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]],
        "price": [decimal.Decimal("0.10"), decimal.Decimal("2.30")],
        "kind": pa.array([3, 9]).dictionary_encode(),
        "day": [datetime.date(1970, 1, 2), datetime.date(1969, 12, 31)],
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
    }
    path = parquet(columns, row_group_size=1)
    assert package.read_table(path, "image").tolist() == columns["image"]
    assert read(f"{path}:image..day") == [[1, 2, 3, 4, 0.1, 3, 86400], [5, 6, 7, 8, 2.3, 9, -86400]]
    assert read(f"{path}:big", "u64[n]") == [2**64 - 1, 0]


@pytest.mark.parametrize(("pick", "row"), [("", [1, 2]), (":a..", [1, 2]), (":-a", [2])])
def test_parquet_leaves_out_the_index_of_pandas(pick, row):
    table = pa.table({"a": [1], "b": [2], "__index_level_0__": [9]})
    metadata = {"pandas": '{"index_columns": ["__index_level_0__"]}'}
    pq.write_table(table.replace_schema_metadata(metadata), "t.parquet")
    assert read(f"t.parquet{pick}") == [row]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"a": [[1], [1, 2]]}, "differ in length"),
        ({"a": [[1], None]}, "differ in length"),
        ({"a": [1.5] * 9 + [None]}, "row 10 has no value for `a`"),
        ({"a": pa.array([], pa.int8())}, "holds no numbers"),
    ],
)
def test_parquet_that_is_refused(columns, words):
    assert words in refused(parquet(columns))


def test_a_damaged_parquet_file():
    whole = Path(parquet({"a": range(100)})).read_bytes()
    for damaged in (b"", b"a,b\n1,2\n", whole[:-20], whole[:10] + bytes(60) + whole[70:]):
        assert "is not a valid .parquet file" in refused(file("t.parquet", damaged))
    assert "G0501" in refused("absent.parquet")


ROWS = 2_000
ODD_ROWS = {
    "plain": f"1,2.5,{'w' * 420},2024-01-01,true",
    "a comment": "# a,b,c,d,e",
    "an empty line": "",
    "bare separators": ",,,,",
    "gaps": "NA,,,,",
    "nan": "1,nan,x,2024-01-01,true",
    "a plus": "+1,+2.5,x,2024-01-01,TRUE",
    "two signs": "1,+-2.5,x,2024-01-01,true",
    "hex": "0x10,2.5,x,2024-01-01,true",
    "a long integer": "9223372036854775809,2.5,x,2024-01-01,true",
    "an overflow": "1,1e999,x,2024-01-01,true",
    "a decimal comma": '1,"2,5",x,2024-01-01,true',
    "two lines": '1,2.5,"x\n3,4.5,y",2024-01-01,true',
    "a stray quote": '"1"2,2.5,x,2024-01-01,true',
    "an open quote": '1,2.5,"x,2024-01-01,true',
    "blanks": " 1 , 2.5 ,x, 2024-01-01 10:00:00.25+01:00 , false",
    "a bad date": "1,2.5,x,2024-13-01,true",
    "a short row": "1,2.5",
    "no text": "1,2.5,\udcff,2024-01-01,true",
    "a total": "1,2.5,Total,2024-01-01,true",
}


@pytest.mark.parametrize("missing", [None, -1])
@pytest.mark.parametrize("odd", ODD_ROWS)
def test_a_large_file_reads_as_a_small_one(odd, missing):
    """pyarrow parses most of the large one."""

    def outcome(before, after):
        lines = ["n,v,text,day,ok", *[ODD_ROWS["plain"]] * before, ODD_ROWS[odd]]
        text = "\r\n".join([*lines, *[ODD_ROWS["plain"]] * after, ""])
        path = file("t.csv", text.encode(errors="surrogateescape"))
        try:
            table = package.read_table(path, "-text", missing=missing)
        except package.InputError as error:
            [found] = error.diagnostics
            return found.code, found.span.line - before
        assert (table[:before] == table[0]).all()
        return len(table) - before - after, table[before - 1 :][:2].astype(float).tobytes()

    assert outcome(ROWS, 0) == outcome(200, 0)
    assert outcome(ROWS // 2, ROWS // 2) == outcome(200, 200)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), (" ", "."), ("\t", ",")])
def test_a_large_file_gives_every_bit(separator, mark):
    expected = np.random.default_rng(0).normal(size=(12_000, 3)) ** 9
    text = "".join(separator.join(map(repr, row)) + "\n" for row in expected.tolist())
    assert np.array_equal(package.read_table(file("t.csv", text.replace(".", mark))), expected)


def constant(source):
    file(
        "spec.yaml",
        f"graphc: 1\nparams: {{name: weight}}\nconstants:\n  c: {source}\noutputs: [c]\n",
    )
    return package.load("spec.yaml").run()["c"]


@pytest.mark.parametrize(
    ("keys", "dtype", "expected"),
    [
        ("column: weight", "int64", [75, 60]),
        ("column: '{name}', type: 'f16[2]'", "float16", [75, 60]),
        ("column: fit", "bool", [True, False]),
        ("column: time", "int64", SECONDS),
        ("columns: [weight, note], missing: 0", "int64", [[75, 0], [60, 0]]),
        ("columns: height..weight, type: 'f64[2, 2]'", "float64", [[180.5, 75], [165, 60]]),
    ],
)
def test_a_constant_from_a_table(people, keys, dtype, expected):
    found = constant(f"{{file: {people}, {keys}}}")
    assert (found.dtype, found.tolist()) == (dtype, expected)


def test_a_constant_follows_its_table():
    for text, expected in [("a\n0.5\n", 0.5), ("a\n1.5\n", 1.5), ("a\nNA\n", math.nan)]:
        file("t.csv", text)
        found = constant("{file: t.csv, missing: .nan}")
        np.testing.assert_array_equal(found, np.float32([[expected]]), strict=True)


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("{file: t.csv, column: wieght}", "spec.yaml:4:28"),
        ("{file: t.csv, key: weight}", "spec.yaml:4:25"),
        ("{file: t.csv, column: a, columns: b}", "spec.yaml:4:31"),
        ("{file: t.csv, columns: [1, 2]}", "spec.yaml:4:29"),
        ("{file: w.npy, column: a}", "spec.yaml:4:28"),
        ("{file: t.csv, column: note}", "t.csv:2:1"),
    ],
)
def test_a_wrong_source_is_reported_in_place(source, place):
    file("t.csv", PEOPLE)
    with pytest.raises(package.SpecError, match=place):
        constant(source)
