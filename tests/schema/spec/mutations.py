"""Seeded damage to specs. `python -m tests.schema.spec.mutations SECONDS` goes on longer."""

import contextlib
import copy
import faulthandler
import itertools
import json
import random
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

import yaml

import graphc
from graphc_schema.ops import SPEC_OPS
from graphc_schema.spec.models import NODE_KINDS, Input, Loop, Spec
from graphc_schema.spec.tensors import FileSource
from graphc_schema.spec.tests import Test
from graphc_schema.spec.vocabulary import FUNCTIONS
from tests.corpus import CASES, VALID, data_of

ODD_VALUES = [
    *(None, True, 0, -1, 2, 1.5, 10**30, float("inf"), float("nan")),
    *("", " ", "x", "a.b", "a, b", "f32", "f32[2]", "1 +", "(", "é", "\0", "inf", "'s'", "..."),
    *([], [[]], [None], [1, [2]], ["x", "x"], {}, {"x": None}, {"a": {"b": 1}}, [{"a": 1, "b": 2}]),
]
KEYS = sorted(
    {
        key
        for model in (Spec, Loop, Test, Input, FileSource, *NODE_KINDS.values())
        for key in model.file_keys()
    }
)
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "@", "==", "<", "and", "or", "&", "<<"]
ATOMS = [
    "0",
    "1",
    "-1",
    "2",
    "0.5",
    "9" * 20,
    "true",
    "null",
    "...",
    "nan",
    "f16",
    "u8",
    "[]",
    "[0]",
    "[[1]]",
    "'a'",
    "record()",
    "(1 // 0)",
]
WORDS = [
    *OPERATORS,
    *ATOMS,
    *FUNCTIONS,
    *"~,:.()[]='",
    "not",
    "if",
    "else",
    ".T",
    ".at[0].set(1)",
    "1e999",
]
SYNTAX = [
    *"\n\t :-,#&*!|>'\"[]{}%@`\\?",
    "\xa0",
    "\u201c",
    "\ufeff",
    "\x85",
    "<<: ",
    "---\n",
    ": ",
    "- ",
    "&a ",
    "*a",
]


def _places(data):
    items = (
        data.items()
        if isinstance(data, dict)
        else enumerate(data)
        if isinstance(data, list)
        else ()
    )
    for key, value in items:
        yield data, key
        yield from _places(value)


def garble_expression(rng, text, names):
    tokens = re.findall(r"\w+|\S", text) or [""]
    at = rng.randrange(len(tokens))
    word = rng.choice(rng.choice([WORDS, names, list(SPEC_OPS), tokens]))
    tokens[at : at + rng.choice([0, 1, 1])] = rng.choice([[word], [word], []])
    return " ".join(tokens)


def random_expression(rng, names, depth=3):
    def inner():
        return random_expression(rng, names, depth - 1)

    def several():
        return ", ".join(inner() for _ in range(rng.randrange(4)))

    if not depth or rng.random() < 0.3:
        return rng.choice(rng.choice([names, names, ATOMS]))
    return rng.choice(
        [
            lambda: f"{rng.choice([*SPEC_OPS, *list(FUNCTIONS) * 5, *names])}({several()})",
            lambda: f"({inner()} {rng.choice(OPERATORS)} {inner()})",
            lambda: f"({inner()} if {inner()} else {inner()})",
            lambda: f"[{several()}]",
            lambda: f"{inner()}[{inner()}{rng.choice(['', ':', ', None', '::-1'])}]",
            lambda: f"{inner()}.at[{inner()}].{rng.choice(['set', 'add'])}({inner()})",
            lambda: f"{inner()}.{rng.choice(['T', *names])}",
            lambda: f"record(a={inner()}, b={inner()})",
        ]
    )()


def mutate_data(rng, data):
    """Drops, swaps, retypes or garbles a few keys and values."""
    data = copy.deepcopy(data)
    if rng.random() < 0.8:
        data.pop("tests", None)
    for _ in range(rng.choice([1, 1, 2, 4])):
        places = list(_places(data))
        if not places:
            break
        names = sorted({key for _, key in places if isinstance(key, str) and key not in KEYS}) or [
            "x"
        ]
        (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
        action = rng.choice(["drop", "swap", "retype", "rename", "garble", "garble", "invent"])
        if action == "drop":
            del holder[key]
        elif action == "swap":
            holder[key], other[other_key] = (
                copy.deepcopy(other[other_key]),
                copy.deepcopy(holder[key]),
            )
        elif action == "rename" and isinstance(holder, dict):
            new = rng.choice(
                [rng.choice(KEYS), rng.choice(names), key[::-1], f"{key}.a", f"{key}, q", ""]
            )
            holder[new] = holder.pop(key)
        elif action == "retype" or not isinstance(holder[key], str):
            holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
        elif action == "garble":
            holder[key] = garble_expression(rng, holder[key], names)
        else:
            holder[key] = random_expression(rng, names)
    return data


def mutate_text(rng, text):
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(len(text) + 1)
        lines = text.split("\n")
        first, second = rng.randrange(len(lines)), rng.randrange(len(lines))
        lines[first] = rng.choice([lines[second], " " + lines[first], lines[first].lstrip(), ""])
        spliced = text[:at] + rng.choice(SYNTAX) + text[at + rng.randrange(3) :]
        text = rng.choice([spliced, spliced, spliced, text[:at], "\n".join(lines)])
    return text


def mutant(seed):
    """A file's suffix and its bytes."""
    rng = random.Random(seed)
    path = rng.choice(VALID)
    kind = rng.random()
    if kind < 0.03:
        contents = bytearray(
            path.read_text(encoding="utf-8").encode(rng.choice(["utf-8", "utf-16"]))
        )
        contents[rng.randrange(len(contents))] = rng.randrange(256)
        return path.suffix, bytes(contents)
    if kind < 0.25:
        return path.suffix, mutate_text(rng, path.read_text(encoding="utf-8")).encode()
    if kind < 0.3:
        return ".json", mutate_text(rng, json.dumps(data_of(path), indent=1)).encode()
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return ".yaml", yaml.dump(
        mutate_data(rng, data_of(path)), Dumper=dumper, sort_keys=False
    ).encode()


def prepare_folder(folder):
    (folder / "lib").mkdir()
    for library in (CASES / "language" / "lib").iterdir():
        (folder / "lib" / library.name).write_bytes(library.read_bytes())


def try_mutant(seed, folder):
    """Checks a mutant, and builds it if it is valid. Gives its errors."""
    suffix, contents = mutant(seed)
    path = folder / f"mutant{suffix}"
    path.write_bytes(contents)
    errors = [found for found in graphc.check(path) if found.severity == "error"]
    for error in errors:
        assert error.span is not None and error.line >= 1 and error.column >= 1, error
        assert error.code in str(error) and json.dumps(error.to_dict())
    if not errors:
        program = graphc.load(path)
        graphc.ir.verify(program.ir)
        # A mutant may have a constant that only fails when it is computed.
        with contextlib.suppress(graphc.SpecError):
            program.session().close()
    return errors


def main(seconds, first_seed=10**6):
    deadline, seen = time.monotonic() + seconds, set()
    with tempfile.TemporaryDirectory() as name:
        prepare_folder(Path(name))
        for seed in itertools.count(first_seed):
            if time.monotonic() > deadline:
                break
            faulthandler.dump_traceback_later(20, exit=True)
            try:
                try_mutant(seed, Path(name))
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                if (place.filename, place.lineno) not in seen:
                    seen.add((place.filename, place.lineno))
                    print(f"seed {seed}:", *traceback.format_exception(error, limit=-3), sep="")
    faulthandler.cancel_dump_traceback_later()
    print(f"{seed - first_seed} mutants, {len(seen)} distinct failures")
    sys.exit(bool(seen))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
