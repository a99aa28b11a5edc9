import hashlib
import random
from pathlib import Path

import numpy as np
import pytest
import yaml

import graphc
from graphc.ir import Placement, StreamMode, print_ir
from tests.schema.ir.programs import NESTED, main_with


def test_a_program_built_by_hand():
    main, x = main_with("x")
    x.stream_mode = StreamMode.BROADCAST
    main.tensors.add_constant("large", np.zeros(9, np.int8))
    main.tensors.add_constant("on", True)
    op = main.add_op("clip", [x, None, main.tensors.add_variable("v", np.float32([1, 2.5]))])
    op.placement = Placement(ipu=0, execution_phase=1)
    main.tensors.rename(op.output, "y")
    main.add_output(op.output, "result")
    assert str(main.ir).splitlines() == [
        'program "main" target(ipus=1, replicas=1, chip=mk2)',
        "",
        "graph main {",
        "  input x: f32[2] broadcast",
        "  variable v: f32[2] = [1.0, 2.5]",
        f"  constant large: i8[9] = sha256:{hashlib.sha256(bytes(9)).hexdigest()[:12]}",
        "  constant on: bool[] = true",
        "  100  y: f32[2] = clip(x, null, v) place(ipu=0, execution_phase=1)",
        "  output result = y",
        "}",
    ]


def test_sites_show_their_maps_and_captures(snapshot):
    text = print_ir(graphc.loads(NESTED, optimize=False).ir)
    assert "w -> w (capture)" in text
    assert "in  0 -> 0  total -> acc (by reference)" in text
    snapshot(Path(__file__).parent / "snapshots" / "nested.txt", text)


def test_control_characters_are_spelled_out():
    main, _ = main_with("x\x1b[2J\n")
    assert "  input x\\x1b[2J\\n: f32[2]" in print_ir(main.ir).splitlines()


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return value


@pytest.mark.parametrize("optimize", [False, True])
def test_key_order_changes_nothing(optimize):
    spec, rng = yaml.safe_load(NESTED), random.Random(0)
    texts = [NESTED, *(yaml.safe_dump(shuffled(spec, rng), sort_keys=False) for _ in range(5))]
    assert len(set(texts)) == 6
    assert len({print_ir(graphc.loads(text, optimize=optimize).ir) for text in texts}) == 1
