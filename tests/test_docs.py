"""The manual is true: its specs build, its snippets run, and its commands print what it shows.

A `yaml` block with a `graphc` key is a whole spec, and a first line `# NAME.yaml` gives it a file
that the page's other blocks can use. `console` blocks are run, and `...` in them matches any text.
`sh` blocks are not run.
"""

import re
import shlex

import pytest
from click.testing import CliRunner

import graphc
from docs import generate
from graphc.cli import main
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from tests import ROOT
from tests.cli.harness import without_choice

ALL_PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = [
    ROOT / "README.md",
    *(
        ROOT / "docs" / f"{name}.md"
        for name in (
            "tutorial",
            "language",
            "testing",
            "sizes",
            "data-sizes",
            "quantisation",
            "std",
            "cli",
            "data",
            "python",
            "ir",
            "onnx-import",
            "fine-tuning",
            "onnx-export",
            "ipu",
            "gradients",
            "linear-algebra",
            "native",
            "jax",
            "c-export",
            "replicas",
            "debugging",
            "drawing",
            "diff",
        )
    ),
]
WRONG_ON_PURPOSE = "wrong"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [text for found, text in FENCE.findall(read(page)) if found == language]


def pages_with(language):
    return [pytest.param(page, id=page.stem) for page in MANUAL if blocks(page, language)]


def specs_of(page):
    specs = {}
    for number, text in enumerate(blocks(page, "yaml"), 1):
        if re.search("^graphc:", text, re.MULTILINE):
            named = re.match(r"# (\w+\.yaml)\n", text)
            specs[named[1] if named else f"block{number}.yaml"] = text
    return specs


@pytest.fixture
def _beside_its_specs(page, tmp_path, monkeypatch):
    for name, text in specs_of(page).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    for name, text in re.findall(r"(?ms)^`(\w+\.csv)`:\n\n```csv\n(.*?)^```", read(page)):
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_beside_its_specs")
@pytest.mark.parametrize(
    ("page", "name"),
    [
        pytest.param(page, name, id=f"{page.stem}/{name}")
        for page in MANUAL
        for name in specs_of(page)
        if not name.startswith(WRONG_ON_PURPOSE)
    ],
)
def test_spec_builds_and_passes_its_tests(page, name):
    assert [str(warning) for warning in graphc.load(name).warnings] == []
    outcomes = list(run_tests(ResolvedSpec.from_path(name), Options()))
    assert bool(outcomes) == ("\ntests:" in specs_of(page)[name])
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


@pytest.mark.usefixtures("_beside_its_specs")
@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_hold(page):
    namespace = {}
    for number, snippet in enumerate(blocks(page, "python"), 1):
        assert "assert " in snippet, "a snippet should show its result"
        exec(compile(snippet, f"<{page.name}, snippet {number}>", "exec"), namespace)


@pytest.mark.usefixtures("_beside_its_specs")
@pytest.mark.parametrize("page", pages_with("console"))
def test_commands_print_what_is_shown(page):
    check_commands(page)


def check_commands(page):
    for entry in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        assert command.startswith("graphc "), "other commands belong in `sh` blocks"
        name, *arguments = shlex.split(command)
        printed = CliRunner().invoke(main, arguments, prog_name=name, catch_exceptions=False).output
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, without_choice(printed), re.DOTALL), f"$ {command}\n{printed}"


def prose(page):
    return FENCE.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.stem)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_readme_lists_every_page_and_example():
    pages = [page for page in ALL_PAGES if page.name != "README.md"]
    files = [*pages, *(ROOT / "examples").glob("*.*")]
    links = [f"]({file.relative_to(ROOT).as_posix()})" for file in files]
    assert [link for link in links if link not in read(ROOT / "README.md")] == []


@pytest.mark.parametrize("name", main.commands)
def test_cli_page_names_every_command_and_option(name):
    options = [flag for option in main.commands[name].params for flag in option.opts]
    words = [f"graphc {name}", *(flag for flag in options if flag.startswith("-"))]
    assert [word for word in words if f"`{word}" not in read(ROOT / "docs" / "cli.md")] == []


def test_ops_page_is_current():
    assert read(generate.PAGE) == generate.ops_page(), "run `python -m docs.generate`"
