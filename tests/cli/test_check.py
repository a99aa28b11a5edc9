"""`graphc check`, `test`, `explain` and `schema`, and the formats that CI reads."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner

from graphc.cli import main
from tests import ROOT

GOOD = "graphc: 1\noutputs: {y: 1 + 1}\ntests:\n  - {name: adds, expect: {y: 2}}\n"
BAD = "graphc: 1\ninputs: {weight: f32}\noutputs:\n  y: 1 + wieght\n"
WARNED = "graphc: 1\ninputs: {x: f32}\n"
# A terminal escape, a workflow command on a line of its own, markup, a link and a placeholder.
AWKWARD = "\x1b[2J\n::error::%0A<b>&]]>[a](b){0}"
AWKWARD_SPEC = f"graphc: 1\n{json.dumps(AWKWARD)}: 1\n"


@pytest.fixture
def graphc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name if "." in name else f"{name}.yaml").write_text(text, encoding="utf-8")
        return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("text", "flags", "status"),
    [(GOOD, "--strict", 0), (BAD, "", 1), (WARNED, "", 0), (WARNED, "--strict", 1)],
)
def test_exit_status(graphc, text, flags, status):
    assert graphc(f"check spec.yaml {flags}", spec=text).exit_code == status
    assert [path.name for path in Path().iterdir()] == ["spec.yaml"]


def test_text_goes_to_standard_output_and_the_summary_does_not(graphc):
    result = graphc("check spec.yaml", spec=BAD)
    assert result.stdout == (
        "error[G0201]: unknown name `wieght`\n"
        " --> spec.yaml:4:10\n"
        "  |\n"
        "4 |   y: 1 + wieght\n"
        "  |          ^^^^^^\n"
        "  = help: did you mean `weight`?\n\n"
    )
    assert result.stderr == "checked 1 spec: 1 error, 0 warnings\n"


def test_a_folder_is_searched_for_files_with_the_key(graphc):
    files = {
        "a/good.YML": GOOD,
        "a/b/json.json": '{"graphc": 1}',
        "a/broken.yaml": "graphc: 1\nnodes: [",
        "a/flow.yaml": "{graphc: 1}",
        "a/workflow.yaml": "steps:\n  - run: graphc check .\n",
        "a/package.json": '{"tools": {"graphc": 1}}',
        "a/template.yaml": "{{ not: yaml",
        "a/.hidden/bad.yaml": BAD,
    }
    result = graphc("check a --format json", **files)
    assert [found["file"] for found in json.loads(result.stdout)] == [str(Path("a/broken.yaml"))]
    assert "checked 4 specs" in result.stderr


def test_finding_no_spec_is_a_failure(graphc):
    result = graphc("check . --format json", other="name: other")
    assert (result.exit_code, [found["code"] for found in json.loads(result.stdout)]) == (
        1,
        ["G0540"],
    )


def test_a_missing_file_does_not_stop_the_others(graphc):
    result = graphc("check sepc.yaml spec.yaml --format json", spec=BAD)
    missing, wrong = json.loads(result.stdout)
    assert (missing["code"], missing["help"], wrong["code"]) == (
        "G0501",
        "did you mean `spec.yaml`?",
        "G0201",
    )


def test_a_mistake_in_a_library_is_reported_once(graphc):
    user = "graphc: 1\nimports: {lib: ../lib.yaml}\noutputs: {y: lib(1)}"
    files = {"lib": BAD, "a/one": user, "b/two": user}
    assert len(json.loads(graphc("check . --format json", **files).stdout)) == 1


def test_json(graphc):
    assert json.loads(graphc("check spec.yaml --format json", spec=BAD).stdout) == [
        {
            "code": "G0201",
            "severity": "error",
            "message": "unknown name `wieght`",
            "file": "spec.yaml",
            "line": 4,
            "column": 10,
            "end_line": 4,
            "end_column": 16,
            "help": "did you mean `weight`?",
            "notes": [],
        }
    ]
    assert json.loads(graphc("check spec.yaml --format json", spec=GOOD).stdout) == []


def test_github(graphc, tmp_path):
    result = graphc(f"check '{tmp_path}/a,b:c.yaml' --format github", **{"a,b:c": BAD})
    assert result.stdout == (
        "::error file=a%2Cb%3Ac.yaml,line=4,endLine=4,col=10,endColumn=15,title=G0201"
        "::unknown name `wieght`%0Ahelp: did you mean `weight`?\n"
    )


def test_sarif(graphc):
    log = json.loads(graphc("check . --format sarif", **{"é #1": BAD, "warned": WARNED}).stdout)
    [run] = log["runs"]
    assert log["version"] == "2.1.0"
    assert [(found["ruleId"], found["level"]) for found in run["results"]] == [
        ("G0901", "warning"),
        ("G0201", "error"),
    ]
    for found in run["results"]:
        assert run["tool"]["driver"]["rules"][found["ruleIndex"]]["id"] == found["ruleId"]
    place = run["results"][1]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "%C3%A9%20%231.yaml"
    assert Path(unquote(place["artifactLocation"]["uri"])).exists()
    assert place["region"] == {"startLine": 4, "startColumn": 10, "endLine": 4, "endColumn": 16}


def test_a_users_text_stays_text(graphc):
    def output(form):
        return graphc(f"check spec.yaml --format {form}", spec=AWKWARD_SPEC).stdout

    assert "\x1b" not in output("text")
    assert not any(line.lstrip().startswith("::") for line in output("text").splitlines())
    [annotation] = output("github").splitlines()
    assert "%250A" in annotation and "\x1b" not in annotation
    assert AWKWARD in json.loads(output("json"))[0]["message"]
    text = json.loads(output("sarif"))["runs"][0]["results"][0]["message"]["text"]
    assert r"\[a\](b){{0}}" in text


def test_the_hook_skips_files_that_are_not_specs(graphc):
    hook, _ = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    command = hook["entry"].removeprefix("graphc ")
    assert graphc(f"{command} other.yaml", other="name: other").exit_code == 0
    assert graphc(f"{command} other.yaml spec.yaml", spec=BAD).exit_code == 1


def test_junit(graphc):
    failing = (
        f"graphc: 1\noutputs: {{y: 1}}\ntests:\n  - "
        f"{{name: {json.dumps(AWKWARD)}, expect: {{y: 2}}}}"
    )
    result = graphc("test . --junit out/report.xml", a=GOOD, b=failing, c=BAD)
    assert result.exit_code == 1 and result.stdout.endswith("1 passed, 2 failed\n")
    assert "\x1b" not in result.stdout
    root = ElementTree.parse("out/report.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    passed, failed, broken = root.iter("testcase")
    assert (passed.get("name"), passed.get("classname"), len(passed)) == ("adds", "a.yaml", 0)
    assert failed.get("name").endswith("<b>&]]>[a](b){0}")
    assert "expects 2" in failed.find("failure").get("message")
    assert "wieght" in broken.find("error").text


def test_junit_does_not_overwrite_a_spec(graphc):
    assert graphc("test spec.yaml --junit spec.yaml", spec=GOOD).exit_code == 2
    assert Path("spec.yaml").read_text() == GOOD


def test_finding_no_test_is_a_failure(graphc):
    result = graphc("test spec.yaml", spec=WARNED)
    assert result.exit_code == 1 and "no tests" in result.stderr


def test_an_endless_test_fails_and_the_next_one_runs(graphc):
    endless = "graphc: 1\nnodes: {r: {loop: {index: i, while: i >= 0}}}\noutputs: [r]\ntests: [{}]"
    result = graphc("test . --timeout 0.3", a=endless, b=GOOD)
    assert "timeout" in result.stdout and result.stdout.endswith("1 passed, 1 failed\n")


def test_explain(graphc):
    assert graphc("explain g0302").stdout.startswith("# G0302")
    assert graphc("explain softmax").stdout.startswith("softmax(x, axis=-1)\n")
    assert "G0201" in graphc("explain").stdout
    wrong = graphc("explain sofmax")
    assert wrong.exit_code == 2 and "`softmax`" in wrong.stderr


def test_schema(graphc):
    assert json.loads(graphc("schema").stdout)["required"] == ["graphc"]


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [(["--help"], {"numpy", "pydantic", "yaml"}), (["check", "spec.yaml"], {"numpy", "rich"})],
)
def test_a_command_imports_only_what_it_needs(arguments, absent, tmp_path):
    (tmp_path / "spec.yaml").write_text(BAD.replace("wieght", "weight"))
    command = [sys.executable, "-X", "importtime", "-m", "graphc", *arguments]
    trace = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "click" in imported and not absent & imported
