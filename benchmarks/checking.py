"""`graphc check` beside ONNX's parser and checker, as whole processes: `python -m
benchmarks.checking`."""

import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.processes import cache_bytecode_in, graphc_check, run
from benchmarks.timing import compare

ONNX_SCRIPT = """
import sys
import onnx.checker, onnx.parser
with open(sys.argv[1]) as file:
    onnx.checker.check_model(onnx.parser.parse_model(file.read()), full_check=True)
"""


def graphc_command(folder: Path, count: int) -> list[str]:
    nodes = "".join(f"  n{i}: n{i - 1} + x\n" for i in range(1, count))
    path = folder / f"chain{count}.yaml"
    path.write_text(
        f"graphc: 1\ninputs:\n  x: f32[4]\nnodes:\n  n0: x + x\n{nodes}outputs: [n{count - 1}]\n"
    )
    return graphc_check(path)


def onnx_command(folder: Path, count: int) -> list[str]:
    nodes = "".join(f"  n{i} = Add(n{i - 1}, x)\n" for i in range(1, count))
    path = folder / f"chain{count}.onnxtxt"
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    path.write_text(
        f"{header}\nchain (float[4] x) => (float[4] n{count - 1}) {{\n  n0 = Add(x, x)\n{nodes}}}\n"
    )
    return [sys.executable, "-c", ONNX_SCRIPT, str(path)]


def report(title: str, ours: Sequence[str], theirs: Sequence[str], rounds: int) -> None:
    peak, _ = run(ours), run(theirs)
    result = compare(partial(run, ours), partial(run, theirs), rounds)
    print(
        f"{title:<36}{result.ours:>8.3f} s{result.theirs:>8.3f} "
        f"s{result.ratio:>8.2f}{peak >> 20:>6} MiB"
    )


def main() -> None:
    print(f"{'':<36}{'graphc':>10}{'peer':>10}{'ratio':>8}{'peak':>10}")
    with tempfile.TemporaryDirectory() as name:
        cache_bytecode_in(name)
        ours, theirs = partial(graphc_command, Path(name)), partial(onnx_command, Path(name))
        report("20 nodes, beside ONNX", ours(20), theirs(20), 21)
        report("10,000 nodes, beside ONNX", ours(10_000), theirs(10_000), 15)
        report("100,000 nodes, beside our 10,000", ours(100_000), ours(10_000), 5)


if __name__ == "__main__":
    main()
