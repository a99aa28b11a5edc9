"""Sets up the back end `native`."""

from functools import partial

from graphc_runtime.backends.interface import Backend, Compile, Options
from graphc_runtime.backends.native.host.threads import thread_count
from graphc_runtime.backends.native.host.toolchain import find_toolchain, recall_toolchain
from graphc_runtime.backends.native.program import NativeProgram


def _prepare(threads: object = None) -> Compile:
    return partial(NativeProgram, toolchain=recall_toolchain(), threads=thread_count(threads))


def _describe(threads: object = None) -> dict[str, object]:
    return {**find_toolchain().description, "threads": str(thread_count(threads))}


def _divide(options: Options, cores: int | None, replicas: int) -> Options:
    return {**options, "threads": max(1, thread_count(options.get("threads"), cores) // replicas)}


NATIVE = Backend(_prepare, ("threads",), "generated C", _describe, _divide, takes_sizes=True)
