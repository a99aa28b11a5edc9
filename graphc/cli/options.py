"""The options that several commands share, and the records in which commands get them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import click

from graphc.cli.terminal import say, show_diagnostics
from graphc.param_text import ParamText
from graphc_schema.diagnostics.diagnostic import as_unicode, printable

if TYPE_CHECKING:
    from graphc.program import Program

_Command: TypeAlias = Callable[..., Any]
_Decorator: TypeAlias = Callable[[_Command], _Command]

FILE = click.Path(path_type=Path, readable=False)
ALL_BACKENDS = "all"


def grouped(name: str, record: Any, *options: _Decorator) -> _Decorator:
    """Adds the options to a command, which gets the named tuple `record` as its argument `name`.
    Each field takes the place of the command's option of that name, wherever that is declared."""

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_record(**values: Any) -> Any:
            fields = {field: values.pop(field) for field in record._fields if field in values}
            return command(**values, **{name: record(**fields)})

        decorated: _Command = with_record
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def assignments(
    ctx: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        name = as_unicode(name)
        if not name or not equals:
            raise click.BadParameter(f"`{printable(text)}` is not NAME=VALUE")
        if name in pairs:
            raise click.BadParameter(f"`{printable(name)}` is given twice")
        pairs[name] = value
    return pairs


class Seconds(click.FloatRange):
    name = "seconds"

    def __init__(self) -> None:
        super().__init__(min=0, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail("nan is not a time", param, ctx)
        return seconds


def output(help: str) -> _Decorator:
    return click.option("-o", "--output", type=FILE, metavar="FILE", help=help)


def output_or_pipe(default: str) -> _Decorator:
    """It is given as text, since `./-` names a file."""
    return click.option(
        "-o",
        "--output",
        "destination",
        type=click.Path(readable=False, allow_dash=True),
        metavar="FILE",
        help=f"Where to write, or - for standard output; by default {default}.",
    )


def json(help: str) -> _Decorator:
    return click.option("--json", "wants_json", is_flag=True, help=help)


class Building(NamedTuple):
    """How a spec becomes a program."""

    params: dict[str, object]
    root: Path | None
    optimize: bool = False

    def load(self, spec: Path) -> Program:
        """Shows the warnings, and leaves the weights unread."""
        from graphc.api import load_lazily

        program = load_lazily(spec, self.params, optimize=self.optimize, root=self.root)
        show_diagnostics(program.warnings)
        return program


building = grouped(
    "building",
    Building,
    click.option(
        "--set",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=lambda *given: {
            name: ParamText(as_unicode(text)) for name, text in assignments(*given).items()
        },
        help="Set a param, or pin a size.",
    ),
    click.option(
        "--root",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Refuse hf:// and every file outside DIR.",
    ),
)

optimize = click.option(
    "-O",
    "optimize",
    type=click.IntRange(0, 1),
    default=1,
    metavar="LEVEL",
    callback=lambda ctx, option, level: bool(level),
    help="-O0 skips optimisation.",
)

only_specs = click.option(
    "--only-specs",
    is_flag=True,
    help="Skip named files that are not specs, as in a folder, and accept finding none. For hooks.",
)

mpi = click.option(
    "--mpi", is_flag=True, help="Share the replicas among the ranks that mpiexec has started."
)

ipu_python = click.option(
    "--ipu-python",
    metavar="PATH",
    help="The Poplar SDK's Python, for ipu and ipu-model. By default GRAPHC_IPU_PYTHON, or else "
    "the first Python found that can import popart.",
)


def _backend_names(ctx: click.Context, option: click.Parameter, start: str) -> list[str]:
    from graphc_runtime.backends.registry import AUTO, backend_names

    names = [AUTO, *[ALL_BACKENDS] * (ctx.command.name == "test"), *backend_names()]
    return [name for name in names if name.startswith(start)]


class Running(NamedTuple):
    """Where a program runs, how often, and for how long at most."""

    backend: str
    providers: tuple[str, ...]
    ipu_python: str | None
    mpi: bool
    timeout: float | None
    runs: int = 1
    devices: tuple[str, ...] = ()

    @property
    def options(self) -> dict[str, object]:
        """Those of the back ends' own that were set."""
        given = {"providers": self.providers or None, "ipu_python": self.ipu_python}
        given["device"] = self.devices or None
        return {name: value for name, value in given.items() if value is not None}

    def tell_of(self, used: Iterable[str]) -> None:
        """Names the back ends that ran, unless the user has."""
        if self.backend == "auto" and (names := [*filter(None, dict.fromkeys(used))]):
            say(f"ran on {' and '.join(names)}")


running = grouped(
    "running",
    Running,
    click.option(
        "--backend",
        default="auto",
        show_default=True,
        metavar="NAME",
        shell_complete=_backend_names,
        help="The back end: numpy, native, jax, onnxruntime, ipu, ipu-model or interpreter. auto "
        "takes native where compiling pays, and otherwise numpy.",
    ),
    click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME",
        help="An execution provider for onnxruntime, such as cuda; by default cpu. Repeat it to "
        "give several, the preferred one first.",
    ),
    click.option(
        "--device",
        "devices",
        multiple=True,
        metavar="NAME",
        help="Where jax runs: a kind, such as gpu, or one device, as in gpu:1. Repeat it to give "
        "replicas several.",
    ),
    ipu_python,
)
