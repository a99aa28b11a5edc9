"""The conformance tests, on the stand-in."""

from graphc.backends import conformance


def test_no_case_fails(sdk_python, request):
    """All of them take two minutes."""
    patterns = ["*"] if request.config.getoption("--all-targets") else ["state/*", "add/i*"]
    found = [x for only in patterns for x in conformance("ipu", only, ipu_python=str(sdk_python))]
    assert [verdict for verdict in found if verdict.status == "failed"] == []
    assert ("state/training", "passed", "") in found
