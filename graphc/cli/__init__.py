"""The `graphc` command. Each command imports what it needs only when it runs."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from graphc import __version__
from graphc.cli import commands
from graphc.cli.destinations import guarding_files
from graphc.cli.interruption import exit_interrupted
from graphc.cli.terminal import RUN_FAILED, prepare_streams, show_diagnostics, status_of
from graphc_schema.diagnostics.errors import Error, IrError
from graphc_schema.diagnostics.runs.running import out_of_memory


class _Group(click.Group):
    """Turns graphc's errors into messages and exit statuses."""

    def invoke(self, ctx: click.Context) -> Any:
        prepare_streams()
        try:
            with guarding_files(ctx):
                return super().invoke(ctx)
        except Error as error:
            if isinstance(error, IrError):
                raise
            show_diagnostics(error.diagnostics)
            ctx.exit(status_of(error))
        except MemoryError:
            show_diagnostics(out_of_memory().diagnostics)
            ctx.exit(RUN_FAILED)
        except KeyboardInterrupt as interrupt:
            exit_interrupted(interrupt)


@click.group(
    cls=_Group,
    commands=[
        getattr(import_module(f"{commands.__name__}.{name}"), name)
        for _, name, _ in pkgutil.iter_modules(commands.__path__)
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="graphc")
def main() -> None:
    """Build, check, run and test tensor programs that are written as YAML or JSON."""
