"""What a graph is: diagnostics, types, ops, the IR and the spec. Internal; use `graphc`."""

import time

IMPORTED_AT_NS = time.time_ns()
"""If a file of graphc is newer than this, the process may be running an older version of it."""
