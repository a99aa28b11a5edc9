"""`run_each` gives every row to one run of each epoch, and joins the outputs in order."""

import csv
import json
import tempfile
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file, save_file

import graphc

X = np.arange(70, dtype=np.float32).reshape(7, 10)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def session(inputs, outputs, optimize=True, **more):
    spec = {"graphc": 1, "inputs": inputs, "outputs": outputs} | more
    if any("[n" in str(type) for type in inputs.values()):
        spec.setdefault("sizes", ["n"])
    return graphc.loads(json.dumps(spec), optimize=optimize).session()


def refusal(*arguments, each, **options):
    with pytest.raises(graphc.InputError) as caught:
        session(*arguments).run_each(each, **options)
    return str(caught.value)


def table(name, array):
    if name.endswith(".parquet"):
        pq.write_table(
            pa.table({f"c{at}": x for at, x in enumerate(array.T)}), name, row_group_size=3
        )
    else:
        np.savetxt(name, array, "%.9g", ",")


SAVERS = {
    "x.npy": np.save,
    "fortran.npy": lambda name, x: np.save(name, np.asfortranarray(x)),
    "swapped.npy": lambda name, x: np.save(name, x.astype(">f8")),
    "x.npz": lambda name, x: np.savez_compressed(name, other=0, x=np.asfortranarray(x)),
    "x.safetensors": lambda name, x: save_file({"a": X[:1], "x": x}, name),
    "x.csv": lambda name, x: table(name, x.reshape(len(x), -1)),
    "x.parquet": lambda name, x: table(name, x.reshape(len(x), -1)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_runs(name):
    images = X.reshape(7, 2, 5) + 0.5
    SAVERS[name](name, images)
    doubling = session({"x": "f32[n, 2, 5]"}, {"y": "x * 2", "first": "x[0, 0, 0]"})
    options = {"batch": 3, "epochs": 2, "shuffle": True}
    found = doubling.run_each({"x": name}, **options)
    np.testing.assert_array_equal(found["y"], np.concatenate([images * 2] * 2), strict=True)
    assert found["first"].tolist() == doubling.run_each({"x": images}, **options)["first"].tolist()


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("first", ["n", 4])
def test_an_axis_is_joined_only_if_it_stems_from_the_batch(first, optimize):
    x = np.arange(32, dtype=np.float32).reshape(8, 4)
    outputs = {
        "turned": "transpose(twice(x))",
        "sums": "sum(twice(x), axis=0)",
        "gram": "transpose(x) @ x",
        "flat": "reshape(x, [-1, 2, 2])",
        "merged": "reshape(reshape(x, [-1, 2]) @ [[1.0, 0.0], [0.0, 2.0]], [-1, 4])",
        "parted": "reshape(abs(reshape(transpose(x), [-1])), [4, -1])",
        "scanned": "walk.rows",
        "carried": "walk.total",
    }
    walk = {
        "scan": {"row": "x"},
        "carry": {"total": "zeros([4])"},
        "next": {"total": "total + row"},
    }
    more = {
        "graphs": {"twice": {"inputs": ["v"], "outputs": {"w": "v * 2"}}},
        "nodes": {"walk": {"loop": walk | {"stack": {"rows": "max(row)"}}}},
    }
    found = session({"x": f"f32[{first}, 4]"}, outputs, optimize, **more).run_each(
        {"x": x}, batch=4
    )
    batches = x.reshape(2, 4, 4)
    expected = {
        "turned": 2 * x.T,
        "sums": 2 * batches.sum(1),
        "gram": batches.transpose(0, 2, 1) @ batches,
        "flat": x.reshape(8, 2, 2),
        "merged": x * [1, 2, 1, 2],
        "parted": x.T,
        "scanned": x.max(1),
        "carried": batches.sum(1),
    }
    assert {k: v.tolist() for k, v in found.items()} == {k: v.tolist() for k, v in expected.items()}


def test_outputs_of_other_lengths_are_joined_too():
    outputs = {"odd": "x[x % 2 == 1]", "twice": "concat([x, x])"}
    found = session({"x": "i64[n]"}, outputs).run_each({"x": [2, 4, 5, 7, 9]}, batch=2)
    assert found["odd"].tolist() == [5, 7, 9]
    assert found["twice"].tolist() == [2, 4, 2, 4, 5, 7, 5, 7, 9, 9]


def test_an_input_without_a_batch_axis_takes_a_row_in_each_run():
    state = {"variables": {"total": "zeros([10])"}, "updates": {"total": "total + x * k"}}
    summing = session({"x": "f32[10]", "k": "f32"}, {"sums": "total + x * k"}, **state)
    found = summing.run_each({"x": X, "k": np.arange(7)})["sums"]
    assert np.array_equal(found, np.cumsum(X * np.arange(7)[:, None], 0))


def test_replicas_share_each_batch():
    outputs = {"y": "x * k", "total": "all_reduce(sum(x))"}
    inputs = {"x": "f32[n, 10]", "k": {"type": "f32", "stream": "broadcast"}}
    split = session(inputs, outputs, target={"replicas": 2})
    found = split.run_each({"x": X[:6]}, {"k": 3}, batch=4, shuffle=True)
    assert np.array_equal(found["y"], X[:6] * 3)
    assert found["total"].sum(0).tolist() == [X[:6].sum()] * 2
    with pytest.raises(graphc.InputError, match=r"leave a last one of 3, but .* among 2 replicas"):
        split.run_each({"x": X}, {"k": 3}, batch=4)


@pytest.mark.parametrize("width", [1, 2048])
def test_a_shuffle_mixes_a_sorted_file_that_is_larger_than_its_window(width):
    rows = 2500 if width > 1 else 600_000
    x = np.arange(rows, dtype=np.float64)[:, None] + np.zeros(width)
    batch = rows // 25 - 1
    outputs = {"all": "x", "seen": "concat([x[:, 0], [-1.0]])", "mean": "mean(x)"}
    copying = session({"x": f"f64[n, {width}]"}, outputs)
    found = copying.run_each({"x": x}, batch=batch, epochs=2, shuffle=True)
    first, second = found["seen"][found["seen"] >= 0].reshape(2, rows)
    assert np.array_equal(np.sort(first), x[:, 0])
    assert np.array_equal(np.sort(second), x[:, 0])
    assert np.mean(first == second) < 0.01
    assert np.abs(found["mean"][:25] / rows - 0.5).max() < 0.1
    assert np.array_equal(found["all"], np.concatenate([x, x]))


def test_the_order_of_a_seed_stays():
    """A checkpoint relies on it. The reference is numpy's frozen generator."""
    found = session({"x": "i64"}, ["x"]).run_each({"x": np.arange(9)}, shuffle=True, seed=5)
    assert found["x"].tolist() == np.random.RandomState([5, 0]).permutation(9).tolist()


def test_wide_outputs_of_narrow_rows_come_back_in_order():
    widening = session({"x": "i64[n]"}, {"y": "x[:, None] + zeros([2500], i64)"})
    found = widening.run_each({"x": np.arange(2000)}, shuffle=True)["y"]
    assert (found == np.arange(2000)[:, None]).all()


@pytest.mark.parametrize("suffix", ["npy", "csv", "parquet"])
def test_memory_does_not_grow_with_the_file(suffix):
    def peak(rows):
        SAVERS[f"x.{suffix}"](name := f"x.{suffix}", np.full((1000, 64), 1.5, np.float32))
        if suffix == "npy":
            np.save(name, np.full((rows, 64), 1.5, np.float32))
        elif suffix == "csv":
            Path(name).write_bytes(Path(name).read_bytes() * (rows // 1000))
        else:
            pq.write_table(pa.table({f"c{at}": np.ones(rows, "f4") for at in range(64)}), name)
        tracemalloc.start()
        try:
            doubling.run_each({"x": name}, batch=500, output="y.npy")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    doubling = session({"x": "f32[n, 64]"}, {"y": "x * 2"})
    small, large = peak(60_000), peak(200_000)
    assert np.load("y.npy", mmap_mode="r").shape == (200_000, 64)
    assert large < 1.2 * small


MIXED = {
    "row": "x[:, :2] / 4",
    "big": "x[:, 0] > 25",
    "half": "cast(x[:, 1], bf16)",
    "top": "max(x)",
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_has_a_line_for_each_row(suffix):
    mixed = session({"x": "f32[n, 10]"}, MIXED)
    assert mixed.run_each({"x": X}, batch=4, output=f"y.{suffix}") == {}
    tops = [39] * 4 + [69] * 3
    if suffix == "parquet":
        expected = [(X[:, :2] / 4).tolist(), (X[:, 0] > 25).tolist(), X[:, 1].tolist(), tops]
        assert pq.read_table("y.parquet").to_pydict() == dict(zip(MIXED, expected, strict=True))
    else:
        headings, *rows = csv.reader(Path("y.csv").read_text().splitlines())
        assert headings == ["big", "half", "row[0]", "row[1]", "top"]
        assert rows[3] == ["true", "31", "7.5", "7.75", "39"]
        assert [int(row[-1]) for row in rows] == tops


def test_a_table_keeps_outputs_of_other_lengths_in_the_order_of_the_runs():
    twice = session({"x": "i64[n]"}, {"y": "concat([x, x])"})
    twice.run_each({"x": range(9)}, batch=1, shuffle=True, output="y.csv")
    order = np.random.RandomState([0, 0]).permutation(9)
    assert np.loadtxt("y.csv", skiprows=1).tolist() == order.repeat(2).tolist()


def test_parquet_holds_rows_of_no_width():
    session({"x": "f32[n, 10]"}, {"y": "x[:, :0]"}).run_each({"x": X}, output="y.parquet")
    assert pq.read_table("y.parquet").to_pydict() == {"y": [[]] * 7}


@pytest.mark.parametrize(
    ("batch", "rows"), [(1, "5 of 7, on row 5"), (4, "2 of 2, on the rows 5 to 7")]
)
def test_a_failure_names_its_rows(batch, rows):
    with pytest.raises(graphc.RunError, match=f"in run {rows} of the data"):
        session({"x": "i64[n]"}, {"y": "arange(4)[x]"}).run_each({"x": range(7)}, batch=batch)


def test_only_large_jobs_need_a_temporary_folder(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    copying = session({"x": "f32[n, 10]"}, ["x"])
    assert np.array_equal(copying.run_each({"x": X})["x"], X)
    with pytest.raises(graphc.InputError, match=r"(?s)cannot write `absent`.*set `TMPDIR`"):
        copying.run_each({"x": X.repeat(1000, 0)}, batch=1000)


def test_a_record_takes_no_array():
    fields = {"p.a": "f32[n]", "p.b": "f32[n]"}
    assert "`p.a`" in refusal(fields, ["p.a"], each={"p": X})


def test_tensor_files_of_outputs():
    mixed = session({"x": "f32[n, 10]"}, MIXED | {"turned": "transpose(x)"})
    expected = mixed.run_each({"x": X}, batch=4)
    assert expected["half"].dtype == ml_dtypes.bfloat16
    for name, load in (("y.npz", np.load), ("y.safetensors", load_file)):
        mixed.run_each({"x": X}, batch=4, output=name)
        found = dict(load(name))
        assert {k: v.tolist() for k, v in found.items()} == {
            k: v.tolist() for k, v in expected.items()
        }


def test_progress_and_the_log():
    reports = []
    outputs = {"loss": "mean(x)", "run": "cast(sum(x), i32)", "y": "x"}
    options = {"batch": 2, "epochs": 2, "log": "log.csv", "on_progress": reports.append}
    session({"x": "f32[n]"}, outputs).run_each({"x": [1, 2, 6]}, **options)
    lines = ["_run,epoch,loss,run", "1,1,1.5,3", "2,1,6,6", "3,2,1.5,3", "4,2,6,6"]
    assert Path("log.csv").read_text().splitlines() == lines
    ends = [(x.run, x.runs, x.epoch, x.epochs, x.means) for x in reports if x.ends_epoch]
    assert ends == [(2, 4, 1, 2, {"loss": 3}), (4, 4, 2, 2, {"loss": 3})]


@pytest.mark.parametrize(
    ("type", "options", "words"),
    [
        ("f32[3, 10]", {}, "7 rows in batches of 3 leave a last one of 1"),
        ("f32[7, 10]", {"batch": 2}, "give `--batch 7`"),
        ("f32[10]", {"batch": 2}, "which is one row"),
        ("f32[n, 9]", {}, "must be f32[7, 9]"),
        ("i32[n, 10]", {}, "G0704"),
        ("f32[n, 10]", {"batch": 0}, "not a whole number from 1"),
        ("f32[n, 10]", {"epochs": 1.5}, "not a whole number from 1"),
        ("f32[n, 10]", {"checkpoint_every": -1}, "not a positive number of seconds"),
        ("f32[n, 10]", {"inputs": {"x": X}}, "given twice"),
        ("f32[n, 10]", {"output": "y.txt"}, "G0503"),
        ("f32[n, 10]", {"output": "y.npy"}, "holds one array"),
        ("f32[n, 10]", {"output": "y.csv"}, "do not have the same rows"),
        ("f32[n, 10]", {"output": "x.npy"}, "would overwrite"),
        ("f32[n, 10]", {"output": "y.csv", "log": "y.csv"}, "would overwrite the log"),
        ("f32[n, 10]", {"checkpoints": "x.npy", "batch": 2}, "is not a folder"),
    ],
)
def test_what_is_refused_before_any_run(type, options, words):
    np.save("x.npy", X)
    outputs = {"y": "x", "sums": "sum(x, axis=0)"} if "overwrite" not in words else ["x"]
    assert words in refusal({"x": type}, outputs, each={"x": "x.npy"}, **options)


@pytest.mark.parametrize(
    ("each", "words"),
    [
        ({"z": X}, "unknown input `z`"),
        ({"x": 3}, "has no rows"),
        ({"x": X[:0]}, "has no rows"),
        ({"x": [[1], [1, 2]]}, "differ in length"),
        ({"x": "x.txt"}, "G0503"),
        ({"x": np.ma.masked_less(X, 1)}, "masked"),
        ({}, "names no input"),
        (X, "must map the names of inputs"),
    ],
)
def test_data_that_is_refused(each, words):
    assert words in refusal({"x": "f32[n, 10]"}, ["x"], each=each)


def test_the_bounds_of_a_size_choose_the_batch():
    bounded = session({"x": "i64[n]"}, {"rows": "n"}, sizes={"n": {"max": 9, "multiple_of": 2}})
    assert bounded.run_each({"x": np.arange(12)})["rows"].tolist() == [8, 4]
    with pytest.raises(graphc.InputError, match="where n is from 1 to 9, and a multiple of 2"):
        bounded.run_each({"x": np.arange(13)})


def test_a_file_that_changes_is_not_mixed_with_its_old_rows():
    np.save("x.npy", np.zeros((40_000, 100), np.float32))
    with pytest.raises(graphc.InputError, match="has changed"):
        session({"x": "f32[n, 100]"}, ["x"]).run_each(
            {"x": "x.npy"},
            on_progress=lambda progress: np.save("x.npy", np.ones((2001, 100), "f4")),
        )
