"""The time and memory in which `graphc check` refuses each limit: `python -m benchmarks.limits`."""

import tempfile
import time
from pathlib import Path

from benchmarks.processes import cache_bytecode_in, graphc_check, run
from tests.compiler.limit_specs import LIMIT_SPECS


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        cache_bytecode_in(name)
        path = Path(name, "spec.yaml")
        path.write_text("graphc: 1")
        run(graphc_check(path))
        for title, (code, make) in LIMIT_SPECS.items():
            path.write_text(make())
            started = time.perf_counter()
            peak = run(graphc_check(path), status=1)
            print(f"{title:<28}{code}{time.perf_counter() - started:>7.2f} s{peak >> 20:>6} MiB")


if __name__ == "__main__":
    main()
