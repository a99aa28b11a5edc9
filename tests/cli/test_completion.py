"""What the completion scripts of bash, zsh and fish ask of `graphc`."""

import pytest
from click.testing import CliRunner

from graphc.cli import main


def completions(line):
    words = line.split(" ")
    asked = {
        "_GRAPHC_COMPLETE": "bash_complete",
        "COMP_WORDS": line,
        "COMP_CWORD": str(len(words) - 1),
    }
    return CliRunner().invoke(main, prog_name="graphc", env=asked).stdout.split()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("graphc fm", ["plain,fmt"]),
        ("graphc fmt --ch", ["plain,--check"]),
        ("graphc fmt a.yaml sp", ["file,sp"]),
        ("graphc run sp", ["file,sp"]),
        ("graphc run a.yaml --backend ip", ["plain,ipu", "plain,ipu-model"]),
        ("graphc run a.yaml --backend a", ["plain,auto"]),
        ("graphc test a.yaml --backend a", ["plain,auto", "plain,all"]),
        ("graphc check --format sa", ["plain,sarif"]),
    ],
)
def test_completions(line, offered):
    assert completions(line) == offered
