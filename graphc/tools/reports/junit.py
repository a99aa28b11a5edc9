"""JUnit XML, which test dashboards read."""

import itertools
from collections.abc import Sequence
from xml.etree import ElementTree

from graphc.tools.reports.common import CaseResult, repository_path
from graphc_schema.diagnostics.diagnostic import printable


def junit_xml(results: Sequence[CaseResult], remarks: Sequence[str] = ()) -> bytes:
    """The `remarks` hold for every suite."""
    root = ElementTree.Element("testsuites", _totals(results), name="graphc")
    for file, grouped in itertools.groupby(results, key=lambda result: result.file):
        cases, path = list(grouped), printable(repository_path(file))
        suite = ElementTree.SubElement(root, "testsuite", _totals(cases), name=path)
        for case in cases:
            name = printable(case.name or "(the spec)")
            attributes = {
                "classname": path,
                "file": path,
                "name": name,
                "time": f"{case.seconds:.3f}",
            }
            element = ElementTree.SubElement(suite, "testcase", attributes)
            if case.failures:
                first, kind = case.failures[0], "failure" if case.name else "error"
                problem = ElementTree.SubElement(
                    element, kind, type=first.code, message=printable(first.message)
                )
                problem.text = "\n\n".join(map(str, case.failures))
            if case.remarks:
                remarks = "\n".join(map(printable, case.remarks))
                ElementTree.SubElement(element, "system-out").text = remarks
        if remarks:
            ElementTree.SubElement(suite, "system-out").text = "\n".join(map(printable, remarks))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _totals(results: Sequence[CaseResult]) -> dict[str, str]:
    failed = [result for result in results if result.failures]
    errors = sum(result.name is None for result in failed)
    return {
        "tests": str(len(results)),
        "failures": str(len(failed) - errors),
        "errors": str(errors),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
