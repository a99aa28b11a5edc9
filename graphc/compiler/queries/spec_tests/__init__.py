"""A spec's `tests`: what each builds, feeds and expects."""

from graphc.compiler.queries.spec_tests.data import Expectation, ExpectedFile, Params
from graphc.compiler.queries.spec_tests.graphs import GraphTest
from graphc.compiler.queries.spec_tests.programs import SpecTest, SpecTestData, cases_of

__all__ = [
    "Expectation",
    "ExpectedFile",
    "GraphTest",
    "Params",
    "SpecTest",
    "SpecTestData",
    "cases_of",
]
