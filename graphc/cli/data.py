"""`graphc run -i` and `--each`, and how far the runs have come."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from graphc.cli.options import assignments, grouped
from graphc.cli.terminal import ProgressBar, say

if TYPE_CHECKING:
    from graphc_runtime.data.job import Progress

_MOST_SHOWN_MEANS = 8
# Each option, and the one without which it would be ignored.
_NEEDS = {"batch": "each", "epochs": "each", "shuffle": "each", "seed": "shuffle"}


class Data(NamedTuple):
    inputs: dict[str, str]
    each: dict[str, str]
    batch: int | None
    epochs: int
    shuffle: bool
    seed: int
    missing: float | None

    def check(self) -> None:
        def is_given(option: str) -> bool:
            source = click.get_current_context().get_parameter_source(option)
            return source is not ParameterSource.DEFAULT

        for option, needed in _NEEDS.items():
            if is_given(option) and not is_given(needed):
                raise click.UsageError(f"--{option} needs --{needed}")
        if self.each and is_given("runs"):
            raise click.UsageError(
                "with --each, the data decides the runs; repeat it with --epochs"
            )

    @property
    def files(self) -> list[Path]:
        from graphc_runtime.files.addresses import Address

        return [Address.parse(text).path for text in (*self.inputs.values(), *self.each.values())]


data_options = grouped(
    "data",
    Data,
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME=FILE|LITERAL",
        callback=assignments,
        help="An input: a literal, or a .npy, .npz, .safetensors, .json, .csv, .tsv or .parquet "
        "file. FILE:a,b picks a table's columns, and FILE:KEY a tensor.",
    ),
    click.option(
        "--each",
        multiple=True,
        metavar="NAME=FILE",
        callback=assignments,
        help="An input that gets the next batch of the file's rows in each run.",
    ),
    click.option(
        "--batch",
        type=click.IntRange(min=1),
        metavar="N",
        help="The rows in a batch; by default those that the spec fixes, or else 32.",
    ),
    click.option(
        "--epochs",
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="Go through the rows N times.",
    ),
    click.option("--shuffle", is_flag=True, help="Take the rows in a new order in each epoch."),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="Decides those orders; 0 by default.",
    ),
    click.option(
        "--missing",
        type=float,
        metavar="NUMBER",
        help="Stands for each empty cell, NA or NaN of a table.",
    ),
)


def show_progress(bar: ProgressBar, progress: Progress) -> None:
    """Each epoch leaves a line, also where there is no terminal."""
    means = [f"{name} {mean:.4g}" for name, mean in progress.means.items()][:_MOST_SHOWN_MEANS]
    epoch = f"epoch {progress.epoch}/{progress.epochs}"
    if progress.ends_epoch and (means or progress.epochs > 1):
        say(f"{epoch}: {', '.join(means)}" if means else epoch)
    bar.show(progress.run, epoch if progress.epochs > 1 else "running", ", ".join(means[:2]))
