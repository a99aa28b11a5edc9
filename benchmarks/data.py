"""What `--each` costs, in time and in memory: `python -m benchmarks.data`.

The peer is a loop of `Session.run` over batches that are cut already, and lie in memory.
"""

import tempfile
from functools import partial
from multiprocessing import Process
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import graphc
from benchmarks.processes import GRAPHC, run
from benchmarks.timing import compare

SPEC = """
graphc: 1
imports: {nn: "std:nn", optim: "std:optim"}
params: {width: 64}
sizes: [batch]
inputs:
  x: f32[batch, width]
  label: i64[batch]
variables:
  net: record(hidden=nn.dense_init(1, width, 128), last=nn.dense_init(2, 128, 10))
  adam: optim.adam_init(net)
nodes:
  loss: cross_entropy(nn.dense(relu(nn.dense(x / 256, net.hidden)), net.last), label)
  new: optim.adam(net, grad(loss, net), adam, 0.001)
updates: {net: new.weights, adam: new.state}
outputs: [loss]
"""
FORMATS = ("npy", "parquet", "csv")
BATCH, EPOCHS, ROUNDS = 64, 10, 5
# Rows of the digits' width and of MNIST's.
SHAPES = ((100_000, 64), (20_000, 784))


def write(folder: Path, rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x, label = random.integers(0, 256, (rows, width), np.uint8), random.integers(0, 10, rows)
    table = pa.table({f"p{at}": column for at, column in enumerate(x.T)} | {"label": label})
    pyarrow.csv.write_csv(table, folder / "t.csv")
    pyarrow.parquet.write_table(table, folder / "t.parquet")
    np.save(folder / "x.npy", floats := x.astype(np.float32))
    np.save(folder / "label.npy", label)
    return floats, label


def each(folder: Path, format: str) -> dict[str, str]:
    if format == "npy":
        return {name: str(folder / f"{name}.npy") for name in ("x", "label")}
    return {"x": f"{folder}/t.{format}:-label", "label": f"{folder}/t.{format}"}


def time_feeding(folder: Path, rows: int, width: int, backend: str) -> None:
    x, label = write(folder, rows, width)
    batches = [{"x": x[at:][:BATCH], "label": label[at:][:BATCH]} for at in range(0, rows, BATCH)]
    program = graphc.loads(SPEC, {"width": width})
    ours, theirs = program.session(backend), program.session(backend)
    ours.run(batches[0])
    theirs.run(batches[0])
    for format, shuffle in [("npy", False), *((format, True) for format in FORMATS)]:
        options = {"batch": BATCH, "epochs": EPOCHS, "shuffle": shuffle}
        found = compare(
            partial(ours.run_each, each(folder, format), **options),
            lambda: [theirs.run(batch) for _ in range(EPOCHS) for batch in batches],
            ROUNDS,
        )
        case = f"{backend}, {width} columns, {format}{', shuffled' * shuffle}"
        print(f"{case}: {found.ours:.2f} s, ratio {found.ratio:.2f}", flush=True)


def measure_memory(folder: Path, rows: int, width: int) -> None:
    (spec := folder / "train.yaml").write_text(SPEC)
    for format in FORMATS:
        peaks = []
        for count in (rows, rows, 10 * rows):
            # A child's peak starts at this process's, which must stay small.
            (writer := Process(target=write, args=(folder, count, width))).start()
            writer.join()
            named = [f"--each={name}={file}" for name, file in each(folder, format).items()]
            peaks.append(run([GRAPHC, "run", str(spec), *named, "--shuffle", "--backend=native"]))
        # The first command has compiled the program.
        _, small, large = peaks
        print(f"{format}: peak {small / 2**20:.0f} MiB; at ten times the rows {large / small:.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure_memory(Path(folder), 200_000, 64)
        for rows, width in SHAPES:
            time_feeding(Path(folder), rows, width, "native")
            time_feeding(Path(folder), rows // 4, width, "numpy")


if __name__ == "__main__":
    main()
