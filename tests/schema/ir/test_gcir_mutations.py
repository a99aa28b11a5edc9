"""Whatever a `.gcir` file holds, it is refused with a diagnostic or it prints and runs.

For a longer search: `python -m tests.schema.ir.test_gcir_mutations SECONDS`.
"""

import copy
import itertools
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import graphc
from graphc.ir import DType, IrError
from graphc_schema.ops import OPS
from tests import ROOT
from tests.schema.ir.gcir_bytes import join, sealed, split
from tests.schema.ir.programs import NESTED

TOUR = ROOT / "tests" / "frozen" / "tour.yaml"
ODD_VALUES = [
    *(None, True, False, 0, 1, 2, 3, -1, 2**31, 2**63, -(2**64), 0.5, float("nan"), float("inf")),
    *("", "main", "x\n", "\ud800", "constant", "variable", "stream", "activation", "call", "loop"),
    *([], [0], [[]], [None], [1, 1], {}, {"a": 1}),
]
LARGEST_RUN_BYTES = 1 << 22


def samples(folder):
    found = []
    for optimize in (False, True):
        for load, source in ((graphc.loads, NESTED), (graphc.load, TOUR)):
            load(source, optimize=optimize).save(folder / "sample.gcir")
            found.append((folder / "sample.gcir").read_bytes())
    return found


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if key != "line_starts":
                yield from places(value[key])


def change_one_value(document, rng):
    everywhere = list(places(document))
    holder, key = rng.choice(everywhere)
    old, move = holder[key], rng.randrange(8)
    if move == 0:
        del holder[key]
    elif move == 1 and isinstance(holder, list):
        holder.insert(rng.randrange(len(holder)), copy.deepcopy(old))
    elif move == 2 and type(old) is int:
        holder[key] += rng.choice([-1, 1])
    elif move in (2, 3) and key in ("op", "dtype"):
        holder[key] = rng.choice(sorted(OPS if key == "op" else DType))
    elif move in (3, 4):
        holder[key] = copy.deepcopy(rng.choice([h[k] for h, k in everywhere if k == key]))
    elif move == 5 and isinstance(holder, dict):
        other, name = rng.choice([(h, k) for h, k in everywhere if isinstance(h, dict)])
        holder[name] = copy.deepcopy(other[name])
    else:
        holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))


def mutated(contents, rng):
    if rng.random() < 0.2:
        changed = bytearray(contents[:-4])
        for _ in range(rng.randint(1, 3)):
            # The arrays are at the end, and the prefix at the start.
            at = rng.choice([rng.randrange(len(changed)), -rng.randrange(900), rng.randrange(28)])
            changed[at] = rng.choice([rng.randrange(256), rng.choice(b"0123456789"), 255])
        return sealed(bytes(changed)) if rng.random() < 0.9 else bytes(changed) + contents[-4:]
    document, arrays = split(contents)
    for _ in range(rng.choice([1, 1, 1, 2])):
        change_one_value(document, rng)
    return join(document, arrays)


def outcome(path, contents):
    # Replaced, not rewritten: the last program may still have the file mapped.
    path.unlink(missing_ok=True)
    path.write_bytes(contents)
    try:
        program = graphc.load(path)
        assert str(program.ir).startswith("program")
        tensors = [tensor for graph in program.ir.graphs for tensor in graph.tensors.values()]
        if sum(tensor.info.nbytes for tensor in tensors) > LARGEST_RUN_BYTES:
            return "too large"
        program.save(path.with_name("again.gcir"))
        feeds = {name: np.ones(i.shape, i.dtype.numpy) for name, i in program.inputs.items()}
        for backend in ("numpy", "interpreter"):
            outputs = program.run(feeds, backend, timeout=0.1)
            types = [(array.dtype, array.shape) for array in outputs.values()]
            assert types == [(info.dtype.numpy, info.shape) for info in program.outputs.values()]
    except IrError:
        raise
    except (graphc.SpecError, graphc.RunError) as error:
        assert str(error).startswith("error[")
        return type(error).__name__
    return "ran"


def try_seed(seed, originals, folder):
    rng = random.Random(seed)
    return outcome(folder / "mutant.gcir", mutated(rng.choice(originals), rng))


@pytest.mark.slow
def test_mutants_are_refused_or_run(tmp_path):
    originals = samples(tmp_path)
    tally = Counter(try_seed(seed, originals, tmp_path) for seed in range(300))
    assert tally["SpecError"] > 100
    assert tally["ran"] > 20


def search(seconds, first_seed=1000):
    end, tally = time.monotonic() + seconds, Counter()
    with tempfile.TemporaryDirectory() as folder:
        originals = samples(Path(folder))
        for seed in itertools.takewhile(
            lambda _: time.monotonic() < end, itertools.count(first_seed)
        ):
            try:
                tally[try_seed(seed, originals, Path(folder))] += 1
            except Exception:
                tally["crashed"] += 1
                print(f"seed {seed}: {traceback.format_exc(limit=-2)}", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    search(*map(int, sys.argv[1:]))
