"""Weights that are spread over several `.safetensors` files, with an index that lists them."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.files import damaged_file, read_failure
from graphc_schema.diagnostics.wording import shorten

if TYPE_CHECKING:
    from graphc_runtime.files.tensors import Stored

_KIND = "safetensors index"
_HEADERS_AT_ONCE = 8


def is_index(written: str) -> bool:
    """Also a variant's, such as `model.safetensors.index.fp16.json`."""
    name = written.rpartition("/")[2].lower()
    return ".safetensors." in name and name.endswith(".json")


def leads_outside(name: str) -> bool:
    """Whether a name could leave the folder that it is joined to, on any system. Links do not
    count: the files in the Hub's cache are links into another folder."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts


def open_shards(written: str, index: Path, open_shard: Callable[[str], Stored]) -> Stored:
    """A shard that cannot be had is a fault only for whoever uses one of its tensors."""
    from concurrent.futures import ThreadPoolExecutor

    shard_of = _read_index(written, index)
    with ThreadPoolExecutor(_HEADERS_AT_ONCE) as pool:
        shards = {
            name: pool.submit(copy_context().run, open_shard, name)
            for name in dict.fromkeys(shard_of.values())
        }
    stored: Stored = {}
    for key, name in shard_of.items():
        if isinstance(fault := shards[name].exception(), Fault):
            stored[key] = fault
        elif key in (shard := shards[name].result()):
            stored[key] = shard[key]
        else:
            stored[key] = damaged_file(written, _KIND, f"`{name}` does not hold `{key}`")
    return stored


def _read_index(written: str, index: Path) -> dict[str, str]:
    from graphc_runtime.files.tensors import damaged_or_pointer

    try:
        shard_of = json.loads(index.read_bytes())["weight_map"]
    except OSError as error:
        raise read_failure(index, error) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        shard_of = None
    if not isinstance(shard_of, dict) or not all(isinstance(x, str) for x in shard_of.values()):
        reason = "it must be JSON, with a `weight_map` from the tensors' names to their files"
        raise damaged_or_pointer(index, _KIND, reason)
    for name in dict.fromkeys(shard_of.values()):
        if leads_outside(name) or not name.lower().endswith(".safetensors"):
            reason = f"`{shorten(name, 200)}` is not a .safetensors file in its folder"
            raise damaged_file(written, _KIND, reason)
    return shard_of
