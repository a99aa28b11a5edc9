"""The specs that ship with graphc, which are imported as `std:NAME`."""

import json
import textwrap
from pathlib import Path
from typing import Any

from graphc_schema.diagnostics.files import unknown_library
from graphc_schema.diagnostics.span import Source
from graphc_schema.spec.reader import read_document
from graphc_schema.spec.text import read_source

SCHEME = "std:"
FOLDER = Path(__file__).parents[1] / "std"


def library_addresses() -> list[str]:
    return sorted(SCHEME + path.stem for path in FOLDER.glob("*.yaml"))


def read_library(address: str) -> Source:
    """The source is named by its address, so that no build depends on where graphc is installed."""
    if address not in (known := library_addresses()):
        raise unknown_library(address, known)
    return Source(address, read_source(FOLDER / f"{address.removeprefix(SCHEME)}.yaml").text)


def summary(address: str) -> str:
    """The signature and the `doc` of each graph that is meant to be called."""
    spec: Any = read_document(read_library(address)).data
    paragraphs = [textwrap.fill(spec["doc"], 96)] + [
        f"{_signature(name, graph)}\n{textwrap.indent(textwrap.fill(graph['doc'], 92), '    ')}"
        for name, graph in spec["graphs"].items()
        if not name.startswith("_")
    ]
    return "\n\n".join(paragraphs) + "\n"


def _signature(name: str, graph: Any) -> str:
    def written(word: str, default: object) -> str:
        if default is None:
            return word
        return f"{word}={default if isinstance(default, str) else json.dumps(default)}"

    words: list[str] = []
    for entry in graph["inputs"]:
        if isinstance(entry, str):
            words.append(entry.partition(".")[0])
        else:
            words += [written(word, declared["default"]) for word, declared in entry.items()]
    if params := graph.get("params"):
        words += ["*", *(written(word, default) for word, default in params.items())]
    return f"{name}({', '.join(dict.fromkeys(words))})"
