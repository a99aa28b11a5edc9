"""G14: a device, or the software that drives it, cannot run a program."""

from collections.abc import Sequence
from functools import partial

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import counted, first_lines, listing

_lines = partial(first_lines, most=30, width=400)


def is_device_failure(diagnostic: Diagnostic) -> bool:
    return diagnostic.code.startswith("G14")


@problem("G1401")
def no_sdk(attempts: Sequence[tuple[str, str]]) -> Words:
    """Each attempt is a Python, and why it would not do."""
    return Words(
        "the IPU back ends need the Poplar SDK, which was not found",
        notes=tuple(f"`{python}` {reason}" for python, reason in attempts),
        help="install Graphcore's Poplar SDK, source its `enable` script, and name its Python "
        "with `--ipu-python` or GRAPHC_IPU_PYTHON",
    )


@problem("G1402")
def no_ipus(count: int, reason: str) -> Words:
    first, *rest = _lines(reason) or [""]
    return Words(
        f"cannot get a device with {counted(count, 'IPU')}: {first}",
        notes=tuple(rest),
        help="`gc-monitor` shows who holds the IPUs, and `--backend ipu-model` needs none",
    )


@problem("G1403")
def wrong_chip(wanted: str, found: str, chips: Sequence[str]) -> Words:
    return Words(
        f"the program is for the chip `{wanted}`, but the device's IPUs are of the kind `{found}`",
        help=f"set `chip` under `target` to {listing(chips, 'or')}" if chips else None,
    )


@problem("G1404")
def ipu_out_of_memory(reason: str, summary: str) -> Words:
    return Words(
        "Poplar could not fit the program into the memory of its IPUs",
        notes=(*_lines(reason), *_lines(summary)),
        help="`graphc check --target ipu` lists the largest tensors of each IPU, with their lines",
    )


@problem("G1405")
def popart_failed(action: str, reason: str) -> Words:
    first, *rest = _lines(reason) or [""]
    return Words(f"PopART could not {action} the program: {first}", notes=tuple(rest))


@problem("G1406")
def runner_died(how: str, tail: Sequence[str]) -> Words:
    return Words(
        f"the process that drives PopART {how}",
        notes=tuple(f"it wrote: {line}" for line in _lines("\n".join(tail))),
        help="no variable has changed, and the next run starts a new process",
    )


@problem("G1407")
def feed_too_wide_for_ipu(what: str, value: int, dtype: object, low: int, high: int) -> Words:
    return Words(
        f"{what} holds {value}, which does not fit {dtype}",
        help=f"the IPU has no 64-bit integers, so its values must lie from {low} to {high}",
    )


@problem("G1408")
def unusable_cache(folder: object, reason: str) -> Words:
    return Words(
        f"cannot keep compiled code in `{folder}`: {reason}",
        help="set GRAPHC_CACHE_DIR to a folder that you own and that only you can write to",
    )


@problem("G1409")
def no_replicas_on_model(replicas: int) -> Words:
    return Words(
        f"the program has {replicas} replicas, and Poplar's IPU Model runs only one",
        help="use `--backend ipu` on hardware, or the default back end",
    )


@problem("G1410")
def variables_out_of_reach(runs: int, cause: Diagnostic) -> Words:
    return Words(
        f"cannot read the variables: an IPU must repeat {counted(runs, 'run')} to compute them",
        notes=(cause.message, *cause.notes),
        help="the session has all that is needed for that, so read them again once an IPU works",
    )
