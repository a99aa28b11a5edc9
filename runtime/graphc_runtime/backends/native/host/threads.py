"""How many threads a program is written for."""

import os
import re

from graphc_runtime.cores import allowed_cores, share_of_cores
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import bad_backend_option

THREADS_VARIABLE = "GRAPHC_THREADS"
MOST_THREADS = 256


def thread_count(given: object, cores: int | None = None) -> int:
    """Unless a count is given, one for each of `cores`, or of those that this process may use."""
    if given is None and not (given := os.environ.get(THREADS_VARIABLE) or None):
        return min(cores or share_of_cores(allowed_cores()), MOST_THREADS)
    if not re.fullmatch("[0-9]{1,3}", str(given)) or not 1 <= int(str(given)) <= MOST_THREADS:
        fix = f"it, or {THREADS_VARIABLE}, must be a number from 1 to {MOST_THREADS}"
        raise BackendError(
            bad_backend_option("native", "threads", f"is {given!r}", fix).diagnostics
        )
    return int(str(given))
