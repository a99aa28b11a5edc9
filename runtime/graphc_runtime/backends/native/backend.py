"""Sets up the back end `native`."""

from functools import partial

from graphc_runtime.backends.interface import Backend, Compile, Options
from graphc_runtime.backends.native.host.threads import thread_count
from graphc_runtime.backends.native.host.toolchain import (
    Toolchain,
    find_toolchain,
    recall_toolchain,
)
from graphc_runtime.backends.native.program import NativeProgram


def settings(threads: object) -> tuple[Toolchain, int]:
    return recall_toolchain(), thread_count(threads)


def _prepare(threads: object = None, *, only_if_cached: bool = False) -> Compile:
    toolchain, count = settings(threads)
    return partial(NativeProgram, toolchain=toolchain, threads=count, only_if_cached=only_if_cached)


def _describe(threads: object = None) -> dict[str, object]:
    return {**find_toolchain().description, "threads": str(thread_count(threads))}


def _divide(options: Options, cores: int | None, replicas: int) -> Options:
    return {**options, "threads": max(1, thread_count(options.get("threads"), cores) // replicas)}


NATIVE = Backend(_prepare, ("threads",), "generated C", _describe, _divide, takes_sizes=True)
