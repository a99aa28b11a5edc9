"""What a cached result depends on beside its own sources: the machine, and graphc itself."""

import platform
import re
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

# The other lines tell cores apart, or change from one boot to the next.
_LASTING = re.compile(r"(vendor_id|cpu family|model|stepping|flags|Features|CPU \w+)\b")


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
