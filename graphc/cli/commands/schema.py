"""`graphc schema`."""

import json

import click

from graphc.cli.printing import print_result


@click.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    from graphc_schema.spec.json_schema import spec_json_schema

    print_result(json.dumps(spec_json_schema(), indent=2) + "\n")
