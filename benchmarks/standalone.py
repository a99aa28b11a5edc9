"""Exported C beside that of CasADi and emx-onnx-cgen, and beside the native back end on one thread:
`python -m benchmarks.standalone [WORKLOAD]...`.

Each is called from a loop in C, in a translation unit of its own, and built for this CPU. A peer
gets the best of -O2 and -O3, and may fuse multiply and add; the last column is for a peer that
rounds both, as graphc does outside products. `CC` names the compiler.
"""

import argparse
import ctypes
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import graphc
from benchmarks.cases import GROUPS
from benchmarks.peers import symbolic
from benchmarks.turns import Side, sample, take_turns
from graphc_runtime.backends.native.kernels.strips import aligned_zeros

SPECS = Path(__file__).with_name("workloads") / "embedded"
FLAGS = "-march=native -fno-math-errno -fno-trapping-math -fno-semantic-interposition -w"
UNFUSED = "-O2 -ffp-contract=off", "-O3 -ffp-contract=off"
ROUNDS = 9
ROW = "{:<20}{:<16}{:>14}{:>14}{:>8}{:>10}"
LOOP = """\
{prologue}
int repeat(long calls, void **x) {{
    int status = 0;
    while (calls--) {call};
    return status;
}}
"""
OUR_PROLOGUE = """\
#include <stdlib.h>
#include "ours.h"
static ours_session *session;
void start(const void *weights) { session = ours_open(malloc(ours_MEMORY), ours_MEMORY, weights); }
"""

Arrays = dict[str, Any]


def aligned(array: Any) -> Any:
    copy = aligned_zeros(np.shape(array), np.asarray(array).dtype)
    copy[...] = array
    return copy


class Compiled:
    def __init__(self, source: Path, loop: str, flags: str, arrays: Sequence[Any]) -> None:
        caller, library = source.with_name("loop.c"), source.with_name(f"{source.stem}{flags}.so")
        caller.write_text(loop)
        compiler = shlex.split(os.environ.get("CC") or "cc")
        command = [*compiler, *f"{FLAGS} {flags} -shared -fPIC -Wl,-Bsymbolic".split()]
        subprocess.run([*command, source, caller, "-o", library, "-lm"], check=True)
        self.library, self.arrays = ctypes.CDLL(str(library)), [*map(aligned, arrays)]
        self._pointers = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in self.arrays))

    def __call__(self, calls: int) -> None:
        if status := self.library.repeat(ctypes.c_long(calls), self._pointers):
            raise SystemExit(f"a run failed with the status {status}")


def arrays_for(program: graphc.Program, inputs: Arrays) -> list[Any]:
    given = (np.asarray(inputs[name], x.dtype.numpy) for name, x in program.inputs.items())
    return [*given, *(np.zeros(x.shape, x.dtype.numpy) for x in program.outputs.values())]


def exported(program: graphc.Program, inputs: Arrays, folder: Path) -> Compiled:
    program.to_c(folder, name="ours")
    call = f"status |= ours_run(session, (void *)x, (void *)(x + {len(program.inputs)}))"
    loop = LOOP.format(prologue=OUR_PROLOGUE, call=call)
    ours = Compiled(folder / "ours.c", loop, "-std=c11 -O2", arrays_for(program, inputs))
    file = folder / "ours.weights"
    ours.arrays.insert(0, aligned(np.fromfile(file, np.uint8) if file.exists() else [0]))
    ours.library.start(ctypes.c_void_p(ours.arrays[0].ctypes.data))
    return ours


def symbolic_workload(name: str, folder: Path) -> tuple[graphc.Program, Arrays, str]:
    program, rng = graphc.load(SPECS / f"{name}.yaml"), np.random.default_rng(0)
    inputs = {key: rng.normal(size=info.shape) for key, info in program.inputs.items()}
    inputs |= {key: inputs[key] @ inputs[key].T for key in inputs.keys() & {"p", "q", "r"}}
    shapes = {key: x.shape for key, x in inputs.items()}
    (folder / "peer.c").write_text(symbolic.source(name, shapes))
    prologue = "int peer(const double **, double **, long long *, double *, int);"
    call = f"status |= peer((void *)x, (void *)(x + {len(inputs)}), 0, 0, 0)"
    return program, inputs, LOOP.format(prologue=prologue, call=call)


def network(name: str) -> onnx.ModelProto:
    """For one image of a digit."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def layer(op: str, *shape: int, **attributes: Any) -> None:
        inputs = [f"x{len(nodes)}"]
        for kind, own in [("w", shape), ("b", shape[:1])] if shape else ():
            values = rng.normal(size=own) / np.sqrt(np.prod(shape[1:]))
            weights.append(numpy_helper.from_array(np.float32(values), f"{kind}{len(nodes)}"))
            inputs.append(weights[-1].name)
        nodes.append(helper.make_node(op, inputs, [f"x{len(nodes) + 1}"], **attributes))

    for filters, channels in [(8, 1), (16, 8)] if name == "cnn" else ():
        layer("Conv", filters, channels, 3, 3, pads=[1] * 4)
        layer("Relu")
        layer("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    layer("Flatten")
    for shape in [(64, 784)] if name == "cnn" else [(128, 784), (64, 128)]:
        layer("Gemm", *shape, transB=1)
        layer("Relu")
    layer("Gemm", 10, 64, transB=1)
    layer("Softmax")
    ends = [("x0", [1, 1, 28, 28]), (f"x{len(nodes)}", [1, 10])]
    first, last = (helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, y) for x, y in ends)
    graph = helper.make_graph(nodes, name, [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def network_workload(name: str, folder: Path) -> tuple[graphc.Program, Arrays, str]:
    onnx.save(network(name), model := folder / "peer.onnx")
    command = [Path(sys.executable).with_name("emx-onnx-cgen"), "compile", model, folder / "peer.c"]
    command += ["--large-weight-threshold", "0", "--large-temp-threshold", "0"]
    command += ["--model-name", "peer"]
    subprocess.run(command, check=True, capture_output=True)
    inputs = {"x0": np.random.default_rng(0).random((1, 1, 28, 28), np.float32)}
    loop = LOOP.format(prologue="void peer(void *, void *);", call="peer(x[0], x[1])")
    return graphc.load(model), inputs, loop


def seconds_a_call(sides: dict[str, Callable[[int], object]]) -> dict[str, float]:
    calls = max(1, int(1e-3 / sample(partial(sides["ours"], 1))))
    batches = {name: partial(work, calls) for name, work in sides.items()}
    seconds = take_turns({name: Side(x, sample(x)) for name, x in batches.items()}, ROUNDS)
    return {name: value / calls for name, value in seconds.items()}


def report(name: str, peer: str, ours: float, theirs: float, unfused: float = 0) -> float:
    times = (f"{seconds * 1e6:,.3f} us" for seconds in (ours, theirs))
    ratios = (f"{ours / seconds:.2f}" if seconds else "" for seconds in (theirs, unfused))
    print(ROW.format(name, peer, *times, *ratios), flush=True)
    return ours / theirs


def beside_peer(name: str, folder: Path) -> float:
    is_symbolic = name in symbolic.PROGRAMS
    program, inputs, loop = (symbolic_workload if is_symbolic else network_workload)(name, folder)
    arrays, count = arrays_for(program, inputs), len(program.outputs)
    sides = {x: Compiled(folder / "peer.c", loop, x, arrays) for x in ("-O2", "-O3", *UNFUSED)}
    ours = exported(program, inputs, folder)
    seconds = seconds_a_call({"ours": ours, **sides})
    for peer in sides.values():
        for found, expected in zip(ours.arrays[-count:], peer.arrays[-count:], strict=True):
            np.testing.assert_allclose(found, expected, 1e-9 if is_symbolic else 1e-4, 1e-11)
    peer_name = "CasADi" if is_symbolic else "emx-onnx-cgen"
    unfused = min(seconds[flags] for flags in UNFUSED)
    return report(name, peer_name, seconds.pop("ours"), min(seconds.values()), unfused)


def beside_native(name: str, folder: Path) -> float:
    [workload] = (x for group in GROUPS.values() for x in group if x.name == name)
    case = workload.make_case(*workload.sizes[0])
    program = graphc.load(workload.spec, case.params)
    ours, session = exported(program, case.inputs, folder), program.session("native", threads=1)
    inputs = dict(zip(program.inputs, ours.arrays[1:], strict=False))
    seconds = seconds_a_call(
        {"ours": ours, "native": lambda calls: [session.run(inputs) and 0 for _ in range(calls)]}
    )
    workload.check(ours.arrays[-1], *session.run(inputs).values(), "the export", "native")
    return report(name, "native", seconds["ours"], seconds["native"])


def ratios(measure: Callable[[str, Path], float], names: Sequence[str]) -> Iterator[float]:
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            yield measure(name, Path(folder))


def main() -> None:
    groups = {
        beside_peer: [*symbolic.PROGRAMS, "cnn", "mlp"],
        beside_native: [workload.name for group in GROUPS.values() for workload in group],
    }
    known = [name for names in groups.values() for name in names]
    parser = argparse.ArgumentParser(description="Times exported C beside its peers.")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(known))
    wanted = parser.parse_args().workloads or known
    if unknown := set(wanted) - set(known):
        parser.error(f"no workload is called {min(unknown)}")
    print(ROW.format("workload", "peer", "exported C", "the peer", "ratio", "unfused"))
    for measure, names in groups.items():
        if found := list(ratios(measure, [name for name in names if name in wanted])):
            print(
                f"geometric mean {statistics.geometric_mean(found):.2f}, worst {max(found):.2f}\n"
            )


if __name__ == "__main__":
    main()
