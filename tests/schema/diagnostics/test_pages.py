"""Holds the codes, their uses, their manual pages and their rendered messages to one another."""

import ast
import re
import resource
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from click.testing import CliRunner

import graphc
import graphc_runtime
import graphc_schema
from graphc.cli import main
from graphc_schema.diagnostics.manual import manual_pages
from tests.mock_hub import mock_hub, npy
from tests.schema.diagnostics.page_examples import examples_of, follow

DEFINITIONS = Path(graphc_schema.__file__).with_name("diagnostics")
EXPECTED = Path(__file__).with_name("expected")


class Problem(NamedTuple):
    code: str
    family: str
    name: str


@cache
def parsed(path):
    return ast.parse(path.read_text(encoding="utf-8"))


# Read from the source, where a code that is defined twice shows twice.
PROBLEMS = [
    Problem(decorator.args[0].value, path.stem, function.name)
    for path in sorted(DEFINITIONS.glob("*/*.py"))
    for function in parsed(path).body
    if isinstance(function, ast.FunctionDef)
    for decorator in function.decorator_list
    if isinstance(decorator, ast.Call) and ast.unparse(decorator.func) == "problem"
]
CODES = sorted(problem.code for problem in PROBLEMS)


def uses_in(path):
    """The names that a file reads, each with the module that it has them from."""
    nodes = list(ast.walk(parsed(path)))
    homes = {
        alias.name: re.sub(r"^graphc_schema\.diagnostics\.\w+\.", "", node.module)
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }
    own = path.stem if path.parent.parent == DEFINITIONS else None
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield homes.get(node.id, own), node.id


@pytest.fixture
def stand_in_hub(code, monkeypatch, tmp_path_factory):
    """Has one repository with one file, for the pages that name the Hub."""
    if "hf://acme" not in manual_pages()[code].text:
        yield
        return
    with mock_hub(monkeypatch, tmp_path_factory.mktemp("hub")) as hub:
        hub.publish("acme/tiny", {"w.npy": npy(np.ones(3, np.float32))})
        yield


@pytest.fixture
def bounded_memory():
    """Has a huge allocation refused, also where the system would promise it and then swap."""
    before = soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (1 << 40, hard))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def marked(code):
    starts_processes = re.search("mpiexec|--backend ipu|--timeout", manual_pages()[code].text)
    return pytest.param(code, marks=[pytest.mark.slow] if starts_processes else [])


def test_codes_are_unique():
    assert [code for code, count in Counter(CODES).items() if count > 1] == []


def test_each_family_has_its_own_hundred():
    hundreds = {(problem.family, problem.code[:3]) for problem in PROBLEMS}
    assert len(hundreds) == len(dict(hundreds)) == len({prefix for _, prefix in hundreds})


def test_every_code_has_a_page_and_every_page_a_code():
    assert list(manual_pages()) == CODES


def test_each_page_stands_once_in_the_file_of_its_family():
    headings = [
        (heading.partition(":")[0], path.stem)
        for path in DEFINITIONS.glob("*/pages/*")
        for heading in re.findall(r"^## (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert sorted(headings) == sorted((problem.code, problem.family) for problem in PROBLEMS)


@pytest.mark.slow
def test_every_problem_is_raised_somewhere():
    used = {
        use
        for package in (graphc, graphc_runtime, graphc_schema)
        for path in Path(package.__file__).parent.rglob("*.py")
        for use in uses_in(path)
    }
    assert [problem for problem in PROBLEMS if (problem.family, problem.name) not in used] == []


@pytest.mark.parametrize("code", manual_pages())
def test_explain_prints_the_page(code):
    result = CliRunner().invoke(main, ["explain", code])
    assert result.exit_code == 0
    assert result.output.startswith(f"# {code}: ")
    assert manual_pages()[code].text in result.output


@pytest.mark.usefixtures("stand_in_hub", "bounded_memory")
@pytest.mark.parametrize("code", [marked(code) for code in manual_pages()])
@pytest.mark.slow
def test_the_example_fails_and_its_correction_passes(code, tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    failing, corrected = examples_of(manual_pages()[code])
    names = {}

    before = follow(failing, names)
    assert before.failed, before.output
    assert [re.search(r"G\d{4}", text)[0] for text in before.diagnostics] == [code], before.output
    assert str(tmp_path) not in before.output

    after = follow(corrected, names)
    assert not after.failed, after.output
    assert after.diagnostics == []

    snapshot(EXPECTED / f"{code}.txt", before.diagnostics[0] + "\n")


def test_every_code_has_a_snapshot_and_every_snapshot_a_code():
    assert sorted(path.name for path in EXPECTED.iterdir()) == [f"{code}.txt" for code in CODES]
