"""The process behind `graphc` and `python -m graphc`."""

import atexit
import gc
import os
import warnings

_ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000


def run() -> None:
    # Imports and builds make many objects and free few, so looking for cycles often, or once more
    # on the way out, only costs time.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Looking for pydantic's plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from graphc.cli import main
    from graphc.cli.interruption import stop_on_signals

    # Those of graphc are diagnostics, and the place in its source is of no use.
    warnings.formatwarning = lambda message, *place, **line: f"{message}\n\n"
    stop_on_signals()
    main()


if __name__ == "__main__":
    run()
