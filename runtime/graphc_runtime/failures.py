"""What a back end may raise, and how a caller hears of it."""

from graphc_runtime.timeouts import Timeout
from graphc_schema.diagnostics.errors import RunError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import out_of_memory, timed_out
from graphc_schema.diagnostics.specs.limits import nested_too_deeply

FAILURES = (Fault, Timeout, MemoryError, RecursionError)


def as_fault(failure: BaseException) -> Fault:
    if isinstance(failure, Fault):
        return failure
    if isinstance(failure, Timeout):
        return timed_out(failure.seconds)
    if isinstance(failure, MemoryError):
        return out_of_memory()
    # The compiler limits nesting, but the builder of the IR does not.
    return nested_too_deeply("graphs")


def as_run_error(failure: BaseException) -> RunError:
    return RunError(as_fault(failure).diagnostics)
