"""Runs many expressions as one native program, since each program costs a C compilation."""

import re
from contextlib import ExitStack
from unittest import mock

import numpy as np

import graphc
from tests.schema.ops.sample import type_of

EAGER = {
    "graphc_runtime.thresholds.LEAST_SHARED_COST": 1,
    "graphc_runtime.thresholds.LEAST_BLOCKED_COST": 1,
    "graphc_runtime.thresholds.LARGEST_LOCAL_BYTES": 8,
    "graphc_runtime.thresholds.LEAST_WORK_TO_SHARE_TRIPS": 1,
    "graphc_runtime.thresholds.LEAST_WORK_TO_SPLIT": 1,
    "graphc_runtime.thresholds.SHORTEST_DENSE_PART": 1,
    "graphc_runtime.thresholds.LONGEST_REDUCED_RUN": 24,
    "graphc_runtime.thresholds.REDUCED_BLOCK": 8,
    "graphc_runtime.thresholds.LEAST_PERIODIC": 100,
    "graphc_runtime.thresholds.LEAST_TRANSPOSED_IN_SQUARES": 1,
    "graphc_runtime.thresholds.LEAST_IN_PIECES": 2,
    "graphc_runtime.thresholds.LEAST_BANDED_BYTES": 1,
    "graphc_runtime.thresholds.LONGEST_UNMERGED": 1,
    "graphc_runtime.thresholds.FUSED_BLOCK_BYTES": 48,
}
"""Thresholds with which small programs take the paths of large ones."""
NO_INLINING = {
    "graphc_runtime.thresholds.ALWAYS_INLINED_OPS": -1,
    "graphc_runtime.thresholds.MOST_INLINED_OPS": -1,
}


def program_of(sections, inputs, **options):
    declared = {name: type_of(np.asarray(x)) for name, x in inputs.items()}
    return graphc.compile({"graphc": 1, "inputs": declared, **sections}, **options)


def native_session(program, thresholds=(), threads=3):
    with ExitStack() as patches:
        for target, value in dict(thresholds).items():
            patches.enter_context(mock.patch(target, value))
        return program.session("native", threads=threads)


def run_together(cases, thresholds=(), constants=()):
    """Each case is its outputs' expressions and its inputs, of which those named in `constants` are
    built in. Gives each case's outputs."""
    outputs, arrays, built_in = {}, {}, {}
    for number, (texts, inputs) in enumerate(cases):
        names = re.compile(rf"(?<![\w\"])({'|'.join(inputs) or '$^'})\b(?!=[^=])")
        outputs |= {
            f"c{number}.{label}": names.sub(rf"\1_{number}", text) for label, text in texts.items()
        }
        for name, x in inputs.items():
            (built_in if name in constants else arrays)[f"{name}_{number}"] = x
    program = program_of({"outputs": outputs, "constants": built_in}, arrays, optimize=False)
    results = native_session(program, thresholds).run(arrays)
    return [
        {label: results[f"c{n}.{label}"] for label in texts} for n, (texts, _) in enumerate(cases)
    ]
