"""`graphc schema`."""

import click

from graphc.cli.terminal import print_json


@click.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    from graphc_schema.spec.json_schema import spec_json_schema

    print_json(spec_json_schema())
