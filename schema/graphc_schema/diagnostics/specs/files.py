"""G05: weight files, imports and compiled programs."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from graphc_schema.diagnostics.problem import Fault, Words, problem
from graphc_schema.diagnostics.wording import did_you_mean, listing, suggest_or_list


@problem("G0501")
def cannot_read(path: object, reason: str, siblings: Iterable[str] = ()) -> Words:
    return Words(
        f"cannot read `{path}`: {reason}", help=did_you_mean(Path(str(path)).name, siblings)
    )


@problem("G0502")
def damaged_file(path: object, kind: str, reason: str) -> Words:
    return Words(f"`{path}` is not a valid {kind} file: {reason}")


@problem("G0503")
def unknown_file_kind(path: object, known: Sequence[str]) -> Words:
    return Words(f"cannot tell what kind of file `{path}` is", help=f"use {listing(known, 'or')}")


@problem("G0504")
def unknown_weight(key: str, path: object, keys: Iterable[str]) -> Words:
    return Words(f"`{path}` has no key `{key}`", help=suggest_or_list(key, keys, "keys", 3))


@problem("G0505")
def unsupported_dtype(what: str, dtype: str) -> Words:
    return Words(f"{what} has the dtype {dtype}, which graphc does not support")


@problem("G0506")
def outside_root(path: str, root: object) -> Words:
    return Words(f"`{path}` is outside the root folder `{root}`")


@problem("G0507")
def cannot_download(address: str, reason: str, fix: str | None = None) -> Words:
    return Words(f"cannot fetch `{address}`: {reason}", help=fix)


@problem("G0510")
def import_cycle(files: Sequence[str]) -> Words:
    return Words(f"an import cycle: {' -> '.join(files)}")


@problem("G0511")
def not_importable(what: str, reason: str, fix: str) -> Words:
    return Words(f"cannot use {what} through an import: {reason}", help=fix)


@problem("G0512")
def unknown_library(address: str, known: Sequence[str]) -> Words:
    return Words(f"`{address}` is not in the standard library", help=f"it has {listing(known)}")


@problem("G0520")
def newer_file(path: object, kind: str, version: int, supported: int) -> Words:
    return Words(
        f"`{path}` was written by a newer graphc: it has {kind} format version {version}, "
        f"and this release reads up to {supported}",
        help="upgrade graphc",
    )


@problem("G0521")
def params_are_fixed(path: object, names: Iterable[str], sizes: Sequence[str]) -> Words:
    return Words(
        f"cannot set {listing(names)}: the params of `{path}` were fixed when it was built",
        help="build it again from its spec, with `--set`",
        notes=(f"only its sizes can be pinned: {listing(sizes)}",) if sizes else (),
    )


@problem("G0530")
def cannot_write(path: object, reason: str) -> Words:
    return Words(f"cannot write `{path}`: {reason}")


@problem("G0540")
def no_specs(paths: Iterable[object]) -> Words:
    return Words(
        f"found no spec in {listing(paths)}",
        help="a spec is a YAML or JSON file with the key `graphc`",
    )


def read_failure(path: Path, error: OSError | ValueError) -> Fault:
    """The system's reason for not opening a file, with a near name if the file is missing."""
    if not isinstance(error, FileNotFoundError):
        return cannot_read(path, system_reason(error))
    siblings = []
    with suppress(OSError):
        siblings = [entry.name for entry in itertools.islice(path.parent.iterdir(), 2000)]
    return cannot_read(path, "there is no such file", siblings)


def system_reason(error: OSError | ValueError) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
