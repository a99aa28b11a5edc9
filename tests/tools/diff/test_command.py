"""`graphc diff` on files and on git revisions, and the digest in the other commands."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from markdown_it import MarkdownIt

from tests import ROOT
from tests.cli.harness import failure, files_in, graphc

MODEL = """\
graphc: 1
imports: {lib: ../lib.yaml}
params: {gain: 2}
inputs: {x: "f32[20]"}
constants: {w: {file: w.npy}}
outputs: {y: lib.scale(x * w) * gain}
"""
LIBRARY = "{graphc: 1, graphs: {scale: {inputs: [a], outputs: {b: a * 3}}}}"
ONES = np.ones(20, np.float32)


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def commit(folder="."):
    git("-C", folder, "add", "--all")
    git("-C", folder, "commit", "--message", "more")


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def report(*arguments):
    result = graphc("diff", *arguments, "--format", "json")
    assert result.status in (0, 4), result.stderr
    return json.loads(result.stdout)


def changed(*arguments):
    found = report(*arguments)
    return [x["name"] for key in ("interface", "structure", "weights") for x in found[key]]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """A repository with one commit is the working directory. No copy may be left behind."""
    (tmp_path / "config").write_text("[user]\nname = test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    (tmp_path / "repo" / "specs").mkdir(parents=True)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(tmp_path / "repo")
    Path("specs/model.yaml").write_text(MODEL)
    Path("lib.yaml").write_text(LIBRARY)
    np.save("specs/w.npy", ONES)
    git("init", "--initial-branch", "main")
    commit()
    yield scratch
    assert list(scratch.iterdir()) == []


def test_imports_and_weights_are_read_at_the_revision_and_nothing_is_touched():
    edit("lib.yaml", "a * 3", "a * 4")
    np.save("specs/w.npy", ONES * 2)
    before = files_in(".")
    found = report("specs/model.yaml")
    assert files_in(".") == before
    assert (found["old"]["name"], found["is_same"]) == ("HEAD:specs/model.yaml", False)
    [definition], [weight] = found["structure"], found["weights"]
    assert [definition[key] for key in ("name", "old", "new")] == ["lib/scale/b", "a * 3", "a * 4"]
    assert (weight["name"], weight["distance"]["relative"]) == ("w", 1)


@pytest.mark.parametrize(
    ("folder", "arguments", "gains"),
    [
        (".", "specs/model.yaml", "3 5"),
        (".", "main specs/model.yaml", "4 5"),
        (".", "specs/model.yaml main", "5 4"),
        (".", "HEAD~1:specs/model.yaml specs/model.yaml", "2 5"),
        (".", "main:specs/model.yaml topic", "4 3"),
        (".", "main topic specs/model.yaml", "4 3"),
        (".", "main.. specs/model.yaml", "4 3"),
        (".", "main...topic specs/model.yaml", "2 3"),
        ("specs", "main:specs/model.yaml model.yaml", "4 5"),
        ("specs", "main:./model.yaml model.yaml", "4 5"),
        ("specs", "main:model.yaml model.yaml", "4 5"),
        ("..", "main repo/specs/model.yaml", "4 5"),
    ],
)
def test_ways_to_name_two_versions(folder, arguments, gains, monkeypatch):
    for start, gain in ((["-b", "topic"], 3), (["main"], 4)):
        git("checkout", *start)
        edit("specs/model.yaml", "gain: 2", f"gain: {gain}")
        commit()
    git("checkout", "topic")
    edit("specs/model.yaml", "gain: 3", "gain: 5")
    monkeypatch.chdir(folder)
    [change] = report(*arguments.split())["interface"]
    assert [change["old"], change["new"]] == gains.split()


def test_links_are_followed_as_the_commit_has_them():
    for name, weights in (("one", ONES), ("two", ONES * 2)):
        Path(name).mkdir()
        np.save(f"{name}/w.npy", weights)
    Path("latest").symlink_to("one")
    edit("specs/model.yaml", "w.npy", "../latest/w.npy")
    commit()
    assert changed("specs/model.yaml") == []
    Path("latest").unlink()
    Path("latest").symlink_to("two")
    assert changed("specs/model.yaml") == ["w"]


def test_a_filter_gives_the_file_as_a_checkout_would():
    git("config", "filter.packed.clean", "gzip -n")
    git("config", "filter.packed.smudge", "gzip -d")
    Path(".gitattributes").write_text("*.npy filter=packed\n")
    np.save("specs/w.npy", ONES * 2)
    commit()
    np.save("specs/w.npy", ONES * 3)
    assert report("specs/model.yaml")["weights"][0]["distance"]["largest"] == 1


def test_a_submodule_is_read_at_its_commit():
    git("init", "vendor")
    Path("vendor/lib.yaml").write_text(LIBRARY)
    commit("vendor")
    edit("specs/model.yaml", "../lib", "../vendor/lib")
    commit()
    edit("vendor/lib.yaml", "3", "4")
    commit("vendor")
    assert changed("specs/model.yaml") == ["lib/scale/b"]


def test_a_gcir_file_and_an_onnx_model_with_its_data_are_read_at_the_revision():
    def export():
        assert graphc("build", "specs/model.yaml", "-o", "model.gcir").status == 0
        assert graphc("export", "specs/model.yaml", "-o", "model.onnx").status == 0
        Path("data").unlink(missing_ok=True)
        external = {"save_as_external_data": True, "location": "data", "size_threshold": 64}
        onnx.save(onnx.load("model.onnx"), "model.onnx", **external)

    np.save("specs/w.npy", ONES.cumsum())
    export()
    commit()
    assert report("HEAD:model.gcir", "specs/model.yaml")["is_same"]
    np.save("specs/w.npy", ONES.cumsum() + 1)
    export()
    for path in ("model.gcir", "model.onnx"):
        assert [x["distance"]["largest"] for x in report(path)["weights"]] == [1]


@pytest.mark.parametrize("path", ["ignored.npy", "../../outside.npy"])
def test_a_file_that_git_does_not_keep_serves_both_with_a_warning(path):
    Path(".gitignore").write_text("ignored.npy")
    np.save(f"specs/{path}", ONES)
    edit("specs/model.yaml", "w.npy", path)
    commit()
    status, stdout, stderr = graphc("diff", "specs/model.yaml", "--format", "markdown")
    assert (status, "warning[G2103]" in stderr, "git does not keep" in stdout) == (0, True, True)


def test_a_file_that_was_not_committed_is_an_error_in_the_old_spec():
    git("rm", "--cached", "specs/w.npy")
    git("commit", "--message", "less")
    message = failure(1, "diff", "specs/model.yaml")
    assert "cannot read `specs/w.npy` as of `HEAD`" in message
    assert "--> HEAD:specs/model.yaml:5:" in message


def test_an_error_names_the_revision_and_no_copy(scratch):
    Path("specs/w.npy").write_text("damaged")
    commit()
    np.save("specs/w.npy", ONES)
    message = failure(1, "diff", "specs/model.yaml")
    assert "`HEAD:specs/w.npy`" in message
    assert str(scratch) not in message


def test_root_holds_for_a_revision():
    edit("specs/model.yaml", "../lib.yaml", "lib.yaml")
    Path("specs/lib.yaml").write_text(LIBRARY)
    assert "G0506" in failure(1, "diff", "specs/model.yaml", "--root", "specs")
    assert report("specs/model.yaml", "--root", ".")["is_same"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("specs/modle.yaml specs/model.yaml", 1, "did you mean `model.yaml`?"),
        ("HEAD:specs/modle.yaml specs/model.yaml", 1, "did you mean `model.yaml`?"),
        ("HEAD~7 specs/model.yaml", 1, "G2101"),
        ("-- --output=x specs/model.yaml", 1, "G2101"),
        ("HEAD:specs specs/model.yaml", 1, "it is a folder"),
        ("main HEAD", 1, "G2105"),
        ("specs/model.yaml --set gian=1", 1, "did you mean `gain`?"),
        ("lib.yaml lib.yaml lib.yaml", 2, "two versions"),
    ],
)
def test_wrong_arguments(arguments, status, words):
    assert words in failure(status, "diff", *arguments.split())


def test_a_param_goes_to_the_versions_that_have_it():
    graphc("build", "specs/model.yaml", "-o", "five.gcir", "--set", "gain=5")
    assert not report("five.gcir", "specs/model.yaml")["is_same"]
    assert report("five.gcir", "specs/model.yaml", "--set", "gain=5")["is_same"]


@pytest.mark.parametrize(
    ("old", "new", "statuses"),
    [
        ("{y:", "{z:", [4, 4, 4, 0]),
        ("calls: 0", "calls: 0.5", [0, 4, 4, 0]),
        ("* gain", "+ gain", [0, 0, 4, 0]),
        ("inputs", "# A note\ninputs", [0, 0, 0, 0]),
    ],
)
def test_exit_status(old, new, statuses):
    edit("specs/model.yaml", "outputs", "variables: {calls: 0}\noutputs")
    commit()
    edit("specs/model.yaml", old, new)
    levels = [["--fail-on=callers"], [], ["--fail-on=change"], ["--fail-on=never"]]
    assert [graphc("diff", "specs/model.yaml", *level).status for level in levels] == statuses


@pytest.mark.slow
def test_the_recipe_for_ci(tmp_path):
    page = (ROOT / "docs" / "diff.md").read_text(encoding="utf-8")
    workflow = yaml.safe_load(re.search(r"(?s)```yaml\n(name: diff.*?)```", page)[1])
    script = f'graphc() {{ "{sys.executable}" -m graphc "$@"; }}\n'
    script += workflow["jobs"]["diff"]["steps"][-1]["run"]
    edit("specs/model.yaml", "{y:", "{z:")
    Path("specs/new.yaml").write_text(MODEL)
    summary = tmp_path / "summary"
    settings = {"BASE": "main", "FAIL_ON": "states", "GITHUB_STEP_SUMMARY": str(summary)}
    assert subprocess.run(["bash", "-ec", script], env=os.environ | settings).returncode == 4
    assert summary.read_text().startswith("### `specs/model.yaml` breaks callers\n")


def test_a_users_text_stays_text():
    text = "`` <img src=x> [a](b) @all **c** | \x1b[2J\n```\n::error::d"
    names = json.dumps({"outputs": {"y": text}})
    path = Path("specs", "` <b> [a](b)\n# c.yaml")
    path.write_text(f"{MODEL}external_names: {names}")
    markdown = graphc("diff", "specs/model.yaml", path, "--format", "markdown").stdout
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert set(re.findall(r"<(\w+)", html)) == {"h3", "p", "strong", "pre", "code"}
    assert "@all" in html
    assert "@all" not in re.sub(r"(?s)<code.*?</code>", "", html)
    for printed in (markdown, graphc("diff", "specs/model.yaml", path).stdout):
        assert not re.search(r"\x1b|^\s*::", printed, re.MULTILINE)


def test_long_reports_are_abridged_around_what_differs():
    for path, last in (("old.json", 1), ("new.json", 2)):
        outputs = {f"y{at}": f"{'1000 + ' * 40}{last}" for at in range(32)}
        Path(path).write_text(json.dumps({"graphc": 1, "outputs": outputs}))
    short, full = (graphc("diff", "old.json", "new.json", *x).stdout for x in ([], ["--full"]))
    assert (short.count("~ output"), full.count("~ output")) == (30, 32)
    assert "and 2 more" in short
    assert re.search(r"^\+ +\.\.\..{,40} \+ 2$", short, re.MULTILINE)


def test_build_and_inspect_show_the_digest_and_the_checksums():
    def shown():
        facts = json.loads(graphc("inspect", "specs/model.yaml", "--json").stdout)
        digest, [weight] = facts["digest"], facts["weights"]
        assert weight["checksum"] == hashlib.sha256(np.load("specs/w.npy")).hexdigest()
        for command in (["inspect"], ["build"], ["build", "--emit", "json"]):
            assert digest in graphc(*command, "specs/model.yaml").stdout
        for command in (["inspect"], ["build", "--emit", "ir"]):
            assert weight["checksum"][:12] in graphc(*command, "specs/model.yaml").stdout
        assert digest in graphc("inspect", "build/model.gcir").stdout
        return digest

    first = shown()
    edit("specs/model.yaml", "inputs", "# A note\ninputs")
    assert shown() == first
    np.save("specs/w.npy", ONES * 2)
    assert shown() != first
    assert "sha256" not in graphc("inspect", "specs/model.yaml", "--no-checksums").stdout


def test_a_column_is_read_at_the_revision(scratch):
    edit("specs/model.yaml", "{file: w.npy}", "{file: ../t.csv, column: w}")
    Path("t.csv").write_text("shop,w\n" + "north,1.5\n" * 20)
    commit()
    edit("t.csv", "north", "south")
    assert report("specs/model.yaml")["is_same"]
    Path("t.csv").write_text("shop,w\n" + "north,1.5\n" * 19 + "south,2.5\n")
    [weight] = report("specs/model.yaml")["weights"]
    assert (weight["name"], weight["distance"]["changed"]) == ("w", 1)
    edit("specs/model.yaml", ", column: w", "")
    commit()
    assert str(scratch) not in failure(1, "diff", "specs/model.yaml")


def test_new_data_within_a_library_is_a_change():
    Path("specs/inner.yaml").write_text(
        "graphc: 1\nparams: {which: w}\n"
        "graphs: {f: {constants: {c: {file: '{which}.npy'}}, outputs: [c]}}\n"
    )
    Path("lib.yaml").write_text(
        "{graphc: 1, imports: {inner: specs/inner.yaml}, graphs: {f: {outputs: {y: inner.f()}}}}"
    )
    commit()
    assert report("lib.yaml")["is_same"]
    np.save("specs/w.npy", 2 * ONES)
    for path, name in [("specs/inner.yaml", "w.npy"), ("lib.yaml", "inner/w.npy")]:
        found = report(path)
        assert (found["is_same"], [x["name"] for x in found["weights"]]) == (False, [name])
