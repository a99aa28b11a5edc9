"""Tests whose inputs and expected values are the columns of tables."""

from pathlib import Path

import pytest

from tests.cli.harness import graphc

SPEC = """\
graphc: 1
%s
inputs: {price: "f32[n]", qty: "f32[n]"}
graphs:
  total: {inputs: {pair: "f32[n, 2]"}, outputs: {sum: "sum(pair, axis=1)"}}
outputs:
  cost: price * qty
  both: stack([price, qty], axis=1)
  dear: price[price > 1]
tests:
  - {%s}
"""
HEADINGS = "shop,qty,price,cost,dear,both[0],both[1],sum\n"
ROWS = ["north,2,1.5,3,1.5,1.5,2,3.5\n", "south,3,4,12,4,4,3,7\n"]
WHOLE = "inputs: {file: t.csv}"


def printed_by(test, declaration="sizes: [n]"):
    Path("spec.yaml").write_text(SPEC % (declaration, test))
    return graphc("test", "spec.yaml", "--backend", "numpy").stdout


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("declaration", ["sizes: [n]", "params: {n: null}"])
@pytest.mark.parametrize(
    "test",
    [
        WHOLE + ", expect: {file: t.csv}",
        "inputs: {qty: {file: t.csv}, price: {file: t.csv, columns: '#3'}}, "
        "expect: {cost: {file: t.csv}, both: {file: t.csv, columns: [price, qty]}}",
        "graph: total, inputs: {pair: {file: t.csv, columns: [price, qty]}}, expect: {file: t.csv}",
    ],
)
def test_columns_are_found_and_keep_their_rank_in_a_single_row(test, declaration, rows):
    Path("t.csv").write_text(HEADINGS + "".join(ROWS[:rows]))
    assert printed_by(test, declaration).endswith("test 1\n1 passed, 0 failed\n")
    Path("t.csv").write_text(HEADINGS + "".join(ROWS[:rows]).replace("north,2", "north,9"))
    assert "G0830" in printed_by(test, declaration)


def test_an_output_without_a_column_is_not_left_unchecked():
    Path("t.csv").write_text("qty,price,cost,dear\n2,2,4,2\n")
    assert "no column headed `both`" in printed_by(WHOLE + ", expect: {file: t.csv}")


def test_columns_after_a_colon_are_shown_as_a_spec_picks_them():
    printed = printed_by("inputs: {qty: 1, price: {file: 't.csv:a,b'}}")
    assert '{file: "t.csv", columns: "a,b"}' in printed


def test_the_report_says_which_tests_check_no_values():
    Path("t.csv").write_text(HEADINGS + ROWS[0])
    assert "checks no values" in printed_by(WHOLE)
    assert "checks no values" in printed_by(WHOLE + ", expect: {}")
