"""The options that several commands share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from graphc.param_text import ParamText
from graphc_schema.diagnostics.diagnostic import as_unicode, printable

_Command = TypeVar("_Command", bound=Callable[..., Any])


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


def spec_options(command: _Command) -> _Command:
    command = click.option(
        "--root",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Refuse hf:// and every file outside DIR.",
    )(command)
    return click.option(
        "--set",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=lambda *given: {
            name: ParamText(as_unicode(text)) for name, text in assignments(*given).items()
        },
        help="Set a param.",
    )(command)


class Seconds(click.FloatRange):
    name = "seconds"

    def __init__(self) -> None:
        super().__init__(min=0, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail("nan is not a time", param, ctx)
        return seconds


FILE = click.Path(path_type=Path, readable=False)

optimize_option = click.option(
    "-O",
    "level",
    type=click.IntRange(0, 1),
    default=1,
    metavar="LEVEL",
    help="-O0 skips optimisation.",
)

only_specs_option = click.option(
    "--only-specs",
    is_flag=True,
    help="Skip named files that are not specs, as in a folder, and accept finding none. For hooks.",
)

ipu_python_option = click.option(
    "--ipu-python",
    metavar="PATH",
    help="The Poplar SDK's Python, for ipu and ipu-model. By default GRAPHC_IPU_PYTHON, or else "
    "the first Python found that can import popart.",
)


def _backend_names(ctx: click.Context, option: click.Parameter, start: str) -> list[str]:
    from graphc_runtime.backends.registry import BACKENDS

    return [name for name in BACKENDS if name.startswith(start)]


def backend_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `backend`, and as `options` those of the back ends' own that were set."""

    @click.option(
        "--backend",
        default="numpy",
        show_default=True,
        metavar="NAME",
        shell_complete=_backend_names,
        help="The back end: numpy, native, onnxruntime, ipu, ipu-model or interpreter.",
    )
    @click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME",
        help="An execution provider for onnxruntime, such as cuda; by default cpu. Repeat it to "
        "give several, the preferred one first.",
    )
    @ipu_python_option
    @wraps(command)
    def with_options(providers: tuple[str, ...], ipu_python: str | None, **others: Any) -> Any:
        given = {"providers": providers or None, "ipu_python": ipu_python}
        return command(options={k: v for k, v in given.items() if v is not None}, **others)

    return with_options
