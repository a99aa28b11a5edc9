"""`graphc run --state`, `--load-state` and `--save-state`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from graphc.cli.destinations import refuse_to_overwrite
from graphc.cli.options import FILE, Seconds, grouped
from graphc.cli.terminal import say
from graphc_schema.diagnostics.wording import listing

if TYPE_CHECKING:
    from graphc_runtime.session import Session


class States(NamedTuple):
    state: Path | None
    load_state: Path | None
    save_state: Path | None
    allow_missing: bool
    allow_non_finite: bool
    checkpoint_every: float | None

    @property
    def destination(self) -> Path | None:
        return self.state or self.save_state

    @property
    def checkpoints(self) -> Path | None:
        return self.destination and Path(f"{self.destination}.checkpoints")

    def check(self, read: Sequence[Path]) -> None:
        if self.state and self.save_state:
            raise click.UsageError("--state saves too; give either it or --save-state")
        if self.checkpoint_every and not self.destination:
            raise click.UsageError("--checkpoint-every needs --save-state or --state")
        if self.allow_missing and not (self.state or self.load_state):
            raise click.UsageError("--allow-missing needs --load-state or --state")
        option = "--state" if self.state else "--save-state"
        refuse_to_overwrite(self.destination, self.load_state, *read, option=option)

    @contextmanager
    def loaded(self, session: Session) -> Iterator[None]:
        """The file of `--state`, once it exists, goes over that of `--load-state`."""
        from graphc_runtime.session import turn_at

        waiting = partial(say, f"waiting for another run that uses {self.destination}")
        turn = turn_at(session, self.destination, waiting) if self.destination else nullcontext()
        with turn as exists:
            is_resumed = bool(self.state and exists)
            if path := self.state if is_resumed else self.load_state:
                missing = session.load_state(
                    path, allow_extra=not is_resumed, allow_missing=self.allow_missing
                )
                if missing:
                    say(f"not in {path}, and so not loaded: {listing(missing)}")
            yield


state_options = grouped(
    "states",
    States,
    click.option(
        "--load-state",
        type=FILE,
        metavar="FILE",
        help="Start from the variables in FILE, which may be another program's.",
    ),
    click.option(
        "--save-state",
        type=FILE,
        metavar="FILE",
        help="Save the variables to FILE at the end, and keep checkpoints beside it until then.",
    ),
    click.option(
        "--state",
        type=FILE,
        metavar="FILE",
        help="Load the variables from FILE if it exists, and save them as --save-state does.",
    ),
    click.option(
        "--checkpoint-every",
        type=Seconds(),
        help="The time between checkpoints; by default 10 s, or more if saving is slow.",
    ),
    click.option(
        "--allow-missing",
        is_flag=True,
        help="Let variables that a state lacks keep their initial values.",
    ),
    click.option(
        "--allow-non-finite",
        is_flag=True,
        help="Save the state even if the runs have put a NaN or an infinity in it.",
    ),
)
