"""What a cached result depends on beside its own sources: the machine, and graphc itself."""

import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

from graphc_runtime import thresholds
from graphc_runtime.files.cache_entries import digest
from graphc_schema import IMPORTED_AT_NS

# The other lines tell cores apart, or change from one boot to the next.
_LASTING = re.compile(r"(vendor_id|cpu family|model|stepping|flags|Features|CPU \w+)\b")
_SECOND_NS = 10**9


def this_machine() -> object:
    """Alike only for machines that run the same code. A home folder may be shared by others."""
    return platform.system(), platform.machine(), platform.libc_ver(), _cpu()


@cache
def _cpu() -> list[str]:
    """Where the system does not list its features, the host's name stands for them."""
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        first = [line for line in takewhile(str.strip, lines) if _LASTING.match(line)]
        if any(line.startswith(("flags", "Features")) for line in first):
            return first
    return [platform.node()]


def this_installation(*packages: str, libraries: Sequence[str] = ()) -> str | None:
    """A digest of the machine and of the code: the runtime's, and that of further packages of
    graphc and further libraries. None if what runs here may differ from the files."""
    stamps = [_stamp(name, True) for name in ("graphc_schema", "graphc_runtime", *packages)]
    stamps += [_stamp(name, False) for name in ("numpy", "ml_dtypes", *libraries)]
    if None in stamps or not thresholds.are_usual():
        return None
    return digest(ascii((sys.version, this_machine(), stamps)).encode())


@cache
def _stamp(package: str, is_editable: bool) -> str | None:
    """An edit moves a file's time of change, which nothing can set back. A library is only ever
    replaced whole, so its first file stands for all."""
    stamps = []
    try:
        if not (spec := find_spec(package)) or not (origin := spec.origin):
            return ""
        for path in sorted(_files_under(str(Path(origin).parent))) if is_editable else [origin]:
            status = os.stat(path)  # noqa: PTH116
            changed = max(status.st_ctime_ns, status.st_mtime_ns)
            # A second edit within one tick of the file system's clock would leave no trace.
            tick = _SECOND_NS // 50 if status.st_ctime_ns % _SECOND_NS else 2 * _SECOND_NS
            if changed + tick > IMPORTED_AT_NS:
                return None
            stamps.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except (OSError, ValueError):
        return None
    return digest(ascii(stamps).encode())


def _files_under(folder: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if not entry.name.startswith((".", "__pycache__")):
            yield from _files_under(entry.path) if entry.is_dir() else [entry.path]
