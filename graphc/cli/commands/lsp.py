"""`graphc lsp`."""

import click


@click.command()
@click.option(
    "--stdio",
    is_flag=True,
    expose_value=False,
    help="Changes nothing. Some editors pass it to every server.",
)
def lsp() -> None:
    """Serve an editor, by the Language Server Protocol on standard input and output."""
    from graphc_runtime.extras import require_extra

    require_extra("pygls", "lsp", "the language server")
    from graphc.tools.lsp.server import Server

    Server().start_io()
